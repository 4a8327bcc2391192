"""A user, expanded to the principals that they act as."""

from dataclasses import dataclass

from indexfeed.job.parts import Parts
from indexfeed.model.acl import PUBLIC, check_principal
from indexfeed.model.errors import JobError, LedgerError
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
    ignore_case = parts.settings.ignore_case
    try:
        user = check_principal(fold(f"user:{name.strip()}", ignore_case))
    except ValueError:
        raise JobError(f"{name!a:.80} is not a user's name") from None
    states = parts.ledger.memberships.states()
    for directory in parts.file.directories:
        if directory not in states:
            raise LedgerError(
                f'the directory "{directory}" has not been synced yet, so nobody\'s groups are known; '
                "run `indexfeed sync`"
            )
    books = [book for source, book in parts.ledger.sources().items() if source in parts.file.sources]
    if (not ignore_case) in {*(state.ignore_case for state in states.values()), *(b.state.ignore_case for b in books)}:
        raise LedgerError("ignore_case has changed since the last complete sync; run `indexfeed sync`")
    return Reader(user, parts.ledger.memberships.groups_of(user))
