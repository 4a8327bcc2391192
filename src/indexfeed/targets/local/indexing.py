"""Turns documents into what tantivy indexes, a column at a time."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import chain, repeat
from typing import Any

import tantivy
from msgspec import json

from indexfeed.model.batches import pick
from indexfeed.model.content.passages import vector_key
from indexfeed.model.content.table import Documents, DocumentTable, Rows, split_column
from indexfeed.targets.local.layout import MAX_FIELDS, OWN_PATHS, SHARED_PATH, SPLIT, FieldLocation, Layout, by_spelling
from indexfeed.targets.local.passages import Owner, cut, passage_drafts, rows_that_may_split
from indexfeed.targets.local.record import StoredDocument, encode_record
from indexfeed.targets.local.settings import LocalSettings
from indexfeed.targets.searching.analysis import prepare_all
from indexfeed.targets.searching.columns import EXACT_INTEGERS, Kind, moment_key, text_key
from indexfeed.targets.searching.languages import languages_of

Draft = tantivy.Document

_DRAFTS_AT_ONCE = 50  # the allocator is quickest with blocks that it has only just got back
_PRINCIPALS_REMEMBERED = 50_000


class _Columns:
    """The values for a batch of drafts, by tantivy's field."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._full: list[tuple[Callable[..., None], str, Sequence[Any]]] = []
        """Those with one value for each row."""
        self._lists: list[tuple[Callable[..., None], str, Sequence[Sequence[Any]]]] = []
        """Those with any number of values for each row."""
        self._words: list[dict[str, list[str]]] = [{} for _ in range(count)]

    def add(self, method: Callable[..., None], field: str, rows: Rows, values: Sequence[Any]) -> None:
        """`method` is the draft's for such values. A row may be named several times."""
        if not rows:
            return
        if rows == range(self._count):
            self._full.append((method, field, values))
            return
        lists: list[list[Any]] = [[] for _ in range(self._count)]
        for row, value in dict.fromkeys(zip(rows, values, strict=True)):  # a facet would count a repeat twice
            lists[row].append(value)
        self.add_lists(method, field, lists)

    def add_lists(self, method: Callable[..., None], field: str, lists: Sequence[Sequence[Any]]) -> None:
        if any(lists):
            self._lists.append((method, field, lists))

    def add_words(self, path: str, rows: Rows, texts: Sequence[str]) -> None:
        words = self._words
        for row, text in zip(rows, texts, strict=True):
            words[row].setdefault(path, []).append(f" {text}")  # the space stops tantivy from taking it for a date

    def drafts(self) -> Iterator[list[Draft]]:
        """In the order of the rows, a few at a time."""
        rows = _rows_with_values(self._words)
        self.add(Draft.add_json, "words", rows, list(map(bytes.decode, map(json.encode, pick(self._words, rows)))))
        for start in range(0, self._count, _DRAFTS_AT_ONCE):
            part = slice(start, min(start + _DRAFTS_AT_ONCE, self._count))
            drafts = [Draft() for _ in range(part.start, part.stop)]
            for method, field, values in self._full:
                call_each(map(method, drafts, repeat(field), values[part]))
            for method, field, lists in self._lists:
                for draft, values in zip(drafts, lists[part], strict=True):
                    for value in values:
                        method(draft, field, value)
            yield drafts


