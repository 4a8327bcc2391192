"""Copies a directory's memberships into the ledger. No document is touched."""

import logging
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from xxhash import xxh3_128

from indexfeed.clients.scratch import scratch_database
from indexfeed.job.parts import Parts
from indexfeed.ledger.memberships import DirectoryState
from indexfeed.model.acl import check_principal
from indexfeed.model.directory import Membership
from indexfeed.model.report import DirectoryReport
from indexfeed.sync.options import Control
from indexfeed.sync.steps import now

_BATCH = 5000

log = logging.getLogger(__name__)


def sync_directory(parts: Parts, name: str, control: Control) -> DirectoryReport:
    """All or nothing: if the directory fails, its last complete answer stays."""
    with closing(scratch_database("pairs (member_of, member, PRIMARY KEY (member, member_of)) WITHOUT ROWID")) as pairs:
        for batch in read_directory(parts, name):
            control.check()
            pairs.executemany("INSERT OR IGNORE INTO pairs VALUES (?, ?)", batch)

        def batches() -> Iterator[list[Membership]]:
            rows = pairs.execute("SELECT member_of, member FROM pairs ORDER BY member, member_of")
            return iter(lambda: rows.fetchmany(_BATCH), [])

        checksum, count = xxh3_128(), 0
        for batch in batches():
            checksum.update("".join(f"{group}\0{member}\0" for group, member in batch).encode())
            count += len(batch)
        authority = parts.file.directories[name].settings.authority
        state = DirectoryState(checksum.hexdigest(), count, now(), parts.aliasing(name), authority)
        memberships = parts.ledger.memberships
        before = memberships.states().get(name)
        changed = before is None or before.digest != state.digest
        if changed:
            memberships.replace(name, state, batches())
        else:
            memberships.confirm(name, state)
    return DirectoryReport(memberships=count, changed=changed)


def read_directory(parts: Parts, name: str) -> Iterator[list[Membership]]:
    """The directory's memberships under their final names. Users whom an aliaser drops are left out."""
    resolver = parts.resolver(name)
    memberships = iter(parts.directory(name).memberships())
    dropped = 0
    while batch := list(islice(memberships, _BATCH)):
        final = resolver.principals(map(check_principal, {principal for pair in batch for principal in pair}))
        kept = [Membership(g, m) for group, member in batch if (g := final[group]) and (m := final[member])]
        dropped += len(batch) - len(kept)
        yield kept
    if dropped:
        log.warning("directory %s: left out %d memberships of users whom an aliaser dropped", name, dropped)
