"""The parts of a Solr index's schema and configuration that indexfeed depends on."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from indexfeed.targets.engines.naming import BuiltinFields, Names
from indexfeed.targets.engines.server import Field, Kind, Schema, vector_field
from indexfeed.targets.solr.recipes import EXACT, OVERFLOW, PASSAGE_PREFIX, SORTED, TEXT_TYPE
from indexfeed.targets.solr.settings import SolrSettings

_MOST_FIELDS = 950  # `_default` refuses all writes to an index with more than 1,000
_VECTORS = PASSAGE_PREFIX + vector_field("")
_KINDS: dict[str, Kind] = {
    "StrField": "keyword",
    "BoolField": "boolean",
    **dict.fromkeys(("TextField", "SortableTextField"), "text"),
    **dict.fromkeys(("IntPointField", "LongPointField", "TrieIntField", "TrieLongField"), "integer"),
    **dict.fromkeys(("FloatPointField", "DoublePointField", "TrieFloatField", "TrieDoubleField"), "number"),
    **dict.fromkeys(("DatePointField", "TrieDateField"), "date"),
}


@dataclass
class SolrSchema:
    settings: SolrSettings
    key: str
    specs: dict[str, dict[str, Any]]
    """Each field's properties with their defaults, and those of the dynamic fields that `target.fields` names."""
    classes: dict[str, str]
    """By the name of a field type."""
    copies: list[tuple[str, str]]
    config: dict[str, Any]
    """Its solrconfig.xml, as the Config API gives it."""
    language: str | None
    has_whole_words: bool

    @cached_property
    def is_mutable(self) -> bool:
        factory = self.config.get("schemaFactory")
        return not factory or ("Managed" in factory.get("class", "") and str(factory.get("mutable")).lower() != "false")

    @cached_property
    def own(self) -> BuiltinFields:
        return Names(self.settings, ()).own

    @cached_property
    def overflow(self) -> str | None:
        return name if self.own.words and (name := self.own.words + OVERFLOW) in self.specs else None

    @cached_property
    def labels(self) -> set[str]:
        return {name for name in self.specs if name + SORTED in self.specs and name + EXACT in self.specs}

    @property
    def has_passages(self) -> bool:
        return f"{PASSAGE_PREFIX}text" in self.specs

    def shows(self, name: str) -> bool:
        """False for Solr's internal fields, and for helper fields such as the exact copy of a label."""
        return not name.startswith(("_", PASSAGE_PREFIX)) and name not in self._serving

    def class_of(self, name: str) -> str:
        return self.classes.get(self.specs.get(name, {}).get("type", ""), "").rpartition(".")[2]

    def schema(self) -> Schema:
        # An index that we created has our field types. For such an index, `"*" = false` only limits what is sent.
        is_strict = not self.is_mutable or ("*" in self.settings.fields and TEXT_TYPE not in self.classes)
        return Schema(
            {name: self._field(name) for name in filter(self.shows, self.specs)},
            free_fields=0 if is_strict else (_MOST_FIELDS - len(self.specs)) // 3,  # a label has three forms
            is_strict=is_strict,
            is_faithful=not self.settings.pipeline,
            unfit=next(self._faults(), None),
            language=self.language,
            has_whole_words=self.has_whole_words,
            can_nest=self.class_of("_nest_path_") == "NestPathField" and "_root_" in self.specs,
            has_passages=self.has_passages,
            models=frozenset(name.removeprefix(_VECTORS) for name in self.specs if name.startswith(_VECTORS)),
        )

    def sorted_by(self, exact: str) -> str:
        return name + SORTED if (name := exact.removesuffix(EXACT)) in self.labels else exact

    def keeps(self, name: str, sent: list[Any], held: list[Any]) -> bool:
        """Whether `sent` would read back as `held`.

        Solr converts a value to its field's type, and the update chain of `_default` drops empty text.
        """
        spec = self.specs.get(name, {})
        if name == self.key or not _is_kept(spec):
            return True
        if not (sent := [value for value in sent if value != ""]) and "default" in spec:
            return True
        ours, theirs = ([self._typed(name, value) for value in some if value != ""] for some in (sent, held))
        if not spec.get("stored"):  # doc values keep neither order nor repeats
            ours, theirs = (sorted(set(some), key=lambda one: (type(one).__name__, one)) for some in (ours, theirs))
        tolerance = 1e-6 if "Float" in self.class_of(name) else 0
        return len(ours) == len(theirs) and all(
            math.isclose(one, other, rel_tol=tolerance) if type(one) is type(other) is float else one == other
            for one, other in zip(ours, theirs, strict=True)
        )

    def _typed(self, name: str, value: Any) -> Any:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        with suppress(ValueError, OverflowError):
            match _KINDS.get(self.class_of(name)):
                case "integer":
                    return int(value)
                case "number":
                    return float(value)
                case "date":
                    return math.floor(datetime.fromisoformat(text).timestamp() * 1000 + 0.0005)
                case "boolean":
                    return text[:1] in ("1", "t", "T")
                case _ if type(value) is float or "E" in text:  # Java spells 1e+20 as 1.0E20
                    return repr(float(value))
        return text

    @cached_property
    def _serving(self) -> set[str | None]:
        return {self.overflow, *(name + ending for name in self.labels for ending in (EXACT, SORTED))}

    @cached_property
    def _targets(self) -> set[str]:
        """The fields that something is copied into."""
        patterns = {dest for _, dest in self.copies if "*" in dest}
        plain = {dest for _, dest in self.copies}
        return {name for name in self.specs if name in plain or self.specs[name].get("dynamicBase") in patterns}

    @cached_property
    def _written(self) -> list[str]:
        """The fields that a document of ours may have values in."""
        named = {*self.own, *self.settings.fields.values()}
        is_open = "*" not in self.settings.fields or self.settings.pipeline
        return [
            name for name in filter(self.shows, self.specs) if (is_open or name in named) and name not in self._targets
        ]

    def _copied_to(self, name: str) -> list[str]:
        return [dest for source, dest in self.copies if source == name or ("*" in source and fnmatchcase(name, source))]

    def _field(self, name: str) -> Field:
        spec, kind = self.specs[name], _KINDS.get(self.class_of(name), "other")
        if name == self.key or (name in self._targets and name != self.own.words):
            return Field("other", searchable=False)  # no document value may be written there
        searchable = bool(spec.get("indexed") or (spec.get("docValues") and kind in ("integer", "number", "date")))
        copies = self._copied_to(name)
        forms = [name, *(one for one in copies if self.class_of(one) == "StrField" and self._is_only_copy(one))]
        exact = next((one for one in forms if self._is_exact(one)), None)
        kind = "text" if kind == "keyword" and not searchable else kind
        return Field(kind, exact, searchable, self.own.words in copies)

    def _is_only_copy(self, name: str) -> bool:
        return name.endswith(EXACT) or [dest for _, dest in self.copies].count(name) == 1

    def _is_exact(self, name: str) -> bool:
        spec, kind = self.specs[name], self.class_of(name)
        has_column = spec.get("docValues") or (spec.get("uninvertible") and spec.get("indexed"))
        return bool(has_column) and kind in _KINDS and kind != "TextField"

    def _faults(self) -> Iterator[str]:
        own, loss = self.own, "so a change of permissions, which is an atomic update, would"
        if "updateHandlerupdateLog" not in self.config:
            yield f"its solrconfig.xml has no updateLog, {loss} be refused"
        for name in self._written:
            spec = self.specs[name]
            feeds = spec.get("indexed") or spec.get("docValues") or self._copied_to(name)
            if feeds and not _is_kept(spec) and name != own.words:
                yield f'its field "{name}" is neither stored nor has docValues that are used as stored, {loss} empty it'
        for name in sorted(self._targets):
            if self.specs[name].get("stored"):
                yield f'its field "{name}" is stored and the target of a copyField, {loss} not keep it as it is'
            elif name != own.words and (name in own or name in self.settings.fields.values()):
                yield f'its field "{name}" is the target of a copyField, {loss} lose what is sent to it'
        for name in filter(None, (own.allow, own.deny)):
            found = self.specs.get(name)
            if found and (not found.get("multiValued") or "default" in found or found.get("required")):
                needs = "it must be multiValued, have no default, and not be required"
                yield f'its field "{name}" cannot hold permissions: {needs}'
        if self.key in self.settings.fields.values() and (own.id, self.settings.id) != (self.key, "{id}"):
            yield f'"{self.key}" is its uniqueKey, which target.id fills; take it out of target.fields'


def _is_kept(spec: dict[str, Any]) -> bool:
    """Whether Solr can read the field's values back. Both we and an atomic update need that."""
    return bool(spec.get("stored") or (spec.get("docValues") and spec.get("useDocValuesAsStored")))
