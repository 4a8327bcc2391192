"""Opens the tantivy index, and reads it as of one commit."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
from tantivy import DocAddress, FieldType, Index, Occur, Order, Query, TextAnalyzerBuilder, Tokenizer

from indexfeed.clients.files_in_use import retry_while_in_use
from indexfeed.clients.full_disk import full_disk_hint
from indexfeed.model.batches import batched_by_bytes
from indexfeed.model.content.document import Passage
from indexfeed.model.errors import TargetError
from indexfeed.targets.local.layout import FORMAT, LAYOUT_KEY, PASSAGE, Layout, build_schema
from indexfeed.targets.local.record import StoredDocument, decode_passage, decode_record
from indexfeed.targets.local.word_forms import WordForms

_PAGE = 50_000
_MOST_IN_A_UNION = 3000
_BATCH_BYTES = 4 * 2**20
_BYTES_OF_A_RECORD = 1000  # beside its text


@contextmanager
def translated_errors(path: Path) -> Iterator[None]:
    """tantivy reports everything as ValueError or OSError. On a damaged file it may also panic."""
    try:
        yield
    except BaseException as error:
        has_panicked = type(error).__name__ == "PanicException"  # its class cannot be imported
        if not (has_panicked or isinstance(error, ValueError | OSError)):
            raise
        words = ("corrupt", "footer", "not exist", "incompatible", "null byte", "can't decode")
        remedy = full_disk_hint(path)
        if has_panicked or any(word in str(error).lower() for word in words):
            remedy += "; if it is damaged, move the folder away and the next sync fills a new one"
        raise TargetError(f"the index at {path} failed: {str(error)[:300]}{remedy}") from None


def open_index(path: Path) -> Index | None:
    if path.is_file():
        raise TargetError(f"{path} is a file; the local target needs a folder")
    if not path.is_dir() or not Index.exists(str(path)):
        return None
    return retry_while_in_use(lambda: _configured(Index.open(str(path))))


def create_index(path: Path) -> Index:
    return retry_while_in_use(lambda: _configured(Index(build_schema(), str(path))))


def _configured(index: Index) -> Index:
    index.config_reader("manual")
    index.register_tokenizer("column", TextAnalyzerBuilder(Tokenizer.raw()).build())
    index.register_fast_field_tokenizer("column", TextAnalyzerBuilder(Tokenizer.raw()).build())
    return index


def last_commit(path: Path) -> bytes | None:
    """Differs for each commit and merge, as it names the segments."""
    try:
        return (path / "meta.json").read_bytes()
    except OSError:
        return None


def in_batches(records: Iterable[StoredDocument]) -> Iterator[list[StoredDocument]]:
    return batched_by_bytes(records, lambda record: len(record.packed) + _BYTES_OF_A_RECORD, _BATCH_BYTES)


def union(queries: Sequence[Query]) -> Query:
    if len(queries) < 2:
        return queries[0] if queries else Query.empty_query()
    return Query.boolean_query([(Occur.Should, query) for query in queries])


class Snapshot:
    def __init__(self, index: Index) -> None:
        retry_while_in_use(index.reload)
        self.schema = index.schema
        self.searcher = index.searcher()
        self.token = object()
        """Stands for this snapshot in a cache, without keeping its files open."""
        self.word_forms = WordForms(self.searcher)

    def layout(self) -> Layout:
        hits = self.searcher.search(self.term("key", LAYOUT_KEY), 1, count=False).hits
        if not hits:
            return Layout()
        stored = self._stored(hits[0][1])
        if (found := msgspec.json.decode(stored)["format"]) > FORMAT:
            raise TargetError(
                f"the local index was written by a newer indexfeed (format {found}; this one reads up to {FORMAT}). "
                "It was left untouched: upgrade indexfeed"
            )
        return msgspec.json.decode(stored, type=Layout)

    def is_consistent(self) -> bool:
        """`meta.json` has no checksum. This compares its fields and its counts with what they must be."""
        counted = [self.term("key", LAYOUT_KEY), *(self.term("job", job) for job in self.jobs())]
        return (
            self.schema == build_schema(self.layout().format)
            and sum(map(self.count, counted)) == self.searcher.num_docs
        )

    def jobs(self) -> list[str]:
        """Those that have documents here, and perhaps some that had."""
        return [job for job, _ in self.searcher.terms_with_prefix("job", "")]

    def passages(self) -> int:
        return self.count(self.term("kind", PASSAGE)) if self.layout().has_passages else 0

    def term(self, field: str, value: str) -> Query:
        return Query.term_query(self.schema, field, value, "basic")

    def any_of(self, field: str, values: Sequence[object]) -> Query:
        """For rare terms, a union is six times as quick as a set. Its score means nothing."""
        if len(values) > _MOST_IN_A_UNION:
            return Query.term_set_query(self.schema, field, values)
        return union([Query.term_query(self.schema, field, value, "basic") for value in values])

    def count(self, query: Query) -> int:
        return int(self.searcher.search(query, 1).count)  # type: ignore[attr-defined]

    def first(self, count: int) -> list[DocAddress]:
        """Of the documents of all jobs, in stored order."""
        layout = [(a.segment_ord, a.doc) for _, a in self.searcher.search(self.term("key", LAYOUT_KEY), 1, False).hits]
        hits = self.searcher.search(Query.all_query(), count + 1, False).hits
        return [address for _, address in hits if (address.segment_ord, address.doc) not in layout][:count]

    def record(self, address: DocAddress) -> StoredDocument:
        return decode_record(self._stored(address))

    def passage(self, address: DocAddress) -> Passage:
        return decode_passage(self._stored(address))

    def numbers(self, field: str, addresses: list[DocAddress]) -> list[Any]:
        """Each one's value in a column of numbers, or None."""
        return self.searcher.fast_field_values(field, addresses)

    def all_numbers(self, field: str, query: Query, expected: int = _PAGE) -> list[int]:
        """The values that the matches have in this column."""
        return [number for number, _ in self.with_numbers(field, query, expected)]

    def with_numbers(self, field: str, query: Query, expected: int = _PAGE) -> Iterator[tuple[int, DocAddress]]:
        """The matches that have a value in this column, in its order.

        It reads `expected` at a time. Of many matches with one value, those beyond a page are left out.
        """
        size, rest = max(1, min(expected + 1, 4 * _PAGE)), query
        while True:
            hits = self.searcher.search(rest, size, False, field, order=Order.Asc).hits
            yield from (found := [hit for hit in hits if hit[0] is not None])
            if len(found) < size:
                return
            later = Query.range_query(self.schema, field, FieldType.Unsigned, found[-1][0], None, include_lower=False)
            rest = query.and_must_match(later)

    def records(self, query: Query) -> Iterator[list[StoredDocument]]:
        """Every document that matches, in batches of bounded size."""
        after = 0
        while True:
            rest = Query.range_query(self.schema, "sequence", FieldType.Unsigned, after + 1, None)
            hits = self.searcher.search(query.and_must_match(rest), _PAGE, False, "sequence", order=Order.Asc).hits
            yield from in_batches(self._records_of(hits))
            if len(hits) < _PAGE:
                return
            after = hits[-1][0]

    def by_keys(self, keys: Sequence[str]) -> Iterator[StoredDocument]:
        if keys:
            query = Query.term_set_query(self.schema, "key", keys)
            yield from self._records_of(self.searcher.search(query, len(keys), count=False).hits)

    def _records_of(self, hits: Sequence[tuple[Any, DocAddress]]) -> Iterator[StoredDocument]:
        """In stored order, so that each compressed block is opened once."""
        return map(self.record, sorted((address for _, address in hits), key=attrgetter("segment_ord", "doc")))

    def _stored(self, address: DocAddress) -> bytes:
        return bytes(self.searcher.doc(address).get_first("record") or b"")
