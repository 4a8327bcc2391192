"""The `jsonl` target: a file of operations, one on each line, for other tools to read."""

import math
import os
import sqlite3
import threading
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Literal

import msgspec
from filelock import FileLock, Timeout
from xxhash import xxh3_128_hexdigest

from indexfeed.clients.private_folder import make_private_file, replace_file
from indexfeed.clients.scratch import scratch_database
from indexfeed.model.batches import batched
from indexfeed.model.content.document import Document, Passage
from indexfeed.model.content.passages import passages_of, text_to_embed, vector_key
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.forgetting import KeepsTraces
from indexfeed.model.contracts.operations import Delete, Operation, SetAcl
from indexfeed.model.contracts.target import Fault, Holding, Listable, Target
from indexfeed.model.contracts.vectors import TakesVectors, Unembedded, Vectors
from indexfeed.model.errors import TargetError
from indexfeed.model.settings.base import JobPath, Settings

_TAIL = 4096
_LOCK_SECONDS = 600
_DOCUMENTS_AT_ONCE = 100
_THIS = "WHERE source = :source AND id = :id"
_REPLAY = {
    "upsert": "REPLACE INTO held VALUES (:source, :id, :content_hash, :acl_hash, '', :offset)",
    "acl": f"UPDATE held SET acl = :acl_hash {_THIS}",
    "vectors": f"UPDATE held SET model = :model {_THIS} AND content = :content_hash",
    "delete": f"DELETE FROM held {_THIS}",
}
_NOT_OF_MODEL = "FROM held WHERE model != ?"


class JsonlSettings(Settings):
    path: JobPath | None = None
    """The file to append to. By default, `operations.jsonl` in the job's state folder."""


class _Committed(msgspec.Struct):
    """Stored beside the file. The length and the hash of the tail show whether the markers belong to this file."""

    length: int = 0
    tail: str = xxh3_128_hexdigest(b"")
    markers: dict[str, dict[str, str]] = {}


class _Line(msgspec.Struct):
    op: Literal["upsert", "acl", "delete", "vectors"]
    job: str
    source: str
    id: str
    content_hash: str = ""
    acl_hash: str = ""
    model: str = ""


class _PassageLine(msgspec.Struct):
    text: str
    heading: str | None
    page: int | None


class _UpsertLine(_Line):
    title: str | None = None
    passages: list[_PassageLine] = []

    def texts(self) -> list[str]:
        document = Document(self.id, self.title)
        return [text_to_embed(document, Passage(one.text, one.heading, one.page)) for one in self.passages]


