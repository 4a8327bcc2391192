"""Sets of people as the bits of an integer, so that an ACL's readers cost a few operations however many they are."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from operator import or_
from typing import TypeAlias

import numpy as np

from indexfeed.job.identity.people import people
from indexfeed.job.identity.reader import readers
from indexfeed.ledger.db.database import chunks
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.access.acl import Acl
from indexfeed.model.access.edge import login_of, user_of
from indexfeed.model.access.gates import PUBLIC, Gate
from indexfeed.model.access.reader import graph_of, reader_in

Crowd: TypeAlias = int
"""One bit for each person. A negative one has endless set bits: it is everybody, except those whose bit is clear."""
EVERYBODY: Crowd = -1

_PACK_EVERY = 5000
_FEW = 8
_CACHED_BYTES = 32 << 20


class _Holders:
    """Who has each principal. Small sets are kept as numbers and large ones as bits, whichever takes less memory."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._numbers: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        self._packed: dict[str, Crowd] = {}
        self.of: Callable[[str], Crowd] = lru_cache(_CACHED_BYTES // (size // 8 + 200))(self._of)
        """Call it only once everybody has been added."""

    def __contains__(self, principal: str) -> bool:
        return principal in self._numbers

    def add(self, person: int, principals: Iterable[str]) -> None:
        for principal in principals:
            self._numbers[principal].append(person)
        if person % _PACK_EVERY == _PACK_EVERY - 1:
            for principal, numbers in self._numbers.items():
                if len(numbers) * 8 * numbers.itemsize > self._size:
                    self._packed[principal] = self._of(principal)
                    del numbers[:]

    def _of(self, principal: str) -> Crowd:
        return self._packed.get(principal, 0) | _crowd(self._numbers.get(principal, ()), self._size)


def _crowd(persons: Sequence[int], size: int) -> Crowd:
    if len(persons) <= _FEW:
        return reduce(or_, (1 << person for person in persons), 0)
    flags = np.zeros(size, np.bool_)
    flags[np.asarray(persons)] = True
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


class Population:
    """Everybody whom the directories know. Each is expanded once, exactly as for a search."""

    def __init__(self, ledger: Ledger) -> None:
        self._names = ledger.memberships.users()
        self.accounts: set[str] = set()
        """The ids of users' accounts, which look like those of groups."""
        users: list[str] = []
        spare: dict[str, int] = {}
        for user, logins in people(ledger.memberships, iter(sorted(self._names))):
            self.accounts.update(edge.group for edge in logins)
            if logins and all(edge.link != "login" for edge in logins):
                spare[user] = len(users)
            users.append(user)
        self.size = len(users)
        self.active = 0
        """Without those whose accounts and groups all allow them nothing."""
        self.allowing, self.barred = _Holders(self.size), _Holders(self.size)
        for person, reader in enumerate(readers(ledger, users)):
            self.allowing.add(person, reader.allowing)
            self.barred.add(person, reader.barred)
            self.active += any(reader.allowing.values())
        self.spare_names = _crowd(list(spare.values()), self.size)
        """Names that two accounts share or that a user once had. They can search, and have those people's denies."""
        self.by_spare_name = _Holders(self.size)
        """The principals that such a name has by itself, and not through those people."""
        for some in chunks(list(spare)):
            graph = graph_of(ledger.memberships.above(some))
            for user in some:
                reader = reader_in(graph, user)
                self.by_spare_name.add(spare[user], [*reader.allowing, *reader.barred])

    def is_stranger(self, principal: str) -> bool:
        """Whether it is a user whom no directory knows. Such a user can still search, and is in no group."""
        if not principal.startswith("user:") or principal in self._names:
            return False
        return user_of(login_of(principal)) not in self._names


class Audience:
    """One ACL's readers. This is `Reader.may_read`, for everybody at once."""

    def __init__(self, population: Population, acl: Acl) -> None:
        self._population = population
        self._acl = acl
        self._strangers: dict[str, Crowd] = {}
        self.readers = self._allowed(with_denies=True)
        for principal in acl.deny:
            self.readers &= ~self.refused_by(principal)

    @property
    def is_public(self) -> bool:
        return self.readers < 0

    def denied(self) -> Crowd:
        """Those who could read it, were it not for the entries that refuse them."""
        counted_twice = self._population.spare_names
        for principal, _ in self._acl.entries():
            counted_twice &= ~self._population.by_spare_name.of(principal)
        return self._allowed(with_denies=False) & ~self.readers & ~counted_twice

    def admitted_by(self, principal: str) -> Crowd:
        """Those whom an entry that allows `principal` matches."""
        if principal == PUBLIC:
            return EVERYBODY
        crowd = self._population.allowing.of(principal)
        if self._population.is_stranger(principal):
            crowd |= self._strangers.setdefault(principal, 1 << (self._population.size + len(self._strangers)))
        return crowd

    def refused_by(self, principal: str) -> Crowd:
        """Those whom an entry that denies `principal` matches."""
        return self.admitted_by(principal) | self._population.barred.of(principal)

    def _allowed(self, with_denies: bool) -> Crowd:
        allowed = 0
        for principal in self._acl.allow:
            allowed |= self.admitted_by(principal)
        for gates in self._acl.rules.values():
            passing = EVERYBODY
            for gate in gates:
                passing &= self._passing(gate, with_denies)
            allowed |= passing
        return allowed

    def _passing(self, gate: Gate, with_denies: bool) -> Crowd:
        passing, refused = 0, 0
        for principal, allows in gate:
            if allows:
                passing |= self.admitted_by(principal) & ~refused
            elif with_denies or principal == PUBLIC:
                refused |= self.refused_by(principal)
        return passing
