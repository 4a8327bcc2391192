"""Finds the users behind principals. It walks from groups down to members, where `reader.py` walks up."""

from collections.abc import Collection, Iterator
from itertools import islice

from indexfeed.ledger.identity.memberships import Memberships
from indexfeed.model.access.edge import LOGIN, Edge, login_of, user_of

_AT_ONCE = 500


def edges_below(memberships: Memberships, principals: Collection[str]) -> Iterator[Edge]:
    """Every edge that leads to one of `principals`, nearest first.

    For an account, only the login that is shown is followed.
    """
    level, seen = set(principals), set(principals)
    while level:
        members = set()
        for edge in memberships.into(level, "member", "member_by_id", "label", "name", "id", "login"):
            yield edge
            members.add(edge.member)
        level = {member for member in members - seen if not member.startswith(LOGIN)}
        seen |= level


def people(memberships: Memberships, members: Iterator[str]) -> Iterator[tuple[str, list[Edge]]]:
    """The users among `members`, once each, with their logins. A user with an account appears only under its label."""
    seen: set[str] = set()
    members = filter(user_of, members)
    while found := list(islice(members, _AT_ONCE)):
        batch = [user_of(member) or "" for member in found]
        logins: dict[str, list[Edge]] = {login_of(user): [] for user in batch if user not in seen}
        for edge in memberships.out_of(logins.keys(), "login", "other_login"):
            logins[edge.member].append(edge)
        named = set(found)
        for user in dict.fromkeys(batch):
            if user not in seen:
                seen.add(user)
                own = logins[login_of(user)]
                if (own or user in named) and not _is_other_name(own):  # the login may have just been removed
                    yield user, own


def _is_other_name(logins: list[Edge]) -> bool:
    return any(edge.bar in (None, "disabled", "dropped", "former") for edge in logins) and all(
        edge.link != "login" for edge in logins
    )
