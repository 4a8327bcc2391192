"""Orders ACLs by how many people can read."""

from collections.abc import Collection
from typing import TypeAlias

from indexfeed.ledger.items.acl_store import AclStore
from indexfeed.query.exposure.population import Audience, Population
from indexfeed.query.exposure.unknown_members import UnknownMembers, allowed_groups

Rank: TypeAlias = int
"""Twice the number of readers, and one more if there may be others. Public ones count down from `OPEN_TO_ALL`."""
CLOSED: Rank = 0
OPEN_TO_ALL: Rank = 1 << 60
_REMEMBERED = 200_000


def is_public(rank: Rank) -> bool:
    return rank > OPEN_TO_ALL // 2


def is_a_minimum(rank: Rank) -> bool:
    return rank % 2 == 1


class Ranks:
    """An ACL's digest says all about it, so the sources share the ranks."""

    def __init__(self, population: Population, unknown: UnknownMembers) -> None:
        self._population = population
        self._unknown = unknown
        self._ranks: dict[str | None, Rank] = {}
        self.unknown_group: str | None = None
        """One that has made a rank a minimum."""

    def of(self, store: AclStore, digests: Collection[str | None]) -> dict[str | None, Rank]:
        """Has the rank of each of `digests` that is stored, and perhaps others."""
        if len(self._ranks) > _REMEMBERED:
            self._ranks.clear()
        new = store.get(digest for digest in digests if digest not in self._ranks)
        groups = {digest: allowed_groups(acl) for digest, acl in new.items()}
        unknown = self._unknown.among(set().union(*groups.values())).keys()
        for digest, acl in new.items():
            rank = _rank(Audience(self._population, acl))
            if not is_public(rank) and not unknown.isdisjoint(groups[digest]):
                rank += 1
                self.unknown_group = self.unknown_group or min(unknown & groups[digest])
            self._ranks[digest] = rank
        return self._ranks


def _rank(audience: Audience) -> Rank:
    if audience.is_public:
        return OPEN_TO_ALL - 2 * audience.denied().bit_count()
    return 2 * audience.readers.bit_count()
