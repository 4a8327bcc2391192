"""The `local` target."""

import shutil
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary, ref

from filelock import FileLock, Timeout
from tantivy import Query
from xxhash import xxh3_128_hexdigest

from indexfeed.clients.fence.parent import cores
from indexfeed.clients.private_folder import make_private_folder
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.forgetting import DropsAtOnce, KeepsTraces
from indexfeed.model.contracts.operations import Delete, Operation
from indexfeed.model.contracts.target import (
    ALTERED,
    Fault,
    Holding,
    Listable,
    Rebuildable,
    Target,
    hash_of_acl,
)
from indexfeed.model.contracts.vectors import TakesVectors, Unembedded, Vectors
from indexfeed.model.errors import TargetError, describe
from indexfeed.targets.local import generations, vector_keys
from indexfeed.targets.local.integrity import damaged_files
from indexfeed.targets.local.layout import LAYOUT_KEY
from indexfeed.targets.local.migration import migrate
from indexfeed.targets.local.record import StoredDocument, key_prefix
from indexfeed.targets.local.settings import LocalSettings
from indexfeed.targets.local.store import Snapshot, last_commit, open_index, translated_errors
from indexfeed.targets.local.view import LocalView
from indexfeed.targets.local.writer import Writer, fits
from indexfeed.targets.searching.searchable import SearchableIndex

_TURN_SECONDS = 0.5
_LOOK_SECONDS = 0.05
_WIPED_AT_ONCE = 20_000
# More at once would be no quicker, and would crowd out all else that the process does.
_searching = threading.Semaphore(max(2, cores()))
_snapshots: WeakValueDictionary[tuple[Path, bytes | None], Snapshot] = WeakValueDictionary()
"""By folder and commit, for as long as an open target has last read it."""


