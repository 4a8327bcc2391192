"""`Searchable`, for a target that can give a view of its index.

It imports the rest only when it is asked, since a sync needs none of it.
"""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from indexfeed.model.contracts.search import FoundPassage, Query, Question, Results, Search
from indexfeed.model.contracts.target import Searchable

if TYPE_CHECKING:
    from indexfeed.targets.searching.view import IndexView


class SearchableIndex(Searchable):
    @abstractmethod
    def view(
        self, principals: Collection[str] | None, barred: Collection[str]
    ) -> AbstractContextManager["IndexView | None"]:
        """None if there is no index yet."""

    def search(self, request: Search, principals: Collection[str] | None, barred: Collection[str] = ()) -> Results:
        from indexfeed.targets.searching.hits import search

        with self.view(principals, barred) as view:
            return search(view, request) if view else Results(0, [], {name: [] for name in request.facets})

    def retrieve(
        self,
        question: Question,
        limit: int,
        per_document: int,
        principals: Collection[str] | None,
        barred: Collection[str] = (),
    ) -> list[FoundPassage]:
        from indexfeed.targets.searching.hits import retrieve

        with self.view(principals, barred) as view:
            return retrieve(view, question, limit, per_document) if view else []

    def matching(self, query: Query) -> Iterator[tuple[str, str]]:
        from indexfeed.targets.searching.lowering import Lowering

        with self.view(None, ()) as view:
            if view:
                yield from view.matching(Lowering(view.catalog).lower(query))

    def known_fields(self, names: Collection[str]) -> set[str]:
        with self.view((), ()) as view:
            return {
                name
                for name in names
                if view is None or name.lower() in ("id", "source") or view.catalog.has_field(name)
            }

    def other_languages(self) -> Sequence[str]:
        with self.view((), ()) as view:
            return view.catalog.other_languages() if view else ()

    def corrections(
        self, words: Sequence[str], principals: Collection[str] | None, barred: Collection[str] = ()
    ) -> dict[str, str]:
        from indexfeed.targets.searching.spelling import corrections

        with self.view(principals, barred) as view:
            return corrections(view, words) if view else {}
