"""Describes the local index to `lowering`."""

import math
from collections.abc import Callable, Iterator, Sequence

from indexfeed.model.errors import JobError
from indexfeed.targets.local.layout import OWN_PATHS, SHARED_PATH, Layout
from indexfeed.targets.local.record import key_prefix
from indexfeed.targets.local.settings import LocalSettings
from indexfeed.targets.searching.catalog import Catalog, IndexField
from indexfeed.targets.searching.columns import EXACT_INTEGERS, Kind, keys_labelled, text_key
from indexfeed.targets.searching.conditions import Between, Condition, Either, Exists, Phrase, Prefix, Terms
from indexfeed.targets.searching.words import BY_NAME_ONLY, FIELD_WEIGHT, TITLE_WEIGHT


class LocalCatalog(Catalog):
    max_clauses = 4000

    def __init__(self, layout: Layout, settings: LocalSettings, job: str, other_languages: Sequence[str]) -> None:
        self.language = layout.language
        self.has_whole_words = layout.format > 1
        self._other_languages = other_languages
        self._layout = layout
        self._settings = settings
        self._job = job
        self._searchable = {name: place for name, place in layout.fields.items() if settings.field(name).searchable}

    def other_languages(self) -> Sequence[str]:
        return self._other_languages

    def language_field(self) -> str:
        return "language"

    def phrase(self, field: IndexField, text: str, language: str | None) -> Phrase:
        return Phrase(field.name, text, field.weight, language)

    def columns(self, name: str, verb: str) -> dict[Kind, str]:
        """Those to sort, facet or filter by, as `verb` says. Raises JobError if there are none."""
        place, settings = self._layout.fields.get(name.lower()), self._settings.field(name)
        if place is None and name.lower() == "source":
            return {"text": "source"}
        if place is None:
            reason = "no document has that field"
        elif not settings.sortable:
            reason = "the job sets sortable = false for it"
        elif verb != "sort" and settings.returnable is False:
            reason = "the job sets returnable = false for it"
        elif not place.columns:
            reason = (
                "the index has no column for it. "
                "If the index has run out of columns, set sortable = false for other fields"
            )
        elif verb != "sort" and "text" in place.columns:  # text that parses as a date is in both columns
            return {kind: column for kind, column in place.columns.items() if kind != "date"}
        else:
            return place.columns
        raise JobError(f'cannot {verb} by "{name}": {reason}')

    def equals(self, name: str, value: str) -> Condition:
        matches: list[Condition] = []
        for kind, column in self.columns(name, "filter").items():
            if kind != "text":
                matches += [Between(column, key, key) for key in keys_labelled(kind, value)]
            elif column == "source":
                matches.append(Terms(column, [value]))
            elif self._layout.format > 1:
                matches.append(Terms(column, [text_key(value)]))
            else:  # its columns have no terms
                matches += [Phrase(field.name, value) for field in self.fields(name) if field.kind == "text"]
        return Either(matches)

    def has_field(self, name: str) -> bool:
        return name.lower() in self._layout.fields

    def is_search_disabled(self, name: str) -> bool:
        return self.has_field(name) and name.lower() not in self._searchable

    def fields(self, name: str) -> list[IndexField]:
        name = name.lower()
        if name not in self._searchable:
            return []
        return [*self._text_fields(name), *self._value_fields(name)]

    def default_fields(self, accepts: Callable[[IndexField], bool]) -> list[IndexField]:
        names = sorted(self._searchable.keys() - set(BY_NAME_ONLY))
        texts = [field for name in names for field in self._text_fields(name, skip_copied=True)]
        copies = IndexField(f"words.{SHARED_PATH}", "text", FIELD_WEIGHT)
        values = [field for name in names for field in self._value_fields(name) if accepts(field)]
        return [*texts, copies, *values]

    def source_field(self) -> str | None:
        return None if self.has_field("source") else "source"

    def sources(self) -> Sequence[str]:
        return list(self._layout.markers.get(self._job, {}))

    def key(self, source: str, id: str) -> str:
        return key_prefix(self._job, source) + id

    def exists(self, name: str) -> Condition:
        name = name.lower()
        if name not in self._searchable:
            return Either()
        columns = self._searchable[name].columns
        matches: list[Condition] = [Exists(column) for column in columns.values()]
        if "text" not in columns:  # without a column, look for any word at all
            matches += [Prefix(field.name, "", "") for field in self._text_fields(name)]
        return Either(matches)

    def between(self, field: IndexField, low: float, high: float) -> Condition:
        if low > high:
            return Either()
        return Between(field.name, low, high)

    def _text_fields(self, name: str, skip_copied: bool = False) -> Iterator[IndexField]:
        """With `skip_copied`, leaves out a path whose words are also under `SHARED_PATH`."""
        if name == "title":
            yield IndexField(name, "text", TITLE_WEIGHT)
        elif name == "content":
            yield IndexField(name, "text")
        path = self._searchable[name].path
        if path is not None and (path < OWN_PATHS or not skip_copied):
            yield IndexField(f"words.{path}", "text", FIELD_WEIGHT)

    def _value_fields(self, name: str) -> Iterator[IndexField]:
        for kind, column in self._searchable[name].columns.items():
            if kind != "text":
                yield IndexField(column, kind, exact_below=EXACT_INTEGERS if kind == "number" else math.inf)
