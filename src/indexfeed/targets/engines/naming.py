"""Maps a document's fields to the engine's fields. The mapping follows from the index's schema and the settings."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from indexfeed.model.content.standard_fields import STANDARD_FIELDS, as_moment
from indexfeed.model.digest import digest
from indexfeed.targets.engines.server import PASSAGES, Field, Kind, Recipe, Schema
from indexfeed.targets.engines.settings import OWN_NAMES, EngineSettings
from indexfeed.targets.searching.words import BY_NAME_ONLY


class BuiltinFields(NamedTuple):
    """The engine's names for the fields that every document has, in the order of OWN_NAMES. None if one is left out."""

    title: str | None
    content: str | None
    job: str | None
    source: str | None
    id: str | None
    allow: str | None
    deny: str | None
    hash: str | None
    record: str | None
    words: str | None


_OWN_RECIPES: tuple[Recipe, ...] = (
    "label", "prose", "keyword", "keyword", "stored", "keyword", "keyword", "stored", "stored", "words",
)  # fmt: skip

SPLIT, LANGUAGE, MODEL = "indexfeed_split", "indexfeed_language", "indexfeed_model"
"""Whether a document has passages beside itself, the language of its stemmed copies, and the model of its vectors."""
STEMMED_COPIES = {part: f"indexfeed_own_{part}" for part in ("title", "content", "fields")}
"""They hold a document's words as its own language has them, if the engine's analysis would miss those."""
ADDED_RECIPES: dict[str, Recipe] = {
    **dict.fromkeys((SPLIT, LANGUAGE, MODEL), "keyword"),
    **dict.fromkeys(STEMMED_COPIES.values(), "prose"),
}
"""The fields that come with passages. An index can do without them."""
NAMED_COPY = "indexfeed_own_named"
"""A stemmed copy for queries that name a field. Each word carries its field's tag, so one copy serves all fields."""
LATER_RECIPES: dict[str, Recipe] = {NAMED_COPY: "prose"}
"""They come with passages too, but an older index holds passages without them."""
ADDED_NAMES = (*ADDED_RECIPES, *LATER_RECIPES, PASSAGES)

STANDARD_KINDS: dict[str, Kind] = {
    name: "date" if check is as_moment else "text" for name, check in STANDARD_FIELDS.items() if name not in OWN_NAMES
}
VALUE_KINDS: tuple[Kind, ...] = ("integer", "number", "date", "text", "boolean")
_TAKES = {"text": ("text", "keyword"), "integer": ("integer", "number")}
_PLAIN = re.compile(r"[a-z][a-z0-9]*(?:_[a-z0-9]+)*")
_LONGEST = 100


class FieldMapping(NamedTuple):
    name: str | None
    """The engine's field. None if the value is left out or refused."""
    recipe: Recipe | None = None
    """How to create the field, if it does not exist yet."""
    as_words: bool = False
    """The index has reached its field limit, so the value is only added to the catch-all field of words."""
    refusal: str | None = None


class Names:
    def __init__(self, settings: EngineSettings, reserved: Iterable[str]) -> None:
        self._given = settings.fields
        self.own = BuiltinFields(*(self._given.get(name, name) or None for name in OWN_NAMES))
        taken = (*self.own, *self._given.values(), *reserved, *OWN_NAMES, *ADDED_NAMES)
        self._taken = {name.lower() for name in taken if name}
        own = self.own
        self.wants_passages = settings.passages and "*" not in self._given and all([own.content, own.job, own.record])

    def holds_passages(self, schema: Schema | None) -> bool:
        return bool(
            self.wants_passages and schema and schema.has_passages and ADDED_RECIPES.keys() <= schema.fields.keys()
        )

    def own_recipes(self) -> Iterator[tuple[str, str, Recipe]]:
        """For each built-in field that is not left out: its key in the settings, the engine's name and its recipe."""
        return ((key, name, how) for key, name, how in zip(OWN_NAMES, self.own, _OWN_RECIPES, strict=True) if name)

    def is_left_out(self, name: str) -> bool:
        given = None if name.lower() in OWN_NAMES else self._given.get(name.lower())
        return given is False or (given is None and "*" in self._given)

    def place(self, name: str, kind: Kind, schema: Schema) -> FieldMapping:
        """A name keeps the type that it first had. Values of another type go to `NAME__TYPE`."""
        if self.is_left_out(name):
            return FieldMapping(None)
        base, fields = self._base(name, schema), schema.fields
        takes = _TAKES.get(kind, (kind,))
        for candidate in (base, *(f"{base}__{other}" for other in takes)):
            if candidate in fields and fields[candidate].kind in takes:
                return FieldMapping(candidate)
        if base in fields and (schema.is_strict or base in self._given.values()):
            return FieldMapping(base)  # the index's owner chose the type, so the engine converts or rejects the value
        if schema.is_strict:
            remedy = "in target.fields, map it to a field of the index, or set it to false"
            return FieldMapping(
                None, refusal=f'the index\'s mapping is strict, and has no field for "{name}"; {remedy}'
            )
        if schema.free_fields <= 0:
            return FieldMapping(self.own.words, as_words=True)
        recipe: Recipe = "label" if kind == "text" and name.lower() in BY_NAME_ONLY else kind  # type: ignore[assignment]
        is_object = any(other.startswith(f"{base}.") for other in fields)
        return FieldMapping(f"{base}__{kind}" if base in fields or is_object else base, recipe)

    def holders(self, name: str, schema: Schema) -> dict[str, Field]:
        """The engine's fields that hold values of the document's field `name`."""
        if name.lower() in ("title", "content"):
            names = [getattr(self.own, name.lower())]
        else:
            base = None if self.is_left_out(name) else self._base(name, schema)
            names = [base, *(f"{base}__{kind}" for kind in VALUE_KINDS)] if base else []
        return {one: schema.fields[one] for one in names if one in schema.fields}

    def others(self, schema: Schema) -> dict[str, Field]:
        """The engine's fields, besides title and content, that are searched when a query names no field."""
        apart = {*self.own, *ADDED_NAMES, *(one for name in BY_NAME_ONLY for one in self.holders(name, schema))}
        named = set(self._given.values()) if "*" in self._given else schema.fields
        return {
            name: field
            for name, field in schema.fields.items()
            if field.searchable and name in named and name not in apart and name not in OWN_NAMES
        }

    def _base(self, name: str, schema: Schema) -> str:
        lower = name.lower()
        if lower not in OWN_NAMES and (given := self._given.get(lower)):
            return given
        is_taken = lower in self._taken or lower.startswith("indexfeed_passage")
        if not is_taken and "__" not in lower:
            if name in schema.fields:
                return name
            if spelt := next((other for other in schema.fields if other.lower() == lower), None):
                return spelt
        if _PLAIN.fullmatch(lower) and len(lower) <= _LONGEST:
            return f"{lower}__field" if is_taken else lower
        slug = "_".join(re.findall(r"[a-z0-9]+", lower))[:40].strip("_")
        return f"{slug if slug[:1].isalpha() else 'f' + slug}__{digest(ascii(lower))[:8]}"
