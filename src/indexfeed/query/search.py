"""Searches the job's target, and returns only what a reader may see."""

from collections.abc import Collection, Sequence
from typing import Literal, TypeAlias, get_args

from msgspec.structs import replace

from indexfeed.job.components import Components
from indexfeed.model.access.reader import Reader
from indexfeed.model.contracts.search import AnyOf, Equals, Everything, Passages, Query, Results, Search, all_of
from indexfeed.model.contracts.target import Filterable, Searchable
from indexfeed.model.errors import JobError
from indexfeed.query.parser import narrowing_to, parse, parse_apart
from indexfeed.query.questions import question_from, why_nothing
from indexfeed.query.suggest import suggestion
from indexfeed.query.synonyms import with_synonyms

MAX_LIMIT = 10_000
MAX_OFFSET = 1_000_000
MAX_FACETS = 20
MAX_PASSAGES = 100

Mode: TypeAlias = Literal["all", "best"]
"""`all` requires every word. `best` ranks by any of the words, and by meaning."""


def search(
    components: Components,
    query: str,
    reader: Reader | None,
    limit: int = 10,
    offset: int = 0,
    sort: str | None = None,
    facets: Sequence[str] = (),
    optional_facets: Sequence[str] = (),
    mode: Mode = "all",
    filters: Sequence[Equals] = (),
) -> Results:
    """With no `reader`, this is the operator's view of everything. `filters` narrow it as facets' queries do."""
    for name, value, most in (("limit", limit, MAX_LIMIT), ("offset", offset, MAX_OFFSET)):
        if not 0 <= value <= most:
            raise JobError(f"the {name} must be between 0 and {most:,}")
    if len(facets) > MAX_FACETS:
        raise JobError(f"a search can have at most {MAX_FACETS} facets")
    if mode not in get_args(Mode):
        raise JobError(f'the mode must be "all" or "best", not {mode!a:.40}')
    target, (principals, barred) = _searchable(components), _access(reader)
    typed, narrowing = parse_apart(query, is_question=mode == "best")
    narrowing = (*narrowing, *filters)
    question, notes = None, list[str]()
    if mode == "best":
        question, notes = question_from(components, target, typed, Everything())
        required = all_of(narrowing)
    else:
        required = all_of([with_synonyms(components.file, target, typed), *narrowing])
    field, descending = _order(sort or "")
    request = Search(
        required, limit, offset, field or None, descending, tuple(facets), tuple(optional_facets), question
    )
    results = target.search(request, principals, barred)
    results.notes = notes
    if question and not results.total:
        results.notes += why_nothing(question)
    for name, values in results.facets.items():
        results.facets[name] = [replace(one, query=narrowing_to(name, one.value)) for one in values]
    if not offset and (not results.total or question or isinstance(typed, AnyOf)):
        results.suggestion = suggestion(target, query, typed, results.hits, principals, barred)
    return results


def retrieve(
    components: Components,
    question: str,
    reader: Reader | None,
    limit: int = 10,
    per_document: int | None = None,
    filter: str | None = None,
) -> Passages:
    """The best passages that the reader may see. With no `reader`, this is the operator's view of everything."""
    for name, value in (("limit", limit), ("number of passages per document", per_document)):
        if value is not None and not 1 <= value <= MAX_PASSAGES:
            raise JobError(f"the {name} must be between 1 and {MAX_PASSAGES}")
    if not question.strip():
        raise JobError("the question is empty")
    target = _searchable(components)
    typed, narrowing = parse_apart(question, is_question=True)
    filters: list[Query] = [*narrowing]
    if filter and filter.strip():
        filters.append(with_synonyms(components.file, target, parse(filter)))
    asked, notes = question_from(components, target, typed, all_of(filters))
    passages = target.retrieve(asked, limit, per_document or limit, *_access(reader))
    return Passages(passages, notes if passages else [*notes, *why_nothing(asked)])


def filter_for(components: Components, reader: Reader) -> object:
    if not isinstance(components.target, Filterable):
        cause = f'a "{components.file.target.type}" target has no query language of its own'
        raise components.file.error("target.type", f"{cause}; search it as the user (`indexfeed search --as USER`)")
    return components.target.filter(reader.principals, reader.barred)


def _searchable(components: Components) -> Searchable:
    if not isinstance(components.target, Searchable):
        raise components.file.error("target.type", f'a "{components.file.target.type}" target cannot be searched')
    return components.target


def _access(reader: Reader | None) -> tuple[Collection[str] | None, Collection[str]]:
    return (None, ()) if reader is None else (reader.principals, reader.barred)


def _order(sort: str) -> tuple[str, bool]:
    """`price` or `price:asc`, and `-price` or `price:desc`."""
    field, colon, direction = sort.rpartition(":")
    if colon and direction.lower() in ("asc", "desc"):
        return field, direction.lower() == "desc"
    return sort.removeprefix("-"), sort.startswith("-")