class LocalTarget(
    Target[LocalSettings], Listable, SearchableIndex, Rebuildable, TakesVectors, DropsAtOnce, KeepsTraces
):
    """An embedded index in a folder. Any number of processes can search it, and writers take turns."""

    settings_model = LocalSettings
    writes_at_once = 1

    def __init__(self, settings: LocalSettings, context: Context, folder: Path | None = None) -> None:
        super().__init__(settings, context)
        self._path = settings.path or context.state_folder / "index"
        self._folder = folder
        """Of a successor."""
        self._mutex = threading.Lock()
        self._writer: Writer | None = None
        self._failure: str | None = None
        self._rebuilding: FileLock | None = None
        self._last_read: Snapshot | None = None

    def prepare(self) -> None:
        with self._reading() as snapshot:
            outdated = snapshot and not fits(snapshot.layout(), self.settings, self.context.embeds)
        if outdated:
            with self._writing():
                pass

    def markers(self) -> Mapping[str, str]:
        with self._reading() as snapshot:
            return snapshot.layout().markers.get(self.context.job, {}) if snapshot else {}

    def write(self, source: str, operations: Sequence[Operation]) -> Sequence[Fault | None]:
        with self._writing() as writer:
            return writer.write(source, operations)

    def commit(self, source: str, marker: str | None) -> None:
        with self._writing() as writer:
            writer.commit(source, marker)

    def drop(self, source: str, ids: Sequence[str]) -> None:
        with self._writing() as writer:
            writer.write(source, [Delete(id) for id in ids])
            writer.flush()

    def wipe(self, source: str, ids: Sequence[str]) -> list[str]:
        """Indexes the other documents again until no segment has any of these.

        tantivy only marks a document as deleted, and cannot be told to merge. But it drops a segment that is empty.
        """
        keys = [key_prefix(self.context.job, source) + id for id in ids]
        with self._reading() as snapshot:
            last = snapshot.layout().sequence if snapshot else 0
        after = 0
        while after < last and self._has_traces(keys):
            with self._writing() as writer:  # other processes can write between two steps
                after = writer.add_again(after, last, _WIPED_AT_ONCE)
        self.close()
        if last:
            with self._writing():  # a new writer removes the files of dropped segments
                pass
            self.close()
            with translated_errors(self._path):
                generations.remove_abandoned(self._path)
        if self._has_traces(keys):
            raise TargetError(f"the index at {self._path} still has the document in one of its files; rebuild it")
        return []

    def _has_traces(self, keys: Sequence[str]) -> bool:
        """A term's count includes deleted documents."""
        with self._reading() as snapshot:
            if snapshot is None:
                return False
            fields = snapshot.layout().key_fields
            return any(snapshot.searcher.doc_freq(field, key) for key in keys for field in fields)

    def holdings(self, source: str) -> Iterator[Sequence[Holding]]:
        with self._reading() as snapshot:
            if snapshot:
                for batch in snapshot.records(self._of(snapshot, source)):
                    yield list(map(_holding, batch))

    def check_integrity(self) -> None:
        with translated_errors(self._path):
            damaged = damaged_files(self._index_folder())
        if not damaged:
            with self._reading() as snapshot:
                damaged = ["meta.json"] if snapshot and not snapshot.is_consistent() else []
        if damaged:
            more = f" and {len(damaged) - 1:,} more" if len(damaged) > 1 else ""
            raise TargetError(
                f"the index at {self._path} is damaged, in {damaged[0]}{more}, so searches can be wrong; "
                "move the folder away, and the next sync fills a new one"
            )

    def count(self, source: str) -> int:
        with self._reading() as snapshot:
            return snapshot.count(self._of(snapshot, source)) if snapshot else 0

    def size(self, besides: Collection[str] = ()) -> int:
        with self._reading() as snapshot:
            if snapshot is None:
                return 0
            others = [snapshot.term("key", LAYOUT_KEY), *(self._of(snapshot, source) for source in besides)]
            return snapshot.searcher.num_docs - snapshot.passages() - sum(map(snapshot.count, others))

    def successor(self) -> "LocalTarget":
        lock = FileLock(self._path / generations.LOCK, thread_local=False)
        with translated_errors(self._path):
            make_private_folder(self._path)
            try:
                lock.acquire(timeout=0)
            except Timeout:
                raise TargetError(f"the index at {self._path} is being rebuilt by another job") from None
            successor = LocalTarget(self.settings, self.context, generations.fresh(self._path))
        successor._rebuilding = lock
        return successor

    def give_way_to(self, successor: Target[Any]) -> None:
        assert isinstance(successor, LocalTarget) and successor._folder
        with self._writing(), successor._writing(), translated_errors(self._path):
            generations.switch(self._path, successor._folder)
        self.close()
        generations.remove_all_but(self._path, successor._folder)

    def discard(self) -> None:
        if self._folder and self._folder != generations.current(self._path):
            self.close()
            shutil.rmtree(self._folder, ignore_errors=True)
        if self._rebuilding:
            self._rebuilding.release()

    def look_up(self, source: str, ids: Collection[str]) -> list[Holding]:
        prefix = key_prefix(self.context.job, source)
        with self._reading() as snapshot:
            return list(map(_holding, snapshot.by_keys([prefix + id for id in ids]))) if snapshot else []

    @contextmanager
    def view(self, principals: Collection[str] | None, barred: Collection[str]) -> Iterator[LocalView | None]:
        with _searching, self._reading() as snapshot:
            if snapshot and (layout := snapshot.layout()).sequence:
                yield LocalView(snapshot, layout, self.settings, self.context.job, principals, barred)
            else:
                yield None

    def count_unembedded(self, vectors: Vectors | None) -> int:
        with self._reading() as snapshot:
            return len(vector_keys.unembedded_sequences(snapshot, self.context.job, vectors)) if snapshot else 0

    def unembedded(self, vectors: Vectors) -> Iterator[Sequence[Unembedded]]:
        with self._reading() as snapshot:
            if snapshot:
                yield from vector_keys.unembedded(snapshot, self.context.job, self.settings, vectors)

    def add_vectors(self, model: str, documents: Sequence[Unembedded], vectors: Sequence[Sequence[bytes]]) -> list[str]:
        """The cache has them already, and searches read them there."""
        return []

    def vector_keys(self) -> Iterator[Sequence[int]]:
        with self._reading() as snapshot:
            if snapshot:
                yield from vector_keys.vector_keys(snapshot, self.context.job)

    def close(self) -> None:
        with self._mutex:
            writer, self._writer, self._last_read = self._writer, None, None
            try:
                with translated_errors(self._path):
                    if writer:  # also after a failure, or this process's next run would wait for its lock
                        writer.close()
            except TargetError:
                if not self._failure:
                    raise

    @contextmanager
    def _reading(self) -> Iterator[Snapshot | None]:
        """The last commit. It is opened only once, since that costs more than most searches."""
        with translated_errors(self._path):
            folder = self._index_folder()
            key = folder, last_commit(folder)
            self._last_read = snapshot = _snapshots.get(key) or self._snapshot()
            if snapshot and key[1]:
                _snapshots[key] = snapshot
            yield snapshot

    def _snapshot(self) -> Snapshot | None:
        """A rebuild may take the index away while it is being opened."""
        folder = self._index_folder()
        try:
            snapshot = Snapshot(index) if (index := open_index(folder)) else None
        except (ValueError, OSError):
            if folder == self._index_folder():
                raise
        return snapshot if folder == self._index_folder() else self._snapshot()

    def _index_folder(self) -> Path:
        return self._folder or generations.current(self._path)

    def _of(self, snapshot: Snapshot, source: str) -> Query:
        return snapshot.term("job", self.context.job).and_must_match(snapshot.term("source", source))

    @contextmanager
    def _writing(self) -> Iterator[Writer]:
        with self._mutex:
            # After a failure tantivy may have lost earlier writes, and a later commit would vouch for them.
            if self._failure:
                raise TargetError(self._failure)
            try:
                with translated_errors(self._path):
                    if not self._writer:
                        job, embeds = self.context.job, self.context.embeds
                        if not self._folder:
                            migrate(self._path, job, self.settings, embeds)
                        is_urgent = self.context.has_live_source
                        self._writer = Writer(self._index_folder(), job, self.settings, embeds, is_urgent)
                        threading.Thread(target=self._take_turns, args=(ref(self._writer),), daemon=True).start()
                    yield self._writer
            except BaseException as error:
                self._failure = describe(error)
                raise

    def _take_turns(self, mine: ref[Writer]) -> None:
        """Lets a waiting process write, or a long run would hold up those of all other sources."""
        started = time.monotonic()
        while True:
            time.sleep(_LOOK_SECONDS)
            with self._mutex:
                if not self._writer or self._writer is not mine() or self._failure:
                    return
                has_had_its_turn = self._writer.is_idle or time.monotonic() - started >= _TURN_SECONDS
                if has_had_its_turn and self._writer.is_awaited():
                    try:
                        with translated_errors(self._path):
                            self._writer.hand_over()
                    except BaseException as error:
                        self._failure = describe(error)
                    else:
                        self._writer = None


def _holding(record: StoredDocument) -> Holding:
    intact = xxh3_128_hexdigest(record.packed) == record.content_hash
    return Holding(record.id, record.content_hash if intact else ALTERED, hash_of_acl(record.allow, record.deny))
