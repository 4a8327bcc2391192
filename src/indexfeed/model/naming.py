"""Turns the names that a source or directory uses into principals."""

import unicodedata
from dataclasses import dataclass


@dataclass(frozen=True)
class Naming:
    """The space of group names that one source or directory lives in."""

    authority: str | None = None
    declared: frozenset[str] = frozenset()
    """Every authority in the job, in lower case."""
    ignore_case: bool = True

    def user(self, name: str) -> str:
        return f"user:{name}"

    def group(self, name: str) -> str:
        return _group(self.authority, name)

    def principal(self, written: str) -> str:
        """A principal as the job file spells it. `group:crm/x` names an authority only if the job declares it."""
        kind, _, name = written.partition(":")
        if kind != "group":
            return written
        authority, _, rest = name.partition("/")
        return _group(authority, rest) if rest and authority.lower() in self.declared else self.group(name)


def _group(authority: str | None, name: str) -> str:
    # Escaped, so that a group that is called "crm/sales" is not the authority crm's "sales".
    name = name.replace("%", "%25").replace("/", "%2f")
    return f"group:{authority.lower()}/{name}" if authority else f"group:{name}"


def fold(principal: str, ignore_case: bool) -> str:
    """The form in which principals are compared. Not casefold, which would make Maße and Masse one person."""
    return unicodedata.normalize("NFC", principal.lower() if ignore_case else principal)
