"""The one writer of an index."""

import logging
import os
import sys
import time
from array import array
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec
import tantivy
from filelock import FileLock, Timeout
from msgspec import Raw
from msgspec.structs import replace

from indexfeed.clients import files_in_use
from indexfeed.clients.private_folder import make_private_folder
from indexfeed.model.content.table import DocumentList, Documents
from indexfeed.model.contracts.operations import Operation, SetAcl, Upserts, as_batches
from indexfeed.model.contracts.target import Absent, Fault
from indexfeed.model.errors import TargetError
from indexfeed.targets.local.indexing import Indexer, call_each
from indexfeed.targets.local.layout import FORMAT, LAYOUT_KEY, Layout
from indexfeed.targets.local.record import StoredDocument, key_prefix
from indexfeed.targets.local.replaying import ReplayingWriter
from indexfeed.targets.local.settings import LocalSettings
from indexfeed.targets.local.store import Snapshot, create_index, in_batches, open_index
from indexfeed.targets.searching.analysis import words_analyzer

_HEAP_BYTES = 256_000_000
_THREADS = 2
_QUEUED_DOCUMENTS = 10_000  # fixed by tantivy
_QUEUED_BYTES = 96 * 2**20
_BYTES_OF_A_DRAFT = 2000  # beside its text
_NICENESS = 10
_LOCK_SECONDS = 600
_TRIES_A_SECOND = 50
_MOST_REMOVED_ONE_BY_ONE = 4000
"""Between two commits. Sets cost less, but a merge must run each one again at its end, which holds up a commit."""

log = logging.getLogger(__name__)


class _RecentKeys:
    """The keys written since the last commit. Most runs never ask, so until one does they cost 8 bytes each."""

    def __init__(self) -> None:
        self._unasked = array("q")
        self._asked: set[int] = set()

    def add(self, keys: Sequence[str]) -> None:
        self._unasked.extend(map(hash, keys))

    def clear(self) -> None:
        del self._unasked[:]
        self._asked.clear()

    def __bool__(self) -> bool:
        return bool(self._unasked or self._asked)

    def has_any(self, keys: Sequence[str]) -> bool:
        self._asked.update(self._unasked)
        del self._unasked[:]
        return not self._asked.isdisjoint(map(hash, keys))


