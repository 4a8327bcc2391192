"""What a target must answer, so that searches, questions and suggestions are written once for all targets."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from indexfeed.model.content.document import Document, Passage
from indexfeed.model.contracts.search import FacetValue, Search
from indexfeed.model.contracts.vectors import Meaning
from indexfeed.targets.searching.catalog import Catalog
from indexfeed.targets.searching.conditions import All, Condition
from indexfeed.targets.searching.question_terms import QuestionTerms

Key: TypeAlias = str | int
"""Names a document within one view."""


class Stored(NamedTuple):
    key: Key
    source: str
    document: Document
    """With only what a hit lists. That is its content only if the job asks for it."""
    searched: Document
    """With only what is both searched and shown. Snippets, passages and suggestions come from this."""
    language: str


class Page(NamedTuple):
    total: int
    documents: list[Stored]
    facets: dict[str, list[FacetValue]]


class PassageFilter(NamedTuple):
    """Which passages may be returned."""

    documents: Condition = All()
    """What their document must match."""
    unsplit: Condition = All()
    """What a document that is its own passage must match as well."""
    passages: Condition = All()
    """The same for the passages of the other documents, in the fields of `passage_catalog`."""
    excluded: Sequence[Key] = ()


class Candidate(NamedTuple):
    key: Key
    passage: Hashable | None
    """What `IndexView.read` takes. None if the index holds no passages of the document beside the document itself."""
    score: float
    vector_key: int | None = None
    """Of one that was found by meaning."""


class IndexView(ABC):
    """The index as one reader sees it. Every method filters by the job and the reader inside its query."""

    catalog: Catalog
    passage_catalog: Catalog

    @abstractmethod
    def page(self, condition: Condition, request: Search) -> Page:
        """With the request's limit, offset, order and facets. Its query is ignored."""

    @abstractmethod
    def matching(self, condition: Condition) -> Iterator[tuple[str, str]]:
        """The source and id of every document that matches, in any order."""

    @abstractmethod
    def ranked(self, condition: Condition, limit: int) -> dict[Key, float]:
        """The best documents with their scores, the best first."""

    @abstractmethod
    def among(self, keys: Sequence[Key]) -> Condition:
        """Matches these documents."""

    @abstractmethod
    def by_words(self, terms: QuestionTerms, wanted: PassageFilter, limit: int) -> list[Candidate]:
        """The best passages that have any of the terms, or any passages if there are no terms."""

    @abstractmethod
    def by_meaning(self, meaning: Meaning, wanted: PassageFilter, limit: int) -> list[Candidate]:
        """The nearest of the passages that the reader may see, by that model's vectors alone."""

    @abstractmethod
    def read(self, passage: Hashable) -> Passage:
        """A candidate's passage. Most candidates are never read."""
