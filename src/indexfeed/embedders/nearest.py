"""Finds the nearest vectors among those that a reader may see.

Every vector is compared, so a reader of a small part loses no neighbour. In a graph of all vectors they could. A first
pass compares one bit for each dimension, and the best of those are compared in full.

Only the index knows what is readable. It can list that, which is quick for a reader of little. Or it can be asked about
the nearest vectors in turn until enough are readable, which is quick for a reader of much. If too few are, it lists.
"""

import math

import numpy as np
from numpy.typing import NDArray

from indexfeed.embedders.rows import Rows, sign_bits
from indexfeed.model.contracts.vectors import ReadableKeys

_COMPARED_IN_FULL = 1000
"""The first pass keeps enough vectors for about this many to be readable, up to `_MOST_COMPARED` in all."""
_FEW = 5000
"""Up to this many readable vectors are listed, and all compared in full."""
_MOST_COMPARED = 6000
_LISTED_COMPARED = 3000
"""How many of a longer list the first pass keeps."""
_FEWEST_ASKED = 60
_LEAST_SHARE = 0.06
"""A reader of less than this would need more than `_MOST_COMPARED` for the hits of one question."""
_ROWS_AT_ONCE = 8192  # so that the passes over them stay in the processor's cache

RowNumbers = NDArray[np.intp]


class Shortlist:
    """For one question and one reader."""

    def __init__(self, rows: Rows, vector: bytes, readable: ReadableKeys) -> None:
        self._rows = rows
        self._readable = readable
        [self._bits] = sign_bits(np.frombuffer(vector, np.int8)[None], rows.centre)
        self._most = min(readable.at_most(), len(rows.keys))
        self._is_listed = False
        if self._most <= max(_FEW, _LEAST_SHARE * len(rows.keys)) or rows.has_listed(readable):
            self._list()
        else:
            self._choose_nearest(min(_COMPARED_IN_FULL * len(rows.keys) // self._most, _MOST_COMPARED))

    def nearest(self, vector: bytes, limit: int) -> dict[int, float]:
        values = np.frombuffer(vector, np.int8).astype(np.float32)
        while True:
            cosines = np.einsum("ij,j->i", self._values, values / np.linalg.norm(values)) / self._lengths
            order = np.argsort(-cosines, kind="stable")
            best = order[:limit] if self._is_listed else self._first_readable(order, limit)
            if best is not None:
                return dict(zip(self._keys[best].tolist(), cosines[best].tolist(), strict=True))
            self._list()

    def _list(self) -> None:
        chosen = self._rows.listed(self._readable)
        if len(chosen) > _FEW:
            distances = _distances(self._rows.bits.take(chosen, axis=0), self._bits)
            chosen = chosen[np.argpartition(distances, _LISTED_COMPARED)[:_LISTED_COMPARED]]
        self._is_listed = True
        self._choose(chosen)

    def _choose_nearest(self, count: int) -> None:
        """Of all rows, readable or not."""
        distances = _distances(self._rows.bits, self._bits)
        step = len(distances) // 50_000 + 1
        farthest = np.searchsorted(np.bincount(distances[::step]).cumsum(), count // step)
        near = np.flatnonzero(distances <= farthest)
        self._choose(near[np.argsort(distances[near], kind="stable")[: 2 * count]])

    def _choose(self, chosen: RowNumbers) -> None:
        self._keys = self._rows.keys[chosen]
        self._values = self._rows.records["values"][chosen].astype(np.float32)
        self._lengths = np.sqrt(np.einsum("ij,ij->i", self._values, self._values)).clip(min=1)

    def _first_readable(self, order: RowNumbers, limit: int) -> RowNumbers | None:
        """None if they are not in the best fifth of the shortlist, which alone is sure to hold the nearest."""
        share, asked, found = self._most / len(self._rows.keys), 0, list[int]()
        while len(found) < limit:
            more = max(0 if asked else _FEWEST_ASKED, math.ceil((limit - len(found)) / share * 1.2))
            if asked + more > len(order) // 5:
                return None
            places = order[asked : asked + more].tolist()
            keys = self._keys[places].tolist()
            readable = set(self._readable.among(keys))
            found += [place for place, key in zip(places, keys, strict=True) if key in readable]
            asked += more
            share = max(len(found), 0.5) / asked
        return np.array(found[:limit], np.intp)


def _distances(all_bits: NDArray[np.uint64], bits: NDArray[np.uint64]) -> NDArray[np.uint16]:
    """In how many bits each row differs."""
    distances = np.empty(len(all_bits), np.uint16)
    repeated = np.tile(bits, _ROWS_AT_ONCE)
    for start in range(0, len(all_bits), _ROWS_AT_ONCE):
        flat = all_bits[start : start + _ROWS_AT_ONCE].reshape(-1)
        counts = np.bitwise_count(flat ^ repeated[: len(flat)]).reshape(-1, len(bits))
        total = distances[start : start + _ROWS_AT_ONCE]
        total[:] = counts[:, 0]
        for column in range(1, len(bits)):
            total += counts[:, column]
    return distances
