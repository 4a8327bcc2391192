"""What a search server must do for `EngineTarget`, in the server's own field names and ids."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

from msgspec import Struct

from indexfeed.model.contracts.target import Fault, Rejected
from indexfeed.targets.searching.catalog import FieldKind
from indexfeed.targets.searching.conditions import Condition

Kind: TypeAlias = FieldKind
Values: TypeAlias = dict[str, Any]
"""A document, flat, by the engine's field names."""

PASSAGES = "indexfeed_passages"
"""Among a document's values, a list with the values of each passage. The engine writes them with it, at once."""
VERSION = "_version"
"""Among the values that `documents` gives."""

Recipe: TypeAlias = Literal[
    "prose", "label", "text", "words", "keyword", "stored", "integer", "number", "date", "boolean"
]
"""How to create a field. Every field takes a list as well as a single value.

prose: analysed, with positions. label: prose with an exact version for sorting and facets. text: a label that is also
copied into the catch-all field of words. words: prose that need not be stored. keyword: exact at any length. stored:
not indexed.
"""


class Field(NamedTuple):
    kind: Kind
    """`keyword` only if every value is indexed whole and unchanged, so that it can hold permissions."""
    exact: str | None = None
    """The field that it is sorted and faceted by."""
    searchable: bool = True
    in_words: bool = False
    """It is copied into the field of words."""


@dataclass
class Schema:
    fields: dict[str, Field]
    free_fields: int
    """How many more fields may be added."""
    is_strict: bool = False
    """The index's owner does not allow new fields."""
    is_faithful: bool = True
    """Documents are stored as they are sent: no ingest pipeline or the like changes them."""
    unfit: str | None = None
    """Why the index could lose content or permissions. None if it is safe."""
    language: str | None = None
    """The language that indexfeed set up its stemming for. None if the index has an analysis of its own."""
    has_whole_words: bool = False
    """Its analysis keeps each word beside its stem."""
    can_nest: bool = True
    """It could hold passages inside their documents."""
    has_passages: bool = False
    """It has the fields for them."""
    models: frozenset[str] = frozenset()
    """Those that it has a field of vectors for."""


class Action(Struct, gc=False):
    verb: Literal["put", "patch", "delete"]
    """`patch` replaces these values of a document and keeps the rest. It never creates a document."""
    id: str
    values: Values | None = None
    moment: int = 0
    """If set, an engine that supports versions rejects a put or delete that is older than the stored document."""
    version: Any = None
    """If set, a patch is `CHANGED` or `Absent` unless the document still has this `VERSION`."""


CHANGED = Rejected("it has changed since it was read")
"""The result of an action whose `version` is outdated."""


class Busy(Struct, frozen=True):
    """The action had no effect, and may be tried again."""

    reason: str


class Sent(NamedTuple):
    results: Sequence[Fault | Busy | None]
    repeated: bool
    """As in `Reply`."""


class TooLarge(Exception):
    """The server refused a request, or a part of it, for its size. Every action in it may be sent again."""

    def __init__(self, said: str, repeated: bool) -> None:
        super().__init__(said)
        self.repeated = repeated
        """As in `Reply`."""


class Sort(NamedTuple):
    fields: Sequence[str]
    """A document sorts by the first of these exact fields that it has. Documents with none come last."""
    is_text: bool
    """If so, letter case is ignored."""
    descending: bool


class SearchResponse(NamedTuple):
    total: int
    hits: list[tuple[str, Values]]
    facets: dict[str, list[tuple[Any, int]]]
    """By exact field, most frequent first. Numbers and booleans keep their types. Dates are milliseconds since 1970."""


class PassageHit(NamedTuple):
    id: str
    """The document's."""
    score: float
    values: Values
    """Its `text`, its `place` and the `key` of its vector, if it has them."""


