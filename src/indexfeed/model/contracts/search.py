"""The query tree that every target compiles, and the request and results around it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct

from indexfeed.model.contracts.vectors import Meaning
from indexfeed.model.errors import JobError

T = TypeVar("T")


class Everything(Struct, frozen=True):
    """Every document, or with `field`, every one that has it."""

    field: str | None = None


class Words(Struct, frozen=True):
    """These words side by side. If the index has no such `field`, its name is one more word: `10:30`."""

    text: str
    field: str | None = None
    prefix: bool = False
    quoted: bool = False
    languages: tuple[str, ...] = ()
    """If there are any, only documents in one of these match. They are among the target's `other_languages`."""


class Equals(Struct, frozen=True):
    """The field has exactly this value, as a facet shows it."""

    field: str
    value: str


class Range(Struct, frozen=True):
    """Bounds as the user wrote them. The field's type decides whether they are numbers or dates."""

    field: str
    low: str | None
    high: str | None
    include_low: bool = True
    include_high: bool = True


class Exactly(Struct, frozen=True):
    """These documents of one source. The query language has no word for it."""

    source: str
    ids: tuple[str, ...]


class AllOf(Struct, frozen=True):
    parts: tuple["Query", ...]


class AnyOf(Struct, frozen=True):
    parts: tuple["Query", ...]


class Not(Struct, frozen=True):
    part: "Query"


Query: TypeAlias = Everything | Words | Equals | Range | Exactly | AllOf | AnyOf | Not


def all_of(parts: Sequence[Query]) -> Query:
    if len(parts) < 2:
        return parts[0] if parts else Everything()
    return AllOf(tuple(parts))


class Question(Struct, frozen=True):
    """What to rank by. A document need not have every word."""

    words: tuple[Words, ...]
    binding: Query = Everything()
    """The fields, exclusions and filters, which a document must match."""
    phrases: Query = Everything()
    """What a passage must match."""
    meaning: Meaning | None = None


class Search(Struct, frozen=True):
    query: Query
    """With a `question`, this narrows the hits of that."""
    limit: int = 10
    offset: int = 0
    sort: str | None = None
    descending: bool = False
    facets: tuple[str, ...] = ()
    optional_facets: tuple[str, ...] = ()
    """More, which are left out if the index cannot count them."""
    question: Question | None = None

    def countable(self, place: Callable[[str], T]) -> dict[str, T]:
        """Each facet with its `place` in the index. That raises JobError for a field that has none."""
        found = {}
        for name in self.optional_facets:
            with suppress(JobError):
                found[name] = place(name)
        return found | {name: place(name) for name in self.facets}


class Hit(Struct):
    source: str
    id: str
    title: str | None
    url: str | None
    snippet: str
    """HTML: escaped text, with matches between `<b>` and `</b>`."""
    fields: dict[str, Any]
    """Each is a `FieldValue`, of which msgspec can make no schema."""
    page: int | None = None
    """Of the snippet, counted from 1."""
    heading: str | None = None


class FacetValue(Struct, frozen=True):
    value: str
    count: int
    query: str = ""
    """Added to the search after a space, it gives exactly `count` hits."""


class Results(Struct):
    total: int
    hits: list[Hit]
    facets: dict[str, list[FacetValue]]
    suggestion: str | None = None
    """The query with its misspelt words corrected, from what the reader may see."""
    notes: list[str] = []
    """Such as that the embedder is down."""


class FoundPassage(Struct):
    source: str
    id: str
    title: str | None
    url: str | None
    page: int | None
    """Counted from 1."""
    heading: str | None
    text: str
    score: float
    """From 0 to 1. It compares only the passages of one answer."""


class Passages(Struct):
    passages: list[FoundPassage]
    """The best first."""
    notes: list[str] = []
