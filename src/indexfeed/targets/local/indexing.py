"""Turns a document into what tantivy indexes."""

import math
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from indexfeed.model.document import Document, Scalar
from indexfeed.targets.local.analysis import prepare
from indexfeed.targets.local.columns import EXACT_INTEGERS, moment_key, text_key
from indexfeed.targets.local.layout import MAX_FIELDS, OWN_PATHS, SHARED_PATH, Kind, Layout, Place
from indexfeed.targets.local.record import Record, encode_record

Draft = dict[str, Any]


class Indexer:
    """Gives new fields their places in `layout` as it meets them. Not thread-safe."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._fields: dict[str, _Field] = {}
        self._title = _Field(layout, "title")
        self._content = _Field(layout, "content")

    def draft(self, key: str, record: Record, document: Document) -> Draft:
        self._layout.sequence += 1
        draft: Draft = {
            "key": key,
            "job": record.job,
            "source": record.source,
            "allow": list(record.allow),
            "record": encode_record(record),
            "sequence": self._layout.sequence,
            "words": {},
        }
        if record.deny:
            draft["deny"] = list(record.deny)
        if document.title:
            if self._title.searchable:
                draft["title"] = prepare(document.title)
            self._title.add_sort_key(draft, document.title)
        if document.content and self._content.searchable:
            draft["content"] = prepare(document.content)
        for name, value in document.fields.items():
            field = self._fields.get(name) or self._meet(name)
            if isinstance(value, list):
                for part in value:
                    field.add(draft, part)
            else:
                field.add(draft, value)
        return draft

    def _meet(self, name: str) -> "_Field":
        field = _Field(self._layout, name.lower())
        if len(self._fields) < 2 * MAX_FIELDS:
            self._fields[name] = field
        return field


class _Field:
    def __init__(self, layout: Layout, name: str) -> None:
        self._layout = layout
        self.searchable, self._sortable = layout.options.get(name, (True, True))
        self._listed = name in layout.fields or len(layout.fields) < MAX_FIELDS
        self._place = layout.fields.setdefault(name, Place()) if self._listed else Place()
        self._columns = self._place.columns
        self._paths: tuple[str, ...] = ()

    def add(self, draft: Draft, value: Scalar) -> None:
        if isinstance(value, str):
            self._add_text(draft, value)
        elif isinstance(value, date):
            if not self._add_number(draft, "date", moment_key(value)):
                self._add_words(draft, value.isoformat())
        elif isinstance(value, bool):
            self._add_text(draft, "true" if value else "false")
        else:
            try:
                number = float(value)
            except (OverflowError, ValueError):
                number = math.nan
            # A float cannot tell long numbers apart, so those are words as well.
            if not (
                math.isfinite(number) and self._add_number(draft, "number", number) and abs(number) < EXACT_INTEGERS
            ):
                self._add_words(draft, str(value))

    def add_sort_key(self, draft: Draft, text: str) -> None:
        wanted = self._sortable and self._listed
        if wanted and (column := self._columns.get("text") or self._layout.column(self._place, "text")):
            draft.setdefault(column, []).append(text_key(text))

    def _add_text(self, draft: Draft, text: str) -> None:
        if text:
            self._add_words(draft, text)
            self.add_sort_key(draft, text)
            if text[4:8:3] == "--":  # SQLite has no date type, so dates often come as text
                with suppress(ValueError):
                    self._add_number(draft, "date", moment_key(datetime.fromisoformat(text)))

    def _add_number(self, draft: Draft, kind: Kind, number: float) -> bool:
        column = self._columns.get(kind)
        if column is None and self._listed and (self._sortable or self.searchable):
            column = self._layout.column(self._place, kind)
        if column:
            draft.setdefault(column, []).append(number)
        return column is not None

    def _add_words(self, draft: Draft, text: str) -> None:
        if self.searchable:
            # The space stops tantivy from taking date-like text for a date.
            words = " " + prepare(text)
            for path in self._paths or self._take_paths():
                draft["words"].setdefault(path, []).append(words)

    def _take_paths(self) -> tuple[str, ...]:
        if not self._listed:
            self._paths = (SHARED_PATH,)
        else:
            path = self._layout.path(self._place)
            self._paths = (str(path),) if path < OWN_PATHS else (str(path), SHARED_PATH)
        return self._paths
