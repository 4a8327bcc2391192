"""The search page's state. All of it is in the page's address."""

from dataclasses import dataclass, replace
from typing import Any

from indexfeed.model.contracts.search import Equals
from indexfeed.query.parser import narrowing_to
from indexfeed.query.search import Mode
from indexfeed.service.console.formats import address

HITS = 10
LAST_PAGE = 1000  # search servers refuse to page further, by default
_NEIGHBOURS = 2


@dataclass(frozen=True)
class SearchForm:
    q: str
    user: str
    anonymous: bool
    mode: Mode
    sort: str
    facets: tuple[str, ...]
    """Those that were asked for by name."""
    filters: tuple[Equals, ...]
    """The chosen values of facets. They are kept out of `q`, so that nothing in it can change their meaning."""
    page: int

    @property
    def is_blank(self) -> bool:
        return not (self.q.strip() or self.user or self.anonymous or self.filters)

    @property
    def offset(self) -> int:
        return (self.page - 1) * HITS

    def clauses(self) -> list[str]:
        return [narrowing_to(one.field, one.value) for one in self.filters]

    def link(self, page: int = 1, **changes: Any) -> str:
        """The address of this search with some changes."""
        form = replace(self, **changes)
        return address(
            "/search",
            q=form.q if form.q.strip() else "*",
            user=form.user,
            anonymous=form.anonymous,
            mode=None if form.mode == "all" else form.mode,
            sort=form.sort,
            facet=form.facets,
            filter=form.clauses(),
            page=None if page == 1 else page,
        )

    def has_filter(self, field: str, value: str) -> bool:
        return Equals(field, value) in self.filters

    def toggling(self, field: str, value: str) -> str:
        """The address with this filter added, or removed if it is there."""
        chosen = Equals(field, value)
        if chosen in self.filters:
            return self.link(filters=tuple(one for one in self.filters if one != chosen))
        return self.link(filters=(*self.filters, chosen))

    def without_facet(self, name: str) -> str:
        return self.link(facets=tuple(one for one in self.facets if one != name))

    def page_numbers(self, total: int) -> list[int | None]:
        """The first page, the last one, and those around this one. None stands for a gap."""
        last = last_page(total)
        around = range(max(1, self.page - _NEIGHBOURS), min(last, self.page + _NEIGHBOURS) + 1)
        numbers: list[int | None] = []
        before = 0
        for number in sorted({1, *around, last}):
            if number > before + 1:
                numbers.append(None)
            numbers.append(number)
            before = number
        return numbers


def last_page(total: int) -> int:
    return max(1, min(LAST_PAGE, -(-total // HITS)))
