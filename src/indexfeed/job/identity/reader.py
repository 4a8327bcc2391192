"""Finds the principals that a user acts as, or refuses if they cannot be known."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence

from indexfeed.job.components import Components
from indexfeed.job.file.job_file import Section
from indexfeed.job.identity.stated_access import access_refusal
from indexfeed.ledger.db.database import chunks
from indexfeed.ledger.identity.memberships import DirectoryState
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.access.acl import check_principal
from indexfeed.model.access.edge import login_of
from indexfeed.model.access.gates import Gates
from indexfeed.model.access.naming import fold
from indexfeed.model.access.reader import Reader, graph_of, reader_in
from indexfeed.model.errors import JobError, LedgerError

_READERS_AT_ONCE = 200
_READERS_KEPT = 100

log = logging.getLogger(__name__)
_recent: dict[tuple[str | None, str], Reader] = {}
"""A cache by edition of the memberships and user, oldest first. A user usually searches several times in a row."""
_mutex = threading.Lock()


def reader_or_everything(components: Components, user: str | None, everything: bool) -> Reader | None:
    """For programs. No user is an anonymous one, so only `everything` ignores permissions."""
    if everything and user is not None:
        raise JobError("a search is for a user or for everything, not both")
    return choose_reader(components, user, user is None and not everything)


def choose_reader(components: Components, name: str | None, anonymous: bool) -> Reader | None:
    """The reader of a search. With neither a name nor `anonymous` it is None, which means the operator."""
    if name is not None and anonymous:
        raise JobError("choose a user (`--as`) or nobody (`--anonymous`), not both")
    if name is not None:
        return find_reader(components, name)
    if anonymous:
        return Reader()
    return None


def find_reader(components: Components, name: str) -> Reader:
    try:
        user = check_principal(fold(f"user:{name.strip()}", components.settings.ignore_case))
    except ValueError:
        raise JobError(f"{name!a:.80} is not a user's name") from None
    require_known_groups(components)
    return _reader(components.ledger, user).with_derived(known_rules(components.ledger))


def require_known_groups(components: Components) -> None:
    """Raises LedgerError while users' groups cannot be known. Without them, a deny would not apply."""
    states, source_ledgers = components.ledger.memberships.states(), components.ledger.sources()
    for directory, section in components.file.directories.items():
        if directory not in states:
            outcome = components.ledger.history.outcomes().get(section.place)
            remedy = (
                f"its last run failed: {outcome.error}"
                if outcome and outcome.error
                else "run a sync (`indexfeed sync`)"
            )
            raise LedgerError(
                f'the directory "{directory}" has not been synced yet, so nobody\'s groups are known; {remedy}'
            )
        state = states[directory]
        _require_present_names(components, directory, section, state.aliasing, state.authority)
        if stale := staleness(section, states[directory]):
            log.warning("directory %s: %s", directory, stale)
    for source in components.file.sources.keys() & source_ledgers.keys():
        section, synced = components.file.sources[source], source_ledgers[source].state
        authority = synced.authority
        if authority != section.settings.authority and access_refusal(components.file, source, synced.access):
            authority = section.settings.authority  # the change was refused, so it has not been applied
        _require_present_names(components, source, section, synced.aliasing, authority)


def staleness(section: Section, state: DirectoryState) -> str | None:
    """A warning if the directory's last answer is older than its `stale_after`."""
    age = int(time.time()) - state.synced
    if age <= section.settings.stale_after:
        return None
    unit, size = next(pair for pair in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)) if age >= pair[1])
    return f"its memberships are stale: they were read {age // size}{unit} ago, and are still used for searches"


def known_rules(ledger: Ledger) -> dict[str, Gates]:
    """The rules behind each derived group, for all sources."""
    return {
        group: gates
        for source_ledger in ledger.sources().values()
        for group, gates in source_ledger.acls.rules().items()
    }


def readers(ledger: Ledger, users: Sequence[str]) -> Iterator[Reader]:
    """A reader for each user, without derived groups."""
    for some in chunks(users, _READERS_AT_ONCE):
        graph = graph_of(ledger.memberships.above([*some, *map(login_of, some)]))
        yield from (reader_in(graph, user) for user in some)


def _reader(ledger: Ledger, user: str) -> Reader:
    edition = ledger.memberships.edition()
    if known := _recent.get((edition, user)):
        return known
    [reader] = readers(ledger, [user])
    if edition and edition == ledger.memberships.edition():
        with _mutex:
            _recent[edition, user] = reader
            if len(_recent) > _READERS_KEPT:
                del _recent[next(iter(_recent))]
    return reader


def _require_present_names(
    components: Components, name: str, section: Section, aliasing: str | None, authority: str | None
) -> None:
    """Raises if the naming settings changed since the last sync. With old and new names mixed, a deny can miss."""
    if aliasing and (aliasing, authority) != (components.aliasing(name), section.settings.authority):
        raise LedgerError(
            f"{section.place} has not been synced since its authority, its aliasers or ignore_case changed, "
            "so nobody's access is known; run a sync (`indexfeed sync`)"
        )
