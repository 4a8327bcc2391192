"""Says why an ACL has the readers that it has."""

from collections.abc import Callable, Collection
from functools import cache
from itertools import groupby
from operator import itemgetter

from indexfeed.ledger.identity.memberships import Memberships
from indexfeed.model.access.acl import Acl
from indexfeed.model.access.gates import PUBLIC, Gate
from indexfeed.model.access.ids import BY_ID
from indexfeed.model.counting import counted
from indexfeed.query.exposure.population import Audience, Crowd, Population
from indexfeed.query.exposure.results import Readers, Share
from indexfeed.query.exposure.unknown_members import UnknownMembers, allowed_groups

_SHARES = 5
_NESTED = 3
_IN_A_RULE = 10


class Reasons:
    def __init__(self, memberships: Memberships, population: Population, unknown: UnknownMembers) -> None:
        self._memberships = memberships
        self._population = population
        self._unknown = unknown
        self._inside = cache(self._groups_inside)
        self._name = cache(self._label)
        self.readers: Callable[[Acl], Readers] = cache(self._readers)

    def _readers(self, acl: Acl) -> Readers:
        audience = Audience(self._population, acl)
        is_public, denied = audience.is_public, audience.denied()
        unknown = {} if is_public else self._unknown.among(allowed_groups(acl))
        allowing = {principal for principal, allows in acl.entries() if allows} - {PUBLIC}
        denying = {principal for principal, allows in acl.entries() if not allows} - {PUBLIC}
        admitted = {} if is_public else _sizes(allowing, audience.admitted_by, audience.readers)
        refused = _sizes(denying, audience.refused_by, denied)
        allows = [
            Share(self._name(one), admitted.get(one, 0), self._nested(one, audience), unknown.get(one))
            for one in dict.fromkeys([*_largest(admitted, _SHARES), *sorted(unknown)[:_SHARES]])
        ]
        readers = Readers(
            public=is_public,
            people=None if is_public else audience.readers.bit_count(),
            denied=denied.bit_count(),
            at_least=bool(unknown),
            why="",
            allows=allows,
            more_allows=len(admitted.keys() | unknown.keys()) - len(allows),
            denies=[Share(self._name(one), refused[one]) for one in _largest(refused, _SHARES)],
            more_denies=max(0, len(refused) - _SHARES),
            rules=[" and ".join(map(self._check, gates)) for gates in acl.rules.values()],
        )
        readers.why = _in_words(readers)
        return readers

    def _nested(self, principal: str, audience: Audience) -> list[Share]:
        if not principal.startswith("group:"):
            return []
        sizes = _sizes(self._inside(principal), audience.admitted_by, audience.readers)
        named = {self._name(group): size for group, size in sizes.items()}
        return [Share(name, named[name]) for name in _largest(named, _NESTED)]

    def _groups_inside(self, group: str) -> set[str]:
        """A group that has an account has its members under the account's id."""
        accounts = {edge.member for edge in self._memberships.into([group], "label", "name", "id") if not edge.bar}
        same = {group, *accounts}
        members = {edge.member for edge in self._memberships.into(same, "member", "member_by_id") if not edge.bar}
        return {one for one in members - same - self._population.accounts if one.startswith("group:")}

    def _label(self, principal: str) -> str:
        if not principal.startswith(BY_ID):
            return principal
        return self._memberships.labels([principal]).get(principal, principal)

    def _check(self, gate: Gate) -> str:
        """One gate, as what a reader must be."""
        choices, refused = [], list[str]()
        for allows, principals in _runs(gate):
            if not allows:
                refused += principals
            elif refused:
                choices.append(f"{self._any_of(principals)} but not {self._any_of(refused)}")
            else:
                choices.append(self._any_of(principals))
        return f"({', or else '.join(choices) or 'nobody'})"

    def _any_of(self, principals: list[str]) -> str:
        names = ["anybody" if one == PUBLIC else self._name(one) for one in principals[:_IN_A_RULE]]
        if len(principals) > _IN_A_RULE:
            names.append(f"{len(principals) - _IN_A_RULE:,} more")
        return " or ".join(names)


def _runs(gate: Gate) -> list[tuple[bool, list[str]]]:
    return [(allows, [principal for principal, _ in run]) for allows, run in groupby(gate, key=itemgetter(1))]


def _sizes(principals: Collection[str], matching: Callable[[str], Crowd], among: Crowd) -> dict[str, int]:
    """How many of `among` each principal matches, if any."""
    sizes = {principal: (matching(principal) & among).bit_count() for principal in principals}
    return {principal: size for principal, size in sizes.items() if size}


def _largest(sizes: dict[str, int], limit: int) -> list[str]:
    return sorted(sizes, key=lambda principal: (-sizes[principal], principal))[:limit]


def _in_words(readers: Readers) -> str:
    sentences = ["It is public" if readers.public else f"It allows {_listed(readers.allows, readers.more_allows)}"]
    if readers.rules:
        sentences.append(f"Ordered entries or the folders above it admit only {'; or '.join(readers.rules)}")
    if readers.denied:
        denies = _listed(readers.denies, readers.more_denies)
        sentences.append(f"Denies keep out {counted(readers.denied, 'person', 'people')}: {denies}")
    return ". ".join(sentences) + "."


def _listed(shares: list[Share], more: int) -> str:
    return ", ".join(map(_share_in_words, shares)) + (f" and {more:,} more" if more else "")


def _share_in_words(share: Share) -> str:
    if share.principal.startswith("user:") and share.people == 1:
        return share.principal
    facts = []
    if share.people:
        facts.append(counted(share.people, "person", "people"))
    facts += [f"{inner.people:,} through {inner.principal}" for inner in share.nested]
    if share.unknown:
        facts.append(share.unknown)
    return f"{share.principal} ({', '.join(facts)})"
