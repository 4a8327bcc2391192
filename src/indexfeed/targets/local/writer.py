"""The one writer of an index."""

import logging
import time
from array import array
from collections.abc import Sequence
from pathlib import Path

import msgspec
import tantivy
from msgspec.structs import replace

from indexfeed.clients.private_folder import make_private_folder
from indexfeed.model.document import Document
from indexfeed.model.errors import TargetError
from indexfeed.model.target import Absent, Fault, Operation, SetAcl, Upsert
from indexfeed.targets.local.analysis import words_analyzer
from indexfeed.targets.local.indexing import Indexer
from indexfeed.targets.local.layout import LAYOUT_KEY, Layout, build_schema
from indexfeed.targets.local.record import Record, key_prefix
from indexfeed.targets.local.settings import LocalSettings
from indexfeed.targets.local.store import Snapshot, configured, open_index

_HEAP_BYTES = 256_000_000
_THREADS = 2
_LOCK_SECONDS = 600

log = logging.getLogger(__name__)


class _RecentKeys:
    """The keys written since the last commit. Most runs never ask, so until one does they cost 8 bytes each."""

    def __init__(self) -> None:
        self._unasked = array("q")
        self._asked: set[int] = set()

    def add(self, key: str) -> None:
        self._unasked.append(hash(key))

    def clear(self) -> None:
        del self._unasked[:]
        self._asked.clear()

    def __contains__(self, key: str) -> bool:
        self._asked.update(self._unasked)
        del self._unasked[:]
        return hash(key) in self._asked


class Writer:
    """Holds the index's lock from construction to `close`. Not thread-safe."""

    def __init__(self, path: Path, job: str, settings: LocalSettings) -> None:
        make_private_folder(path)
        self._job = job
        self._index = open_index(path) or configured(tantivy.Index(build_schema(), str(path)))
        self._index.register_tokenizer("words", words_analyzer(settings.language))
        self._schema = self._index.schema
        self._writer = self._acquire(path)
        self._uncommitted = _RecentKeys()
        self._layout = Snapshot(self._index).layout()
        self._indexer = Indexer(self._layout)
        if not fits(self._layout, settings):
            self._index_again(settings)

    def write(self, source: str, operations: Sequence[Operation]) -> list[Fault | None]:
        job, prefix = self._job, key_prefix(self._job, source)
        add, delete = self._writer.add_document, self._writer.delete_documents_by_term
        faults: list[Fault | None] = [None] * len(operations)
        snapshot = None
        for at, operation in enumerate(operations):
            key = prefix + operation.id
            if type(operation) is Upsert:
                acl, packed = operation.acl, msgspec.Raw(operation.packed)
                record = Record(
                    job, source, operation.id, operation.content_hash, acl.digest, acl.allow, acl.deny, packed
                )
                draft = self._indexer.draft(key, record, operation.document)
                if not operation.new:  # a delete costs about as much as an add
                    delete("key", key)
                add(draft)
            elif type(operation) is SetAcl:
                if key in self._uncommitted:  # only what is committed can be read back
                    self._commit()
                    snapshot = None
                snapshot = snapshot or Snapshot(self._index)
                faults[at] = self._set_acl(snapshot, key, operation)
            else:
                delete("key", key)
            self._uncommitted.add(key)
        return faults

    def commit(self, source: str, marker: str | None) -> None:
        markers = self._layout.markers.setdefault(self._job, {})
        markers.pop(source, None)
        markers.update({source: marker} if marker else {})
        self._commit()

    def close(self) -> None:
        """Drops what was not committed, finishes any merge, and releases the lock."""
        self._writer.wait_merging_threads()

    def _set_acl(self, snapshot: Snapshot, key: str, operation: SetAcl) -> Absent | None:
        for record in snapshot.by_keys([key]):
            acl = operation.acl
            self._writer.delete_documents_by_term("key", key)
            self._add(key, replace(record, acl_hash=acl.digest, allow=acl.allow, deny=acl.deny), record.document())
            return None
        return Absent()

    def _add(self, key: str, record: Record, document: Document) -> None:
        self._writer.add_document(self._indexer.draft(key, record, document))

    def _commit(self) -> None:
        self._writer.delete_documents_by_term("key", LAYOUT_KEY)
        layout = {"key": LAYOUT_KEY, "record": msgspec.json.encode(self._layout)}
        self._writer.add_document(tantivy.Document.from_dict(layout, self._schema))
        self._writer.commit()
        self._uncommitted.clear()

    def _index_again(self, settings: LocalSettings) -> None:
        """Apply a new language or new field options from the stored records, in one commit. No source is read."""
        old, snapshot = self._layout, Snapshot(self._index)
        self._layout = Layout(
            language=settings.language, options=_options(settings), sequence=old.sequence, markers=old.markers
        )
        self._indexer = Indexer(self._layout)
        if old.sequence:
            log.warning("the target's language or fields have changed: indexing the stored documents again")
            everything = tantivy.Query.all_query()
            self._writer.delete_documents_by_query(everything)
            for batch in snapshot.records(everything):
                for record in batch:
                    self._add(key_prefix(record.job, record.source) + record.id, record, record.document())
            self._commit()

    def _acquire(self, path: Path) -> tantivy.IndexWriter:
        for waited in range(_LOCK_SECONDS * 5):
            try:
                return self._index.writer(_HEAP_BYTES, _THREADS)
            except ValueError as error:
                if "LockBusy" not in str(error):
                    raise
            if not waited:
                log.warning("waiting for another process that is writing to the index at %s", path)
            time.sleep(0.2)
        raise TargetError(f"another process has been writing to the index at {path} for ten minutes")


def fits(layout: Layout, settings: LocalSettings) -> bool:
    """Whether the index was built under these settings."""
    return (layout.language, layout.options) == (settings.language, _options(settings))


def _options(settings: LocalSettings) -> dict[str, tuple[bool, bool]]:
    options = {name: (field.searchable, field.sortable) for name, field in settings.fields.items()}
    return {name: pair for name, pair in options.items() if not all(pair)}