class JsonlTarget(Target[JsonlSettings], Listable, TakesVectors, KeepsTraces):
    """Appends every operation to a file. Replaying the file from its start gives the index."""

    settings_model = JsonlSettings
    writes_at_once = 1
    layout = "passages"

    def __init__(self, settings: JsonlSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._path = settings.path or context.state_folder / "operations.jsonl"
        self._state = Path(f"{self._path}.state")
        self._lock = FileLock(f"{self._path}.lock", timeout=_LOCK_SECONDS, thread_local=False)
        self._mutex = threading.Lock()
        self._file: IO[bytes] | None = None
        self._committed = _Committed()
        self._failure: str | None = None

    def markers(self) -> Mapping[str, str]:
        with self._guard():
            return self._load().markers.get(self.context.job, {})

    def write(self, source: str, operations: Sequence[Operation]) -> Sequence[Fault | None]:
        lines = msgspec.json.Encoder().encode_lines(self._line(source, operation) for operation in operations)
        with self._guard():
            self._open().write(lines)
        return [None] * len(operations)

    def commit(self, source: str, marker: str | None) -> None:
        with self._guard():
            file = self._open()
            file.flush()
            os.fsync(file.fileno())
            markers = self._committed.markers.setdefault(self.context.job, {})
            if marker:
                markers[source] = marker
            else:
                markers.pop(source, None)
            self._committed.length = file.seek(0, os.SEEK_END)
            self._committed.tail = _tail(file, self._committed.length)
            replace_file(self._state, msgspec.json.encode(self._committed))
            self._release()  # so that the runs of other sources can write

    def wipe(self, source: str, ids: Sequence[str]) -> list[str]:
        """Each of their lines becomes a delete of the same length, so that a reader's offset stays right."""
        wanted = {(self.context.job, source, id) for id in ids}
        with self._guard():
            if not self._path.exists():
                return []
            self._open()
            with self._path.open("r+b") as file:
                for offset, line in self._lines():
                    if line.op != "delete" and (line.job, line.source, line.id) in wanted:
                        file.seek(offset)
                        length = len(file.readline()) - 1
                        file.seek(offset)
                        file.write(msgspec.json.encode(self._line(source, Delete(line.id))).ljust(length))
                file.flush()
                os.fsync(file.fileno())
                self._committed.tail = _tail(file, self._committed.length)
            replace_file(self._state, msgspec.json.encode(self._committed))
            self._release()
        return [f"{self._path} keeps the id, in a delete, so that the programs that read the file delete it too"]

    def holdings(self, source: str) -> Iterator[Sequence[Holding]]:
        with self._replayed(source) as held:
            rows = held.execute("SELECT id, content, acl FROM held")
            while batch := rows.fetchmany(5000):
                yield [Holding(*row) for row in batch]

    def count_unembedded(self, vectors: Vectors | None) -> int:
        with self._replayed() as held:
            return int(
                held.execute(f"SELECT count(*) {_NOT_OF_MODEL}", [vectors.model if vectors else "?"]).fetchone()[0]
            )

    def unembedded(self, vectors: Vectors) -> Iterator[Sequence[Unembedded]]:
        for lines in batched(self._upserts_besides(vectors.model), _DOCUMENTS_AT_ONCE):
            yield [Unembedded(f"{line.source} {line.id}", line.texts(), line) for line in lines if line.passages]

    def add_vectors(self, model: str, documents: Sequence[Unembedded], vectors: Sequence[Sequence[bytes]]) -> list[str]:
        lines = []
        for document, its_vectors in zip(documents, vectors, strict=True):
            line: _UpsertLine = document.place
            key = {"job": line.job, "source": line.source, "id": line.id, "content_hash": line.content_hash}
            lines.append({"op": "vectors", **key, "model": model, "vectors": list(map(_unit_vector, its_vectors))})
        with self._guard():
            self._open().write(msgspec.json.Encoder().encode_lines(lines))
            self._open().flush()
            self._release()
        return []

    def vector_keys(self) -> Iterator[Sequence[int]]:
        for lines in batched(self._upserts_besides("?"), _DOCUMENTS_AT_ONCE):
            yield [vector_key(text) for line in lines for text in line.texts()]

    @contextmanager
    def _replayed(self, source: str | None = None) -> Iterator[sqlite3.Connection]:
        """A table of what the file holds for the job, or for one source."""
        columns = "source TEXT, id TEXT, content TEXT, acl TEXT, model TEXT, offset INTEGER, PRIMARY KEY (source, id)"
        with closing(scratch_database(f"held ({columns})")) as held:
            with self._guard():
                for offset, line in self._lines():
                    if line.job == self.context.job and source in (None, line.source):
                        held.execute(_REPLAY[line.op], msgspec.structs.asdict(line) | {"offset": offset})
            yield held

    def _upserts_besides(self, model: str) -> Iterator[_UpsertLine]:
        """The last upsert of each document that has no vectors of this model."""
        with self._replayed() as held:
            for (offset,) in held.execute(f"SELECT offset {_NOT_OF_MODEL} ORDER BY offset", [model]):
                with self._guard(), self._path.open("rb") as file:
                    file.seek(offset)
                    line = file.readline()
                with suppress(msgspec.DecodeError, UnicodeDecodeError):  # the file was replaced meanwhile
                    yield msgspec.json.decode(line, type=_UpsertLine)

    def close(self) -> None:
        with self._mutex:
            self._release()

    def _release(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError):  # whatever is still buffered was never committed
                file.close()
        self._lock.release(force=True)

    def _line(self, source: str, operation: Operation) -> dict[str, object]:
        key = {"job": self.context.job, "source": source, "id": operation.id}
        if isinstance(operation, Delete):
            return {"op": "delete", **key}
        acl = {"allow": operation.acl.allow, "deny": operation.acl.deny, "acl_hash": operation.acl.digest}
        if isinstance(operation, SetAcl):
            return {"op": "acl", **key, **acl}
        document = operation.document
        body: dict[str, object] = {"title": document.title, "content": document.content, "fields": document.fields}
        body["passages"] = [_PassageLine(one.text, one.heading, one.page) for one in passages_of(document)]
        return {"op": "upsert", **key, **body, "content_hash": operation.content_hash, **acl}

    def _lines(self) -> Iterator[tuple[int, _Line]]:
        """Each with its offset in the file."""
        if self._path.exists():
            with self._path.open("rb") as file:
                for number, line in enumerate(file, 1):
                    try:
                        if line.endswith(b"\n"):
                            yield file.tell() - len(line), msgspec.json.decode(line, type=_Line)
                    except (msgspec.DecodeError, UnicodeDecodeError):
                        raise TargetError(
                            f"{self._path}, line {number}, is not an operation; "
                            "move the file away, and the next sync writes a new one"
                        ) from None

    def _load(self) -> _Committed:
        try:
            committed = msgspec.json.decode(self._state.read_bytes(), type=_Committed)
            with self._path.open("rb") as file:
                return committed if _tail(file, committed.length) == committed.tail else _Committed()
        except (FileNotFoundError, msgspec.DecodeError):
            return _Committed()

    def _open(self) -> IO[bytes]:
        if self._file is None:
            make_private_file(self._path)
            self._lock.acquire()
            self._committed = self._load()
            if not self._committed.length:
                self._refuse_foreign_file()
            self._file = self._path.open("a+b")
            self._file.truncate(_end_of_last_line(self._file))  # a crash may have left half a line
        return self._file

    def _refuse_foreign_file(self) -> None:
        with self._path.open("rb") as file:
            if not b'{"op":'.startswith(file.read(6)):
                raise TargetError(f"{self._path} holds something else; give the target a file of its own")

    @contextmanager
    def _guard(self) -> Iterator[None]:
        with self._mutex:
            # A failed write may have left half a line. Nothing may be appended until the file is opened again.
            if self._failure:
                raise TargetError(self._failure)
            try:
                yield
            except Timeout:
                raise TargetError(f"another process has been writing {self._path} for ten minutes") from None
            except OSError as error:
                self._failure = f"cannot use {self._path}: {error.strerror}"
                raise TargetError(self._failure) from None


def _unit_vector(vector: bytes) -> list[float]:
    values = array("b", vector)
    length = math.hypot(*values)
    return [round(value / length, 5) for value in values]


def _tail(file: IO[bytes], length: int) -> str:
    file.seek(max(0, length - _TAIL))
    return xxh3_128_hexdigest(file.read(min(length, _TAIL)))


def _end_of_last_line(file: IO[bytes]) -> int:
    end = file.seek(0, os.SEEK_END)
    while end:
        start = file.seek(max(0, end - _TAIL))
        if (at := file.read(end - start).rfind(b"\n")) >= 0:
            return start + at + 1
        end = start
    return 0