class Indexer:
    """Gives new fields their locations in `layout` as it meets them. Not thread-safe."""

    def __init__(self, layout: Layout, settings: LocalSettings) -> None:
        self._layout = layout
        self._settings = settings
        self._fields: dict[str, _Field] = {}
        self._title = _Field(layout, "title")
        self._content = _Field(layout, "content")
        self._noted: dict[str, set[str]] = {"allow": set(), "deny": set()}

    def drafts(
        self, keys: Sequence[str], records: Sequence[StoredDocument], documents: Documents
    ) -> Iterator[Iterable[Draft]]:
        """One for each of the parallel lists' rows, each before those of its passages."""
        first = self._layout.sequence + 1
        self._layout.sequence += len(keys)
        sequences = range(first, first + len(keys))
        is_keyed = self._layout.has_vector_keys
        wanted = range(len(keys)) if is_keyed else rows_that_may_split(records, documents)
        parts = zip(wanted, documents.take(wanted).as_documents(), strict=True)
        cuts = {row: cut(document, self._settings) for row, document in parts}
        for rows, table in documents.as_tables():
            columns, languages = _Columns(len(rows)), languages_of(table, self._layout.language)
            self._add_own_fields(columns, pick(keys, rows), pick(records, rows), pick(sequences, rows))
            self._add_table(columns, table)
            foreign = _rows_with_values(languages)
            columns.add(Draft.add_text, "language", foreign, pick(languages, foreign))
            cut_here = {at: cuts[row] for at, row in enumerate(rows) if row in cuts} if cuts else {}
            split = [at for at, whole in cut_here.items() if whole.is_split]
            columns.add(Draft.add_text, "kind", split, [SPLIT] * len(split))
            if is_keyed:
                own = {at: vector_key(one.texts_to_embed()[0]) for at, one in cut_here.items() if not one.is_split}
                columns.add(Draft.add_unsigned, "vector", list(own), list(own.values()))
            yield from columns.drafts()
            for at in split:
                row, self._layout.has_passages = rows[at], True
                owner = Owner(keys[row], sequences[row], records[row], languages[at])
                yield passage_drafts(owner, cut_here[at], is_keyed)

    def _add_own_fields(
        self, columns: _Columns, keys: Sequence[str], records: Sequence[StoredDocument], sequences: Sequence[int]
    ) -> None:
        every_row = range(len(keys))
        columns.add(Draft.add_text, "key", every_row, keys)
        columns.add(Draft.add_text, "job", every_row, [record.job for record in records])
        columns.add(Draft.add_text, "source", every_row, [record.source for record in records])
        columns.add(Draft.add_bytes, "record", every_row, list(map(encode_record, records)))
        columns.add(Draft.add_unsigned, "sequence", every_row, sequences)
        self._add_principals(columns, "allow", [record.allow for record in records])
        self._add_principals(columns, "deny", [record.deny for record in records])

    def _add_principals(self, columns: _Columns, side: str, lists: Sequence[Sequence[str]]) -> None:
        columns.add_lists(Draft.add_text, side, lists)
        noted = self._noted[side]
        if new := set(chain.from_iterable(lists)) - noted:
            self._layout.spellings.get(side, set()).update(name for name, some in by_spelling(new).items() if some)
            if len(noted) > _PRINCIPALS_REMEMBERED:
                noted.clear()
            noted.update(new)

    def _add_table(self, columns: _Columns, table: DocumentTable) -> None:
        rows = _rows_with_values(table.titles)
        titles: Sequence[Any] = pick(table.titles, rows)
        if self._title.searchable:
            columns.add(Draft.add_text, "title", rows, prepare_all(titles))
        self._title.add_sort_keys(columns, rows, titles)
        if self._content.searchable:
            rows = _rows_with_values(table.contents)
            contents: Sequence[Any] = pick(table.contents, rows)
            columns.add(Draft.add_text, "content", rows, prepare_all(contents))
        for name, column in table.fields.items():
            for kind, (rows, values) in split_column(column, type).items():
                _ADD[kind](self._field(name), columns, rows, values)

    def _field(self, name: str) -> "_Field":
        field = self._fields.get(name) or _Field(self._layout, name.lower())
        if len(self._fields) < 2 * MAX_FIELDS:
            self._fields[name] = field
        return field


