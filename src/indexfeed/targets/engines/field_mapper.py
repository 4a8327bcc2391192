"""Adds fields to the index as documents need them."""

import threading
from collections.abc import Collection
from dataclasses import replace

from indexfeed.model.contracts.context import Context
from indexfeed.model.errors import TargetError
from indexfeed.targets.engines.naming import ADDED_RECIPES, LATER_RECIPES, STANDARD_KINDS, FieldMapping, Names
from indexfeed.targets.engines.passages import PASSAGE_RECIPES
from indexfeed.targets.engines.server import Field, Kind, Recipe, Schema, Server

_REMEMBERED = 50_000
_ATTEMPTS = 5
_ROOM_FOR_PASSAGES = 8


class FieldMapper:
    """Thread-safe."""

    def __init__(self, server: Server, names: Names, context: Context) -> None:
        self._server, self._names, self._context = server, names, context
        self._lock = threading.RLock()
        self._schema: Schema | None = None
        self._places: dict[tuple[str, Kind], FieldMapping] = {}

    def schema(self) -> Schema | None:
        """None if there is no index. Raises if the index could not store permissions safely."""
        with self._lock:
            if self._schema is None and (schema := self._server.schema()):
                self._check(schema)
                self._schema = schema
            return self._schema

    def prepare(self) -> None:
        """Create the index and the built-in fields, if they are missing."""
        with self._lock:
            self._schema, self._places = None, {}
            if is_new := self.schema() is None:
                self._server.create()
            schema = self._present()
            if schema.language and not schema.has_whole_words:
                self._server.keep_whole_words()
                self._schema = None
            recipes = {name: how for _, name, how in self._names.own_recipes()}
            if self._names.wants_passages and schema.can_nest and not schema.is_strict:
                if not schema.has_passages and schema.free_fields >= _ROOM_FOR_PASSAGES:
                    self._server.add_passage_fields(PASSAGE_RECIPES)
                    self._schema = None
                if self._present().has_passages:
                    recipes |= ADDED_RECIPES | LATER_RECIPES
            self._add({name: how for name, how in recipes.items() if name not in schema.fields})
            if is_new and not schema.is_strict:
                self.places(STANDARD_KINDS.items(), make=True)

    def add_vector_field(self, model: str, dimensions: int) -> None:
        with self._lock:
            if model not in self._present().models:
                self._server.add_vector_field(model, dimensions)
                self._schema = None

    def places(self, wanted: Collection[tuple[str, Kind]], make: bool) -> dict[tuple[str, Kind], FieldMapping]:
        """The engine's field for each name and kind.

        Without `make`, a missing field is not created, and keeps its recipe.
        """
        with self._lock:
            found = {one: self._places[one] for one in wanted if one in self._places}
            for _ in range(_ATTEMPTS):  # another process may create the same name first, with another type
                new, recipes = self._plan([one for one in wanted if one not in found])
                if not (recipes and make):
                    if len(self._places) < _REMEMBERED:
                        self._places |= {one: place for one, place in new.items() if not recipes}
                    return found | new
                self._add(recipes)
        raise TargetError(f'cannot add the field "{next(iter(recipes))}" to the index')

    def _plan(self, wanted: list[tuple[str, Kind]]) -> tuple[dict[tuple[str, Kind], FieldMapping], dict[str, Recipe]]:
        if not wanted:
            return {}, {}
        schema = replace(present := self._present(), fields=dict(present.fields))
        places, recipes = {}, {}
        # Fractions before integers, so that a column with both gets one field.
        for name, kind in sorted(wanted, key=lambda one: one[1] != "number"):
            place = places[name, kind] = self._names.place(name, kind, schema)
            if place.name and place.recipe:
                recipes[place.name], schema.fields[place.name] = place.recipe, Field(kind)
                schema.free_fields -= 1
        return places, recipes

    def _add(self, recipes: dict[str, Recipe]) -> None:
        if recipes:
            self._server.add_fields(recipes, self._names.own.words)
            self._schema = None
            self._present()

    def _present(self) -> Schema:
        if (schema := self.schema()) is None:
            raise TargetError("the index was deleted during this run; the next sync fills it again")
        return schema

    def _check(self, schema: Schema) -> None:
        if schema.unfit:
            raise self._context.error("index", schema.unfit)
        own = list(self._names.own_recipes())
        if schema.is_strict and (lacking := [key for key, name, _ in own if name not in schema.fields]):
            raise self._context.error(
                "fields",
                f"the index's mapping is strict, and has no field for {', '.join(lacking)}; "
                "map each to an existing field, set each to false, or add them to the mapping",
            )
        for key, name, recipe in own:
            if recipe == "keyword" and (field := schema.fields.get(name)) and not _is_exact(field):
                raise self._context.error(
                    f"fields.{key}",
                    f'the index\'s field "{name}" does not match exactly the values that it is given; '
                    "name a plain keyword or string field with no normalizer, nothing copied into it, and no length "
                    "limit (ignore_above, on the field or as index.mapping.ignore_above), or use a new index",
                )


def _is_exact(field: Field) -> bool:
    return (field.kind, field.searchable) == ("keyword", True)