class Server(ABC):
    """One index. Thread-safe. Its methods raise TargetError, with a message for the user."""

    reserved: ClassVar[tuple[str, ...]] = ()
    """Field names that mean something to the server."""
    updates_analysis: ClassVar[bool] = False
    """Whether `keep_whole_words` does anything."""
    returns_vectors: bool = True
    """Whether `documents` is sure to give the vectors of passages."""
    language_remedy: ClassVar[str]
    """What the user must do to get an index in another language."""

    @abstractmethod
    def schema(self) -> Schema | None:
        """The current schema, or None if there is no index."""

    @abstractmethod
    def create(self) -> None:
        """Create the index, without indexfeed's fields. Another process may just have created it."""

    def identify(self) -> None:  # noqa: B027
        """Called before the first write, so that the server can later tell this index from one that replaces it."""

    @abstractmethod
    def add_fields(self, recipes: Mapping[str, Recipe], words: str | None) -> None:
        """`words` names the catch-all field. It is no error if another process has just added some, with any type."""

    @abstractmethod
    def add_passage_fields(self, recipes: Mapping[str, Recipe]) -> None: ...

    @abstractmethod
    def add_vector_field(self, model: str, dimensions: int) -> None:
        """The passage field `vector_field(model)`."""

    @abstractmethod
    def passage_field(self, name: str) -> str:
        """What a condition calls this field of a passage."""

    def keep_whole_words(self) -> None:  # noqa: B027
        """Updates the analysis of an earlier version's index, if the server can do that in place."""

    @abstractmethod
    def moment(self, value: date) -> str:
        """A date or timestamp in the format that the server takes and returns. A value without a zone is in UTC."""

    def keeps(self, name: str, sent: list[Any], held: list[Any]) -> bool:
        """Whether a field that was given the values `sent` would read back as `held`."""
        return sent == held

    @abstractmethod
    def encode(self, action: Action) -> bytes: ...

    @abstractmethod
    def send(self, actions: Sequence[Action], encoded: Sequence[bytes]) -> Sent:
        """The actions have distinct ids. Deleting a missing document succeeds.

        This must never create an index. It may raise TooLarge.
        """

    def expect_deletes(self) -> None:  # noqa: B027
        """Other processes may delete the job's documents from now on."""

    @abstractmethod
    def markers(self) -> dict[str, dict[str, str]]:
        """By job, then by source.

        Markers must disappear with the index, and must not show in an application's searches.
        """

    def all_markers(self) -> dict[str, dict[str, str]]:
        """Includes markers that are no longer valid because their documents are gone."""
        return self.markers()

    @abstractmethod
    def commit(self, job: str, source: str, marker: str | None) -> None:
        """Make all that was sent durable and visible. Then store the marker, or remove it if it is None."""

    @abstractmethod
    def refresh(self) -> None:
        """Make all that was sent visible."""

    @abstractmethod
    def count(self, condition: Condition) -> int:
        """How many documents match. Here and in the methods below, a marker does not count as a document."""

    @abstractmethod
    def documents(self, condition: Condition) -> Iterator[list[tuple[str, Values]]]:
        """The id and stored values of all that match, in bounded batches. Raises if any could be missing."""

    @abstractmethod
    def search(
        self, query: Condition, within: Condition, limit: int, offset: int, sort: Sort | None, facets: Sequence[str]
    ) -> SearchResponse:
        """Only `query` affects the score. `facets` names the exact fields whose most frequent values are returned."""

    @abstractmethod
    def ranked(self, query: Condition, within: Condition, limit: int) -> dict[str, float]:
        """The ids and scores of the best documents."""

    @abstractmethod
    def passages(self, query: Condition, within: Condition, limit: int) -> list[PassageHit]:
        """The best passages that match `query`, of the documents that match `within`."""

    @abstractmethod
    def nearest(
        self, model: str, vector: Sequence[int], among: Condition, within: Condition, limit: int
    ) -> list[PassageHit]:
        """The same by cosine. `within` must apply before the nearest are chosen."""

    @abstractmethod
    def filter(self, condition: Condition) -> object:
        """The condition in the server's query language, for an application to add to its own queries."""

    @abstractmethod
    def successor(self) -> "Server":
        """Create an empty index with this one's settings and fields, hidden from searches. Remove any abandoned one.

        It stems in the job's language. Raises JobError if it could not.
        """

    @abstractmethod
    def give_way_to(self, successor: "Server") -> None:
        """Replace this index with `successor` atomically, and then remove this one."""

    @abstractmethod
    def discard(self) -> None:
        """Remove this successor, unless it has already replaced the old index."""

    @abstractmethod
    def close(self) -> None: ...


def vector_field(model: str) -> str:
    """Each model has a field of its own, so that no search can compare the vectors of two."""
    return f"vector_{model}"
