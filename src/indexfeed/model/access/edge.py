"""What the directories know, as a graph. A reader acts as every principal that its edges lead to."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from indexfeed.model.access.ids import as_id

Link: TypeAlias = Literal["member", "member_by_id", "label", "name", "id", "login", "other_login", "scope"]
"""
member        a user or group -> a group that it is in
member_by_id  the same again, from the SID or GUID that the member's name spells
label, name   an account -> the name that is shown for it, and each other one
id            an account -> its GUID or a former SID
login         `as:NAME` -> the account with that label; other_login for its other names and its ids
scope         `DOMAIN_LOCAL` -> a group that counts only on the machines of its own domain
"""
Bar: TypeAlias = Literal["disabled", "shared", "dropped", "lost", "renamed", "retired", "former", "contested"]
"""Why an edge allows nothing. What it leads to still denies."""

LOGIN = "as:"
DOMAIN_LOCAL = "scope:domain-local"


class Edge(NamedTuple):
    member: str
    group: str
    link: Link = "member"
    bar: Bar | None = None
    was: str | None = None
    """The user's name in the directory, if an aliaser changed it."""
    directory: str = ""


def login_of(user: str) -> str:
    """Where a reader's way to their accounts starts. Only a former name leads there, and never an account."""
    name = user.removeprefix("user:")
    return LOGIN + (as_id(name) or name)


def shutting_out(logins: Iterable[Edge]) -> Bar | None:
    """Why the name with these logins allows nothing at all, if that is so."""
    bars = {edge.bar for edge in logins} - {"renamed", "former"}
    if "retired" in bars:
        return "retired"
    if bars and bars <= {"disabled", "lost"}:
        return "disabled" if "disabled" in bars else "lost"
    return None


def user_of(member: str) -> str | None:
    """The user whom a member stands for, if it is a user or a login."""
    kind, _, name = member.partition(":")
    return f"user:{name}" if kind in ("user", "as") else None
