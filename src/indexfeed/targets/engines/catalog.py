"""Describes a search server's index to `lowering`."""

import math
import re
from collections.abc import Callable, Sequence

from indexfeed.model.errors import JobError
from indexfeed.targets.engines.ids import EngineIds
from indexfeed.targets.engines.naming import LANGUAGE, NAMED_COPY, STEMMED_COPIES, Names
from indexfeed.targets.engines.passages import stemmed_in, tagged_stems
from indexfeed.targets.engines.server import Field, Kind, Schema
from indexfeed.targets.searching.catalog import Catalog, IndexField
from indexfeed.targets.searching.columns import keys_labelled
from indexfeed.targets.searching.conditions import Between, Condition, Either, Exists, Phrase, Terms
from indexfeed.targets.searching.lowering import LARGEST_INTEGER
from indexfeed.targets.searching.words import FIELD_WEIGHT, TITLE_WEIGHT

_MAX_OTHER_DEFAULT_FIELDS = 50
_INTEGER = re.compile(r"-?[0-9]{1,19}")
_LIMITS = {
    "date": (-62_135_596_800, 253_402_300_799.999),  # the years 1 to 9999
    "integer": (-LARGEST_INTEGER, LARGEST_INTEGER),
}


class EngineCatalog(Catalog):
    max_clauses = 900  # the servers allow 1,024

    def __init__(
        self,
        names: Names,
        schema: Schema,
        ids: EngineIds,
        sources: Sequence[str],
        language: str,
        other_languages: Sequence[str],
    ) -> None:
        self.language = language
        self.has_whole_words = schema.has_whole_words
        self._other_languages = other_languages
        self._stemmed_copies = {
            names.own.title: STEMMED_COPIES["title"],
            names.own.content: STEMMED_COPIES["content"],
            names.own.words: STEMMED_COPIES["fields"],
        }
        self._names = names
        self._schema = schema
        self._ids = ids
        self._sources = sources

    def other_languages(self) -> Sequence[str]:
        return self._other_languages

    def language_field(self) -> str:
        return LANGUAGE

    def phrase(self, field: IndexField, text: str, language: str | None) -> Phrase:
        if language and field.name in self._stemmed_copies:
            return Phrase(self._stemmed_copies[field.name], stemmed_in(language, text), field.weight)
        if language and NAMED_COPY in self._schema.fields:
            return Phrase(NAMED_COPY, tagged_stems(field.name, language, text), field.weight)
        return Phrase(field.name, text, field.weight)

    def exact(self, name: str, verb: str) -> dict[str, Kind]:
        """The fields to sort, facet or filter by, as `verb` says. Raises JobError if there are none."""
        fields, source = self._names.holders(name, self._schema), self._names.own.source
        if not fields and name.lower() == "source" and source:
            fields = {source: self._schema.fields.get(source, Field("keyword"))}
        if exact := {field.exact: field.kind for field in fields.values() if field.exact}:
            return exact
        reason = "the index has no exact (keyword) version of that field" if fields else "no document has that field"
        raise JobError(f'cannot {verb} by "{name}": {reason}')

    def equals(self, name: str, value: str) -> Condition:
        matches: list[Condition] = []
        for field, kind in self.exact(name, "filter").items():
            if kind == "boolean":
                matches += [Terms(field, [value == "true"])] if value in ("true", "false") else []
            elif kind == "integer":
                is_integer = _INTEGER.fullmatch(value) and abs(int(value)) <= LARGEST_INTEGER
                matches += [Terms(field, [int(value)])] if is_integer else []
            elif kind == "number":
                matches += [Between(field, key, key) for key in keys_labelled(kind, value)]
            elif kind == "date":
                moments = [round(key * 1000) for key in keys_labelled(kind, value)[:1]]
                matches += [Between(field, moment, moment, is_date=True) for moment in moments]
            else:
                matches.append(Terms(field, [value]))
        return Either(matches)

    def has_field(self, name: str) -> bool:
        return bool(self._names.holders(name, self._schema))

    def is_search_disabled(self, name: str) -> bool:
        return False  # the job has no such setting for a search server

    def fields(self, name: str) -> list[IndexField]:
        holders = self._names.holders(name, self._schema)
        return [self._field(engine_name) for engine_name, field in holders.items() if field.searchable]

    def default_fields(self, accepts: Callable[[IndexField], bool]) -> list[IndexField]:
        main = [*self.fields("title"), *self.fields("content")]
        catch_all = self._names.own.words
        if catch_all and catch_all in self._schema.fields:
            main.append(self._field(catch_all))
        others = []
        for name, field in self._names.others(self._schema).items():
            if field.kind in ("text", "keyword"):
                is_wanted = not (catch_all and field.in_words)  # the catch-all field already has its words
            else:
                is_wanted = accepts(self._field(name))
            if is_wanted:
                others.append(self._field(name))
        return main + others[:_MAX_OTHER_DEFAULT_FIELDS]

    def source_field(self) -> str | None:
        return None if self.fields("source") else self._names.own.source

    def sources(self) -> Sequence[str]:
        return self._sources

    def key(self, source: str, id: str) -> str:
        return self._ids.of(source, id)

    def exists(self, name: str) -> Condition:
        return Either([Exists(field.name) for field in self.fields(name)])

    def between(self, field: IndexField, low: float, high: float) -> Condition:
        least, most = _LIMITS.get(field.kind, (-math.inf, math.inf))
        if low > min(high, most) or high < least:
            return Either()
        first = None if low <= least else _round_up(field, low)
        last = None if high >= most else _round_down(field, high)
        return Between(field.name, first, last, field.kind == "date")

    def _field(self, name: str) -> IndexField:
        weight = FIELD_WEIGHT
        if name == self._names.own.title:
            weight = TITLE_WEIGHT
        elif name == self._names.own.content:
            weight = 1.0
        return IndexField(name, self._schema.fields[name].kind, weight)


class PassageCatalog(EngineCatalog):
    """The fields of the passages, for words that name no field."""

    def __init__(self, documents: EngineCatalog, name_of: Callable[[str], str]) -> None:
        vars(self).update(vars(documents))
        self._name_of = name_of
        self._stemmed_copies = {name_of(name): name_of(f"own_{name}") for name in ("text", "context")}

    def language_field(self) -> str:
        return self._name_of("language")

    def default_fields(self, accepts: Callable[[IndexField], bool]) -> list[IndexField]:
        return [IndexField(self._name_of("text"), "text"), IndexField(self._name_of("context"), "text", TITLE_WEIGHT)]


def _round_up(field: IndexField, bound: float) -> float:
    """The smallest value of the field that is not below `bound`. Servers store dates as whole milliseconds."""
    if field.kind == "date":
        return round(bound * 1000) + (bound > round(bound, 3))
    return math.ceil(bound) if field.kind == "integer" else bound


def _round_down(field: IndexField, bound: float) -> float:
    """The largest value of the field that is not above `bound`."""
    if field.kind == "date":
        return round(bound * 1000) - (bound < round(bound, 3))
    return math.floor(bound) if field.kind == "integer" else bound
