"""The lowered query: conditions on an index's own fields. Each target translates them to its query language."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from msgspec import Struct


class Phrase(Struct, frozen=True):
    """The words of `text`, next to each other and in order. The field's analyzer splits and stems them."""

    field: str
    text: str
    weight: float = 1.0
    language: str | None = None
    """Another than the index's, for an index that stems only when it is searched."""


class AnyWord(Struct, frozen=True):
    """At least one of the words of `text`. Otherwise it is as `Phrase`."""

    field: str
    text: str
    weight: float = 1.0
    language: str | None = None


class Fuzzy(Struct, frozen=True):
    """A term that is at most `edits` letters from `word`, which is not analysed."""

    field: str
    word: str
    edits: int


class Prefix(Struct, frozen=True):
    """The words of `before`, if any, followed by a term that starts with `start`. `start` is not analysed."""

    field: str
    before: str
    start: str
    weight: float = 1.0


class Terms(Struct, frozen=True):
    """The field holds one of these exact values. The list may be empty, or very long."""

    field: str
    values: Sequence[str | bool | int]


class Between(Struct, frozen=True):
    """An inclusive range, in the field's own units. None is an open end.

    With `is_date`, the bounds are milliseconds since 1970. The bounds for an integer field fit that field.
    """

    field: str
    low: float | None
    high: float | None
    is_date: bool = False


class Exists(Struct, frozen=True):
    field: str


class Ids(Struct, frozen=True):
    ids: Sequence[str]


class All(Struct, frozen=True):
    """Matches all of `parts` and `within`, and none of `but`. If all are empty, it matches every document."""

    parts: Sequence["Condition"] = ()
    but: Sequence["Condition"] = ()
    within: Sequence["Condition"] = ()
    """These add nothing to the score."""


class Either(Struct, frozen=True):
    """Matches at least one of `parts`. If there are none, it matches no document."""

    parts: Sequence["Condition"] = ()
    best_only: bool = False
    """Its score is that of the best part, and not their sum."""


Condition: TypeAlias = Phrase | AnyWord | Fuzzy | Prefix | Terms | Between | Exists | Ids | All | Either


def having(values: Mapping[str | None, str]) -> list[Condition]:
    """One condition for each field and its value. A field that the job leaves out is None, and adds no condition."""
    return [Terms(field, [value]) for field, value in values.items() if field]
