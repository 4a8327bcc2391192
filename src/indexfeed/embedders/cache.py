"""The job's vectors of one model, on disk, by the hash of their text.

Three files have a row for each vector: its key, its values with a checksum, and one bit for each dimension. Rows are
only appended, and the key goes last, so a reader or a crash never meets a key without its vector. `tidy` writes a new
generation of the three. One process writes at a time, and any number read.
"""

import os
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from indexfeed.clients.private_folder import make_private_file, replace_file
from indexfeed.embedders.nearest import Shortlist
from indexfeed.embedders.rows import (
    KEY,
    CacheState,
    Rows,
    are_intact,
    checksum,
    mapped,
    record_type,
    sign_bits,
    words_per_vector,
)
from indexfeed.model.contracts.vectors import ReadableKeys

_STATE = "state.json"
_ROWS_AT_ONCE = 20_000
_FEEDBACK = 0.75  # the usual weight in Rocchio's method


class VectorCache:
    """A `Vectors`. Its methods raise OSError. It sees what other processes add only when it is opened again."""

    def __init__(self, root: Path, model: str, dimensions: int) -> None:
        self.model = model
        self.dimensions = dimensions
        self._folder = root / model
        self._added: dict[int, int] = {}
        """The rows that this object has appended since it was opened, by key."""
        self.size = 0
        self._open()

    def lacking(self, keys: Sequence[int]) -> Sequence[int]:
        absent = np.array(keys, KEY)[self._rows.find(keys) < 0].tolist()
        return [key for key in absent if key not in self._added]

    def moved_towards(self, vector: bytes, keys: Sequence[int]) -> bytes:
        rows = np.array([np.frombuffer(one, np.int8) for one in (vector, *self.get(keys).values())], np.float32)
        if len(rows) == 1:
            return vector
        own, *others = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        return quantised((own + _FEEDBACK * np.mean(others, axis=0))[None])[0]

    def shortlist(self, vector: bytes, readable: ReadableKeys) -> Shortlist:
        return Shortlist(self._rows, vector, readable)

    def get(self, keys: Sequence[int]) -> dict[int, bytes]:
        """Those that are there, and undamaged."""
        rows = {key: self._added.get(key, row) for key, row in zip(keys, self._rows.find(keys).tolist(), strict=True)}
        if max(rows.values(), default=-1) < 0:
            return {}
        records = self._rows.records  # mapped already, so they outlast a `tidy` in another process
        if self._added:
            records = mapped(self._path("values"), record_type(self.dimensions), self.size)
        found = {
            key: (records[row]["values"].tobytes(), records[row]["check"]) for key, row in rows.items() if row >= 0
        }
        return {key: vector for key, (vector, check) in found.items() if checksum(key, vector) == check}

    def add(self, vectors: dict[int, bytes]) -> None:
        """They are durable when this returns."""
        records = np.zeros(len(vectors), record_type(self.dimensions))
        records["values"] = np.frombuffer(b"".join(vectors.values()), np.int8).reshape(len(vectors), -1)
        records["check"] = [checksum(key, vector) for key, vector in vectors.items()]
        first = self.size
        self._append(self.state.generation, first, np.array(list(vectors), KEY), records, self._rows.centre)
        self._added |= {key: first + number for number, key in enumerate(vectors)}
        self.size = first + len(vectors)

    def damaged(self) -> list[int]:
        """The keys whose rows are not as they were written. This reads them all."""
        rows, found = self._rows, list[int]()
        for start in range(0, len(rows.keys), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            found += rows.keys[part][~are_intact(rows, part)].tolist()
        return found

    def tidy(self, used: Iterable[Sequence[int]]) -> None:
        """Keeps only the undamaged rows of the `used` keys, and sets their bits by their mean."""
        self._open()
        rows, wanted = self._rows, np.zeros(len(self._rows.keys), bool)
        for keys in used:
            found = rows.find(keys)
            wanted[found[found >= 0]] = True
        kept = np.flatnonzero(wanted)
        centre = np.zeros(self.dimensions, np.float32)
        if len(kept):
            sample = rows.records["values"][kept[:: len(kept) // _ROWS_AT_ONCE + 1]].astype(np.float32)
            centre = (sample / np.linalg.norm(sample, axis=1, keepdims=True).clip(min=1)).mean(axis=0)
        generation, count = self.state.generation + 1, 0
        for some in np.array_split(kept, len(kept) // _ROWS_AT_ONCE + 1):
            some = some[are_intact(rows, some)]
            self._append(generation, count, rows.keys[some], rows.records[some], centre)
            count += len(some)
        replace_file(
            self._folder / _STATE,
            msgspec.json.encode(CacheState(generation, tuple(centre.tolist()), time.time(), count)),
        )
        del rows
        _rows_of.cache_clear()
        self._open()
        for path in self._folder.iterdir():
            if path.name != _STATE and path.stem != str(generation):
                with suppress(OSError):  # on Windows, while a search has it open. The next call removes it
                    path.unlink()

    def remove_other_models(self) -> None:
        for folder in self._folder.parent.iterdir():
            if folder != self._folder:
                shutil.rmtree(folder, ignore_errors=True)

    def _open(self) -> None:
        self._added = {}
        try:
            self._open_generation()
        except FileNotFoundError:  # `tidy` has just replaced it
            self._open_generation()

    def _open_generation(self) -> None:
        try:
            self.state = msgspec.json.decode((self._folder / _STATE).read_bytes(), type=CacheState)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            self.state = CacheState()
        sizes = {
            "keys": 8,
            "values": record_type(self.dimensions).itemsize,
            "bits": 8 * words_per_vector(self.dimensions),
        }
        stats = {name: self._path(name).stat() for name in sizes if self._path(name).exists()}
        count = min(stats[name].st_size // size if name in stats else 0 for name, size in sizes.items())
        stamp = tuple((stat.st_ino, stat.st_mtime_ns) for stat in stats.values())
        self._rows = _rows_of(self._folder, self.state, count, self.dimensions, stamp)
        self.size = count

    def _path(self, kind: str) -> Path:
        return self._folder / f"{self.state.generation}.{kind}"

    def _append(
        self, generation: int, first: int, keys: NDArray[np.uint64], records: NDArray[Any], centre: NDArray[np.float32]
    ) -> None:
        """It writes over whatever a crash has left from row `first` on."""
        for kind, rows in (("values", records), ("bits", sign_bits(records["values"], centre)), ("keys", keys)):
            path = self._folder / f"{generation}.{kind}"
            make_private_file(path)
            with path.open("r+b") as file:
                file.seek(first * rows.itemsize * (rows.shape[1] if rows.ndim > 1 else 1))
                if file.tell() < path.stat().st_size:
                    file.truncate()
                file.write(rows.tobytes())
                file.flush()
                os.fsync(file.fileno())


def quantised(values: NDArray[np.float32]) -> list[bytes]:
    """Each row as a vector of signed bytes. A row of zeros gets a direction, since the engines refuse it otherwise."""
    largest = np.abs(values).max(axis=1, keepdims=True)
    scaled = np.rint(values / np.where(largest, largest, 1) * 127).astype(np.int8)
    scaled[~scaled.any(axis=1), 0] = 127
    return [row.tobytes() for row in scaled]


@lru_cache(2)
def _rows_of(folder: Path, state: CacheState, count: int, dimensions: int, stamp: object) -> Rows:
    """Searches share them for as long as the files do not change, since sorting the keys takes longer than a search."""
    return Rows(folder, state, count, dimensions)
