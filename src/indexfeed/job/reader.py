"""A user, expanded to the principals that they act as."""

from collections.abc import Mapping
from dataclasses import dataclass

from indexfeed.job.job_file import Section
from indexfeed.job.parts import Parts
from indexfeed.ledger.ledger import Ledger
from indexfeed.ledger.memberships import DirectoryState
from indexfeed.ledger.source_ledger import SourceState
from indexfeed.model.acl import PUBLIC, check_principal
from indexfeed.model.errors import JobError, LedgerError
from indexfeed.model.gates import Gates, passes
from indexfeed.model.naming import fold


@dataclass(frozen=True)
class Reader:
    user: str | None
    """A principal, or None for somebody anonymous."""
    groups: dict[str, str]
    """Each group, and the member through which the user is in it."""

    @property
    def principals(self) -> set[str]:
        return {PUBLIC, *self.groups, *([self.user] if self.user else [])}

    def path(self, principal: str) -> list[str]:
        """From the user to `principal`, through groups."""
        path = [principal]
        while path[0] in self.groups:
            path.insert(0, self.groups[path[0]])
        return path


def choose_reader(parts: Parts, name: str | None, anonymous: bool) -> Reader | None:
    """None, for neither a name nor `anonymous`, is the operator."""
    if name is not None and anonymous:
        raise JobError("choose --as USER or --anonymous, not both")
    return _find_reader(parts, name) if name is not None else Reader(None, {}) if anonymous else None


def _find_reader(parts: Parts, name: str) -> Reader:
    """Refuses while the user's groups cannot be known: without them, a deny would not apply."""
    try:
        user = check_principal(fold(f"user:{name.strip()}", parts.settings.ignore_case))
    except ValueError:
        raise JobError(f"{name!a:.80} is not a user's name") from None
    states, books = parts.ledger.memberships.states(), parts.ledger.sources()
    for directory, section in parts.file.directories.items():
        if directory not in states:
            raise LedgerError(
                f'the directory "{directory}" has not been synced yet, so nobody\'s groups are known; '
                "run `indexfeed sync`"
            )
        _require_present_names(parts, directory, section, states[directory])
    for source in parts.file.sources.keys() & books.keys():
        _require_present_names(parts, source, parts.file.sources[source], books[source].state)
    return expand(parts.ledger, user, known_rules(parts.ledger))


def known_rules(ledger: Ledger) -> dict[str, Gates]:
    """By derived group."""
    return {group: gates for book in ledger.sources().values() for group, gates in book.acls.rules().items()}


def expand(ledger: Ledger, user: str, rules: Mapping[str, Gates]) -> Reader:
    groups = ledger.memberships.groups_of(user)
    principals = Reader(user, groups).principals
    return Reader(user, groups | {group: user for group, gates in rules.items() if passes(gates, principals)})


def _require_present_names(parts: Parts, name: str, section: Section, state: DirectoryState | SourceState) -> None:
    """While some names are spelt the old way and some the new, a deny can miss."""
    if state.aliasing and (state.aliasing, state.authority) != (parts.aliasing(name), section.settings.authority):
        raise LedgerError(
            f"{section.place} has not been synced since its authority, its aliasers or ignore_case changed, "
            "so nobody's access is known; run `indexfeed sync`"
        )
