"""Takes out of a backup's index what the present state says has changed, been closed or gone since."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.contracts.outcomes import MEMBER_MARK
from indexfeed.operations.backup.archive import INDEX, Contents
from indexfeed.sources.push.inbox import Inbox
from indexfeed.targets.local.copies import remove_documents
from indexfeed.targets.local.record import StoredDocument, key_prefix
from indexfeed.targets.local.store import Snapshot

_LookUp: TypeAlias = Callable[[list[str]], dict[str, tuple[str | None, str | None]]]
"""The hashes of the content and the ACL that each of some ids has now. It leaves out those that are gone."""


def withhold(file: JobFile, folder: Path, contents: Contents, index: Snapshot | None, ledger: Ledger) -> dict[str, int]:
    """`folder` has the unpacked backup. `index` and `ledger` are the present ones. Returns a count by source."""
    counts = {}
    for source in contents.documents:
        look_up = _present(file, contents.job, source, index, ledger)
        inboxes = Inbox(file.state_folder, source), Inbox(folder, source)
        if look_up or (inboxes[0].position() != inboxes[1].position()):
            counts[source] = remove_documents(folder / INDEX, source, contents.job, partial(_changed, look_up, inboxes))
    return {source: count for source, count in counts.items() if count}


def _present(file: JobFile, job: str, source: str, index: Snapshot | None, ledger: Ledger) -> _LookUp | None:
    """None if nothing is known of the source's documents now."""
    if index and source in index.layout().markers.get(job, {}):
        return partial(_in_index, index, key_prefix(job, source))
    synced = {name: one for name, one in ledger.sources().items() if one.state.marker}
    if source in synced:
        return partial(_in_ledger, synced[source])
    if source not in file.sources:
        return lambda ids: {}
    return None


def _in_index(index: Snapshot, prefix: str, ids: list[str]) -> dict[str, tuple[str | None, str | None]]:
    return {record.id: (record.content_hash, record.acl_hash) for record in index.by_keys([prefix + id for id in ids])}


def _in_ledger(ledger: SourceLedger, ids: list[str]) -> dict[str, tuple[str | None, str | None]]:
    return {id: (item.content, item.sent_acl) for id, item in ledger.get(ids).items()}


def _changed(look_up: _LookUp | None, inboxes: tuple[Inbox, Inbox], records: Sequence[StoredDocument]) -> list[str]:
    ids = [record.id for record in records]
    entries = {id: id.partition(MEMBER_MARK)[0] for id in ids}
    now, then = (set(inbox.get(list(set(entries.values())), content=False)) for inbox in inboxes)
    pushed_since = {item.id for item in now ^ then}
    changed = {id for id in ids if entries[id] in pushed_since}
    if look_up:
        present = look_up(ids)
        changed |= {one.id for one in records if present.get(one.id) != (one.content_hash, one.acl_hash)}
    return list(changed)
