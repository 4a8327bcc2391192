"""Finds the nearest vectors among those that a reader may see.

Every candidate is compared, so a reader of a small part loses nothing, as they would in a graph of all vectors. A
first pass compares one bit for each dimension, and the best of those are compared in full.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from indexfeed.model.contracts.vectors import ReadableKeys

if TYPE_CHECKING:
    from indexfeed.embedders.cache import Rows

_COMPARED_IN_FULL = 500
_FEW = 5000
"""Up to this many readable vectors are all compared in full."""
_ROWS_AT_ONCE = 8192  # so that the passes over them stay in the processor's cache
_COST_OF_ASKING = 3
"""Asking the index about one key costs as much as having it list this many."""

RowNumbers = NDArray[np.intp]


def words_per_vector(dimensions: int) -> int:
    return -(-dimensions // 64)


def sign_bits(vectors: NDArray[np.int8], centre: NDArray[np.float32]) -> NDArray[np.uint64]:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.int32), dtype=np.float32)
    bits = np.zeros((len(vectors), 64 * words_per_vector(len(centre))), bool)
    bits[:, : len(centre)] = vectors > centre * lengths[:, None]
    return np.packbits(bits, axis=1).view("<u8")


def nearest_keys(rows: "Rows", vector: NDArray[np.int8], limit: int, readable: ReadableKeys) -> dict[int, float]:
    count = readable.count() if len(rows.keys) else 0
    if not count:
        return {}
    [bits] = sign_bits(vector[None], rows.centre)
    wanted = max(_COMPARED_IN_FULL, limit)
    candidates = None if count <= _FEW else _by_asking(rows, bits, wanted, readable, count)
    if candidates is None:
        candidates = _by_listing(rows, bits, readable)
    values = rows.records["values"][candidates].astype(np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values)) * np.linalg.norm(vector.astype(np.float32))
    cosines = np.einsum("ij,j->i", values, vector.astype(np.float32)) / lengths.clip(min=1)
    best = np.argsort(-cosines, kind="stable")[:limit]
    return dict(zip(rows.keys[candidates[best]].tolist(), cosines[best].tolist(), strict=True))


def _by_listing(rows: "Rows", bits: NDArray[np.uint64], readable: ReadableKeys) -> RowNumbers:
    """For a reader of few passages: lists all of them."""
    found = np.unique(rows.find(readable.all()))
    found = found[found >= 0]
    if len(found) <= _FEW:
        return found
    return found[np.argpartition(_distances(rows.bits[found], bits), _FEW)[:_FEW]]


def _by_asking(
    rows: "Rows", bits: NDArray[np.uint64], wanted: int, readable: ReadableKeys, count: int
) -> RowNumbers | None:
    """For a reader of many: asks about the nearest, and then about ever more, until enough are readable.

    No readable row that is nearer than those is left out. It returns None once listing would be quicker.
    """
    asked = wanted * len(rows.keys) // count * 5 // 4
    if asked * _COST_OF_ASKING > count:
        return None
    distances = _distances(rows.bits, bits)
    within = np.bincount(distances).cumsum()  # how many rows are at most that far
    found, reached = np.zeros(0, np.intp), -1
    while len(found) < wanted and reached < len(within) - 1:
        if asked * _COST_OF_ASKING > count:
            return None
        farthest = min(max(reached + 1, int(np.searchsorted(within, asked))), len(within) - 1)
        ring = np.flatnonzero(distances <= farthest)
        ring = ring[distances[ring] > reached] if reached >= 0 else ring
        keys = rows.keys[ring]
        found = np.concatenate([found, ring[np.isin(keys, np.array(readable.among(keys.tolist()), np.uint64))]])
        reached, asked = farthest, int(within[farthest]) * wanted * 5 // 4 // max(1, len(found))
    return found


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
