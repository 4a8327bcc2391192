"""Reads the ledger once, and keeps the most exposed documents and folders."""

import heapq
from itertools import compress
from typing import Generic, NamedTuple, TypeVar

from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.query.exposure.folders import Folder, FolderWalk, Span
from indexfeed.query.exposure.hits import Hits
from indexfeed.query.exposure.ranks import CLOSED, Rank, Ranks, is_a_minimum, is_public

T = TypeVar("T")


class RankedDocument(NamedTuple):
    source: str
    id: str
    acl: str


class Best(Generic[T]):
    """The `limit` values with the highest scores. Among equal ones, the earlier win."""

    def __init__(self, limit: int) -> None:
        self.offered = 0
        self._limit = limit
        self._heap: list[tuple[tuple[int, ...], int, T]] = []

    def wants(self, *score: int) -> bool:
        self.offered += 1
        return len(self._heap) < self._limit or (bool(self._heap) and score > self._heap[0][0])

    def add(self, value: T, *score: int) -> None:
        """For a value that it has just said it `wants`."""
        heapq.heappush(self._heap, (score, -self.offered, value))
        if len(self._heap) > self._limit:
            heapq.heappop(self._heap)

    def values(self) -> list[T]:
        return [value for _, _, value in sorted(self._heap, reverse=True)]


class Ranking:
    def __init__(self, ranks: Ranks, hits: Hits | None, limit: int) -> None:
        self._ranks = ranks
        self._hits = hits
        self.documents = Best[RankedDocument](limit)
        self.folders = Best[tuple[str, Folder]](limit)
        self.total = self.public = self.closed = 0
        self.undercounted = 0
        """How many documents allow a group whose members are not all known."""
        self.in_flight = 0
        self.unranked = 0
        """How many documents may have any ACL in the target."""

    def add_source(self, ledger: SourceLedger, span: Span) -> None:
        source = ledger.name
        if self._hits and not self._hits.count(source):
            return
        walk = FolderWalk(span, lambda folder: self._add_folder(source, folder))
        for rows, open_flights in ledger.spread.pages():
            if self._hits:
                rows = list(compress(rows, self._hits.have(source, [row[0] for row in rows])))
            ranks = self._ranks.of(ledger.acls, {row[1] for row in rows})
            self.total += len(rows)
            for id, acl, parent, flight in rows:
                rank = ranks.get(acl)
                if rank is None or acl is None:
                    self.unranked += 1
                    walk.add(id, parent, CLOSED, "")
                else:
                    self.in_flight += flight in open_flights
                    self._add_document(source, id, acl, rank)
                    walk.add(id, parent, rank, acl)
        walk.finish()

    def _add_document(self, source: str, id: str, acl: str, rank: Rank) -> None:
        if rank == CLOSED:
            self.closed += 1
            return
        self.public += is_public(rank)
        self.undercounted += is_a_minimum(rank)
        if self.documents.wants(rank):
            self.documents.add(RankedDocument(source, id, acl), rank)

    def _add_folder(self, source: str, folder: Folder) -> None:
        if self.folders.wants(folder.rank, folder.exposed):
            self.folders.add((source, folder), folder.rank, folder.exposed)