class _Field:
    """One of the users' fields. Each `add_` method takes values of one type, and the row of each."""

    def __init__(self, layout: Layout, name: str) -> None:
        self._layout = layout
        self.searchable, sortable = layout.options.get(name, (True, True))
        self._is_listed = name in layout.fields or len(layout.fields) < MAX_FIELDS
        self._sortable = sortable and self._is_listed
        self._location = layout.fields.setdefault(name, FieldLocation()) if self._is_listed else FieldLocation()

    def add_texts(self, columns: _Columns, rows: Rows, texts: Sequence[str]) -> None:
        filled = _rows_with_values(texts)
        rows, texts = pick(rows, filled), pick(texts, filled)
        self._add_words(columns, rows, texts)
        self.add_sort_keys(columns, rows, texts)
        # SQLite has no date type, so dates often come as text.
        moments = {at: _as_moment(text) for at, text in enumerate(texts) if text[4:8:3] == "--"}
        keys = {at: moment_key(moment) for at, moment in moments.items() if moment}
        if keys and (column := self._column("date")):
            columns.add(Draft.add_float, column, pick(rows, list(keys)), list(keys.values()))

    def add_flags(self, columns: _Columns, rows: Rows, flags: Sequence[bool]) -> None:
        self.add_texts(columns, rows, ["true" if flag else "false" for flag in flags])

    def add_numbers(self, columns: _Columns, rows: Rows, values: Sequence[float | Decimal]) -> None:
        column = self._column("number")
        if column is None:
            self._add_words(columns, rows, list(map(str, values)))
            return
        numbers = list(map(_as_float, values))
        if inexact := [at for at, number in enumerate(numbers) if not -EXACT_INTEGERS < number < EXACT_INTEGERS]:
            # A float cannot tell long numbers apart, so they are indexed as words too.
            self._add_words(columns, pick(rows, inexact), [str(values[at]) for at in inexact])
            finite = [at for at, number in enumerate(numbers) if math.isfinite(number)]
            rows, numbers = pick(rows, finite), [numbers[at] for at in finite]
        columns.add(Draft.add_float, column, rows, numbers)

    def add_moments(self, columns: _Columns, rows: Rows, moments: Sequence[date]) -> None:
        if column := self._column("date"):
            columns.add(Draft.add_float, column, rows, list(map(moment_key, moments)))
        else:
            self._add_words(columns, rows, [moment.isoformat() for moment in moments])

    def add_lists(self, columns: _Columns, rows: Rows, lists: Sequence[list[Any]]) -> None:
        owners = [row for row, values in zip(rows, lists, strict=True) for _ in values]
        for add, (places, values) in split_column(list(chain.from_iterable(lists)), _adder_of).items():
            add(self, columns, pick(owners, places), values)

    def add_sort_keys(self, columns: _Columns, rows: Rows, texts: Sequence[str]) -> None:
        if texts and self._sortable and (column := self._column("text")):
            columns.add(Draft.add_text, column, rows, list(map(text_key, texts)))

    def _column(self, kind: Kind) -> str | None:
        is_wanted = self._sortable or (self._is_listed and self.searchable)  # ranges need a column too
        return self._layout.column(self._location, kind) if is_wanted else self._location.columns.get(kind)

    def _add_words(self, columns: _Columns, rows: Rows, texts: Sequence[str]) -> None:
        if texts and self.searchable:
            prepared = prepare_all(texts)
            for path in self._paths():
                columns.add_words(path, rows, prepared)
            columns.add(Draft.add_text, "vocabulary", rows, prepared)

    def _paths(self) -> tuple[str, ...]:
        if not self._is_listed:
            return (SHARED_PATH,)
        path = self._layout.path(self._location)
        return (str(path),) if path < OWN_PATHS else (str(path), SHARED_PATH)


_Add = Callable[[_Field, _Columns, Rows, Any], None]
_ADD: dict[type, _Add] = {
    str: _Field.add_texts,
    bool: _Field.add_flags,
    int: _Field.add_numbers,
    float: _Field.add_numbers,
    Decimal: _Field.add_numbers,
    date: _Field.add_moments,
    datetime: _Field.add_moments,
    list: _Field.add_lists,
}


def call_each(calls: Iterable[object]) -> None:
    """Runs a `map` to its end. Unlike a `for` loop, it runs no Python code for each call."""
    deque(calls, maxlen=0)


def _adder_of(value: object) -> _Add:
    return _ADD[type(value)]


def _rows_with_values(column: Sequence[object]) -> Rows:
    return range(len(column)) if all(column) else [row for row, value in enumerate(column) if value]


def _as_float(value: float | Decimal) -> float:
    try:
        return float(value) + 0.0  # which makes -0.0 into 0.0
    except (OverflowError, ValueError):
        return math.nan


def _as_moment(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None
