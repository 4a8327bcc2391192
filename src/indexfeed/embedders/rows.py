"""The format of the cache of vectors, and one generation of it mapped into memory."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from indexfeed.model.contracts.vectors import ReadableKeys

KEY = np.dtype("<u8")
_LISTED_ROWS = 4_000_000
_LISTED_READERS = 200


class CacheState(msgspec.Struct, frozen=True):
    generation: int = 0
    centre: tuple[float, ...] = ()
    """The mean of the vectors at the last `tidy`. A bit says on which side of it a value lies."""
    tidied: float = 0
    rows_when_tidied: int = 0


class Rows:
    """The files of one generation, as far as they were written when this was made."""

    def __init__(self, folder: Path, state: CacheState, count: int, dimensions: int) -> None:
        self.centre = np.array(state.centre or [0] * dimensions, np.float32)
        self._listed: dict[Hashable, NDArray[np.intp]] = {}
        self.keys = mapped(folder / f"{state.generation}.keys", KEY, count)
        self.records = mapped(folder / f"{state.generation}.values", record_type(dimensions), count)
        self.bits = mapped(folder / f"{state.generation}.bits", np.dtype((KEY, (words_per_vector(dimensions),))), count)

    def find(self, keys: Sequence[int]) -> NDArray[np.intp]:
        """The row of each key, or -1. Of several, the last, which has replaced a damaged one."""
        wanted = np.array(keys, KEY)
        if not len(self.keys):
            return np.full(len(wanted), -1)
        order, in_order = self._sorted
        places = (np.searchsorted(in_order, wanted, "right") - 1).clip(min=0)
        return np.where(in_order[places] == wanted, order[places], -1)

    def has_listed(self, readable: ReadableKeys) -> bool:
        return readable.identity in self._listed

    def listed(self, readable: ReadableKeys) -> NDArray[np.intp]:
        """The rows of the readable keys. They are kept, since a reader mostly asks more than one question."""
        if (rows := self._listed.get(readable.identity)) is None:
            found = self.find(readable.all())
            rows = np.unique(found[found >= 0])
            kept = self._listed
            if len(kept) > _LISTED_READERS or sum(map(len, kept.values())) > _LISTED_ROWS:
                kept = {}
            self._listed = kept | {readable.identity: rows}  # a new dict, as other threads read the old one
        return rows

    @cached_property
    def _sorted(self) -> tuple[NDArray[np.intp], NDArray[np.uint64]]:
        order = np.argsort(self.keys, kind="stable")
        return order, self.keys[order]


def mapped(path: Path, kind: np.dtype[Any], count: int) -> NDArray[Any]:
    return np.asarray(np.memmap(path, kind, "r", shape=(count,))) if count else np.zeros(0, kind)


def record_type(dimensions: int) -> np.dtype[Any]:
    return np.dtype([("check", "<u4"), ("values", "i1", (dimensions,))])


def checksum(key: int, vector: bytes) -> int:
    return crc32(vector, crc32(key.to_bytes(8, "little")))


def are_intact(rows: Rows, which: slice | NDArray[np.intp]) -> NDArray[np.bool_]:
    records = rows.records[which]
    checks = [
        checksum(key, values.tobytes())
        for key, values in zip(rows.keys[which].tolist(), records["values"], strict=True)
    ]
    has_its_bits = (sign_bits(records["values"], rows.centre) == rows.bits[which]).all(axis=1)
    return (records["check"] == np.array(checks, "<u4")) & has_its_bits  # type: ignore[no-any-return]


def words_per_vector(dimensions: int) -> int:
    return -(-dimensions // 64)


def sign_bits(vectors: NDArray[np.int8], centre: NDArray[np.float32]) -> NDArray[np.uint64]:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.int32), dtype=np.float32)
    bits = np.zeros((len(vectors), 64 * words_per_vector(len(centre))), bool)
    bits[:, : len(centre)] = vectors > centre * lengths[:, None]
    return np.packbits(bits, axis=1).view("<u8")