class Writer:
    """Holds the index's lock from construction to `close`. Not thread-safe."""

    def __init__(self, path: Path, job: str, settings: LocalSettings, embeds: bool, is_urgent: bool = False) -> None:
        """If it `is_urgent`, its threads keep their priority, so that a commit is quick on a busy machine too."""
        make_private_folder(path)
        self._job = job
        self._background = ThreadPoolExecutor(1, initializer=None if is_urgent else _give_way)
        # Whoever waits for the index holds this. It shows them to the writer, which must pass it to come back.
        self._turnstile = FileLock(path / "waiting.lock", thread_local=False)
        self._index, writer = self._acquire(path, words_analyzer("none"))
        self._replaying = ReplayingWriter(writer) if files_in_use.IS_WINDOWS else None
        self._writer = self._replaying or writer
        self._schema = self._index.schema
        self._uncommitted = _RecentKeys()
        self._queued = 0.0
        """About the size of the last documents since the commit, as many as tantivy's queue could still hold."""
        self._kept = 0
        self._removed = 0
        self._committed: Snapshot | None = None
        try:
            # What a commit that was cut short has left would be in the way of its repetition, which uses its names.
            writer.garbage_collect_files()
            self._layout = Snapshot(self._index).layout()
            self._indexer = Indexer(self._layout, settings)
            if not fits(self._layout, settings, embeds):
                self._index_again(settings, embeds)
        except BaseException:
            with suppress(ValueError):
                self.close()
            raise

    def write(self, source: str, operations: Sequence[Operation]) -> list[Fault | None]:
        faults: list[Fault | None] = []
        for batch in as_batches(operations):
            self._remove(self._keys(source, [one.id for one in batch.deletes]))
            faults += [None] * len(batch.deletes)
            faults += self._set_acls(source, batch.set_acls)
            self._upsert(source, batch.upserts)
            faults += [None] * len(batch.upserts.ids)
        return faults

    def commit(self, source: str, marker: str | None) -> None:
        markers = self._layout.markers.setdefault(self._job, {})
        markers.pop(source, None)
        markers.update({source: marker} if marker else {})
        self._commit()

    def copy_from(self, snapshot: Snapshot) -> None:
        """Fills this new index with every job's documents and markers."""
        self._layout.markers = snapshot.layout().markers
        for records in snapshot.records(tantivy.Query.all_query()):
            self._add_again(records)
            self._bound_queue([len(record.packed) for record in records])
        self._commit()

    @property
    def is_idle(self) -> bool:
        """Whether all that it has written is committed."""
        return not self._uncommitted

    def is_awaited(self) -> bool:
        try:
            with self._turnstile.acquire(timeout=0):
                return False
        except OSError as error:
            return isinstance(error, Timeout)

    def hand_over(self) -> None:
        """Close, and lose nothing. Writes may become durable before their marker, as they are still in flight."""
        self.flush()
        self.close()

    def flush(self) -> None:
        """Commits, and leaves the markers as they are."""
        if self._uncommitted:
            self._commit()

    def add_again(self, after: int, last: int, most: int) -> int:
        """Moves the next documents by sequence, up to `last`, into new segments. Returns how far it has got."""
        self.flush()
        snapshot = Snapshot(self._index)
        sequences = tantivy.Query.range_query(self._schema, "sequence", tantivy.FieldType.Unsigned, after + 1, last)
        hits = snapshot.searcher.search(sequences, most, False, "sequence", order=tantivy.Order.Asc).hits
        reached: int = hits[-1][0] if hits else last
        step = tantivy.Query.range_query(self._schema, "sequence", tantivy.FieldType.Unsigned, after + 1, reached)
        for records in snapshot.records(step):
            self._remove([key_prefix(record.job, record.source) + record.id for record in records])
            self._add_again(records)
            self._bound_queue([len(record.packed) for record in records])
        self._commit()
        return reached

    def close(self) -> None:
        """Drops what was not committed, finishes any merge, and releases the lock."""
        self._background.shutdown()
        self._writer.wait_merging_threads()

    def _keys(self, source: str, ids: Sequence[str]) -> list[str]:
        return list(map(key_prefix(self._job, source).__add__, ids))

    def _upsert(self, source: str, upserts: Upserts) -> None:
        keys = self._keys(source, upserts.ids)
        rows = zip(upserts.ids, upserts.content_hashes, upserts.acls, map(Raw, upserts.packed), strict=True)
        job = self._job
        records = [
            StoredDocument(job, source, id, content_hash, acl.digest, acl.allow, acl.deny, packed)
            for id, content_hash, acl, packed in rows
        ]
        self._remove([key for key, is_new in zip(keys, upserts.new, strict=True) if not is_new])
        self._add(keys, records, upserts.documents)
        self._bound_queue(list(map(len, upserts.packed)))

    def _set_acls(self, source: str, operations: Sequence[SetAcl]) -> list[Absent | None]:
        """tantivy cannot change a document, so each is indexed again from its stored record."""
        if not operations:
            return []
        waiting = {operation.id: operation.acl for operation in operations}
        keys = self._keys(source, list(waiting))
        if self._uncommitted.has_any(keys):  # only what is committed can be read back
            self._commit()
        snapshot = self._committed = self._committed or Snapshot(self._index)
        for stored in in_batches(snapshot.by_keys(keys)):
            records = []
            for record in stored:
                if acl := waiting.pop(record.id, None):
                    records.append(replace(record, acl_hash=acl.digest, allow=acl.allow, deny=acl.deny))
            found = self._keys(source, [record.id for record in records])
            self._remove(found)
            self._add(found, records, _documents_of(records))
            self._bound_queue([len(record.packed) for record in records])
        return [Absent() if operation.id in waiting else None for operation in operations]

    def _remove(self, keys: Sequence[str]) -> None:
        if not keys:
            return
        self._removed += len(keys)
        for field in self._layout.key_fields:
            if self._removed > _MOST_REMOVED_ONE_BY_ONE:
                self._writer.delete_documents_by_query(tantivy.Query.term_set_query(self._schema, field, keys))
            else:
                for key in keys:
                    self._writer.delete_documents_by_term(field, key)
        self._uncommitted.add(keys)

    def _add(self, keys: Sequence[str], records: Sequence[StoredDocument], documents: Documents) -> None:
        if keys:
            for drafts in self._indexer.drafts(keys, records, documents):
                call_each(map(self._writer.add_document, drafts))
            self._uncommitted.add(keys)

    def _add_again(self, records: Sequence[StoredDocument]) -> None:
        keys = [key_prefix(record.job, record.source) + record.id for record in records]
        self._add(keys, records, _documents_of(records))

    def _bound_queue(self, sizes: Sequence[int]) -> None:
        """tantivy counts its queue in documents, however large, and only a commit waits for it to empty."""
        self._queued = self._queued * (1 - 1 / _QUEUED_DOCUMENTS) ** len(sizes) + sum(sizes[-_QUEUED_DOCUMENTS:])
        if self._replaying:  # it keeps every document until the commit
            self._kept += sum(sizes) + len(sizes) * _BYTES_OF_A_DRAFT
        if max(self._queued, self._kept) > _QUEUED_BYTES:
            self._commit()

    def _commit(self) -> None:
        self._writer.delete_documents_by_term("key", LAYOUT_KEY)
        layout = {"key": LAYOUT_KEY, "record": msgspec.json.encode(self._layout)}
        self._writer.add_document(tantivy.Document.from_dict(layout, self._schema))
        self._background.submit(self._writer.commit).result()  # a commit starts new indexing threads
        self._uncommitted.clear()
        self._committed, self._queued, self._kept, self._removed = None, 0, 0, 0

    def _index_again(self, settings: LocalSettings, embeds: bool) -> None:
        """Apply new settings from the stored records, in one commit. No source is read."""
        old, snapshot = self._layout, Snapshot(self._index)
        self._layout = Layout(
            language=settings.language,
            options=_options(settings),
            sequence=old.sequence,
            markers=old.markers,
            spellings={"allow": set(), "deny": set()},
            hidden=settings.hidden,
            has_vector_keys=embeds or old.has_vector_keys,
        )
        self._indexer = Indexer(self._layout, settings)
        if old.sequence:
            log.warning("language, fields or embedding has changed: indexing the stored documents again")
            if self._replaying and snapshot.searcher.num_docs > _QUEUED_DOCUMENTS:
                self._replaying.forget_until_commit()
            everything = tantivy.Query.all_query()
            self._writer.delete_documents_by_query(everything)
            for records in snapshot.records(everything):
                self._add_again(records)
            self._commit()

    def _acquire(self, path: Path, words: tantivy.TextAnalyzer) -> tuple[tantivy.Index, tantivy.IndexWriter]:
        with suppress(Timeout), self._turnstile.acquire(timeout=_LOCK_SECONDS, poll_interval=0.01):
            for waited in range(_LOCK_SECONDS * _TRIES_A_SECOND):
                # Anew for each try: it reads its list of files only once, and collects no garbage outside that list.
                index = open_index(path) or create_index(path)
                index.register_tokenizer("words", words)
                try:
                    return index, self._background.submit(index.writer, _HEAP_BYTES, _THREADS).result()
                except ValueError as error:
                    if "LockBusy" not in str(error):
                        raise
                if waited == 10 * _TRIES_A_SECOND:
                    log.warning("waiting for another process that is writing to the index at %s", path)
                time.sleep(1 / _TRIES_A_SECOND)
        raise TargetError(f"another process has been writing to the index at {path} for ten minutes")


def _documents_of(records: Sequence[StoredDocument]) -> DocumentList:
    return DocumentList([record.document() for record in records])


def _give_way() -> None:
    """tantivy's threads inherit this thread's priority. If they push aside the one that feeds them, they run dry."""
    if sys.platform == "linux":  # elsewhere this would lower the whole process
        os.nice(_NICENESS)


def fits(layout: Layout, settings: LocalSettings, embeds: bool) -> bool:
    """Whether the index was built under these settings."""
    if layout.format < FORMAT or (embeds and not layout.has_vector_keys):
        return False
    return (layout.language, layout.options, layout.hidden) == (settings.language, _options(settings), settings.hidden)


def _options(settings: LocalSettings) -> dict[str, tuple[bool, bool]]:
    options = {name: (field.searchable, field.sortable) for name, field in settings.fields.items()}
    return {name: pair for name, pair in options.items() if not all(pair)}
