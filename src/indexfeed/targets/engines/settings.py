"""The settings of a target on a search server."""

from collections import Counter
from itertools import combinations
from string import Formatter
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema, field_validator

from indexfeed.clients.http.service import HttpSettings
from indexfeed.model.settings.base import Size, size
from indexfeed.targets.searching.words import Language

DEFAULT_ID = "{job}/{source}/{id}"
OWN_NAMES = (
    "title",
    "content",
    *(f"indexfeed_{role}" for role in ("job", "source", "id", "allow", "deny", "hash", "record", "words")),
)


def _template(template: str) -> str:
    try:
        pieces = [(name, spec or conversion) for _, name, spec, conversion in Formatter().parse(template)]
    except ValueError:
        pieces = []
    names = [name for name, _ in pieces if name is not None]
    if names.count("id") != 1 or not set(names) <= {"job", "source", "id"} or any(more for _, more in pieces):
        raise ValueError("must hold {id} once, and may hold {job} and {source}")
    return template


def _templates(value: object) -> str | dict[str, str]:
    if isinstance(value, str):
        return _template(value)
    if isinstance(value, dict) and all(isinstance(one, str) for one in value.values()):
        return {source: _template(one) for source, one in value.items()}
    raise ValueError('write a template such as "{source}-{id}", or a table with one for each source')


def _engine_name(value: object) -> str | Literal[False]:
    if value is False:
        return False
    if not isinstance(value, str) or not all(value.split(".")) or not value.isprintable() or value[0] == "_":
        raise ValueError("write the engine's name for the field, or false to leave it out")
    return value


def _index(name: str) -> str:
    if not name or len(name) > 200 or name[0] in "-_+." or not all(c.isalnum() or c in "-_.+" for c in name):
        raise ValueError("must be up to 200 letters, digits, dots, dashes or underscores, and begin with a letter")
    return name


IndexName = Annotated[str, AfterValidator(_index)]
EngineName = Annotated[
    str | Literal[False],
    PlainValidator(_engine_name),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"const": False}]}),
]
Templates = Annotated[str | dict[str, str], PlainValidator(_templates), WithJsonSchema({"type": ["string", "object"]})]


class EngineSettings(HttpSettings):
    index: IndexName
    """The index, alias, core or collection. It is created if there is none."""
    language: Language = "english"
    """The stemming language of an index that indexfeed creates. A change needs a rebuild, or in Solr a new index."""
    fields: dict[str, EngineName] = Field(default={})
    """The engine's own name for a field, or false to leave it out. `"*" = false` leaves out those not named here."""
    id: Templates = DEFAULT_ID
    """The engine's id, made of `{job}`, `{source}` and `{id}`; or a table with a template for each source."""
    take_over: dict[str, dict[str, str]] = Field(default={})
    """For a source: the fields and values that mark an earlier feeder's documents, which become its own."""
    passages: bool = True
    """Store passages, vectors and each document's own language in the index, unless its fields rule that out."""
    batch_bytes: Size = size("5MB")
    """The largest request. A single document that is larger is sent alone."""
    in_flight: int = Field(default=4, ge=1, le=32)
    """How many requests are sent in parallel."""

    @field_validator("take_over")
    @classmethod
    def _one_heir_each(cls, marks: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        for (one, these), (other, those) in combinations(marks.items(), 2):
            if all(those.get(field, value) == value for field, value in these.items()):
                raise ValueError(f'"{one}" and "{other}" could claim the same document; give one field two values')
        return marks

    @field_validator("fields")
    @classmethod
    def _names_are_distinct(cls, fields: dict[str, str | Literal[False]]) -> dict[str, str | Literal[False]]:
        fields = {name.lower(): theirs for name, theirs in fields.items()}
        given = Counter([*fields.values(), *(name for name in OWN_NAMES if name not in fields)])
        if twice := [name for name, count in given.items() if name and count > 1]:
            raise ValueError(f'two fields are given the name "{twice[0]}"')
        if fields.get("*"):
            raise ValueError('"*" can only be false')
        return fields
