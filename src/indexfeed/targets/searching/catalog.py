"""What `lowering` needs to know about an index: its fields, and how it stores ids and numbers."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

from indexfeed.targets.searching.conditions import Condition, Phrase

FieldKind: TypeAlias = Literal["text", "keyword", "integer", "number", "date", "boolean", "other"]


class IndexField(NamedTuple):
    """A searchable field of the index. One field of a document may be stored in several, one for each type."""

    name: str
    kind: FieldKind
    weight: float = 1.0
    """How much a match of words counts in the score."""
    exact_below: float = math.inf
    """The field rounds numbers of this size or larger, so a search for one could find its neighbours."""


class Catalog(Protocol):
    """Maps the field names in a query to the fields of one index.

    A name comes from the user. It must only ever select a document's own fields, never those that hold permissions.
    """

    language: str
    """That of the documents that have none of their own."""
    max_clauses: int
    """How many words, times their fields, one query can have."""
    has_whole_words: bool
    """Whether the index holds words as they were written, and not only their stems."""

    def other_languages(self) -> Sequence[str]:
        """Those that documents have of their own."""

    def language_field(self) -> str:
        """The field that holds those."""

    def phrase(self, field: IndexField, text: str, language: str | None) -> Phrase:
        """Matches `text` in the documents of one of `other_languages`, or for None in any."""

    def equals(self, name: str, value: str) -> Condition:
        """Matches the documents that a facet on the field `name` counts under `value`."""

    def has_field(self, name: str) -> bool:
        """Whether any document has the field, searchable or not."""

    def is_search_disabled(self, name: str) -> bool:
        """Whether the index has the field and the job sets `searchable = false` for it."""

    def fields(self, name: str) -> Sequence[IndexField]:
        """The searchable index fields that hold the document field `name`."""

    def default_fields(self, accepts: Callable[[IndexField], bool]) -> Sequence[IndexField]:
        """The fields to search when the query names none. `accepts` picks among number, date and boolean fields."""

    def source_field(self) -> str | None:
        """The field that `source:NAME` searches. None if there is none, or if a document field has that name."""

    def sources(self) -> Sequence[str]:
        """The names of the job's sources."""

    def key(self, source: str, id: str) -> str:
        """The index's own id for a document."""

    def exists(self, name: str) -> Condition:
        """Matches the documents that have the field `name`."""

    def between(self, field: IndexField, low: float, high: float) -> Condition:
        """Matches values from `low` to `high`, inclusive. Dates are seconds since 1970, and an open end is infinite."""
