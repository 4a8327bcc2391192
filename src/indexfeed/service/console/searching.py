"""Searching as any user, and a document's page."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Query, Request, Response

from indexfeed.job.components import Components
from indexfeed.job.identity.notices import directory_notices, reader_notices
from indexfeed.job.identity.reader import choose_reader
from indexfeed.model.access.reader import Reader
from indexfeed.model.content.file_urls import path_in
from indexfeed.model.contracts.search import Results
from indexfeed.model.errors import IndexfeedError, JobError, LedgerError, describe
from indexfeed.query.parser import parse_apart
from indexfeed.query.search import MAX_FACETS, Mode, search
from indexfeed.service.console.pages import console_router, page
from indexfeed.service.console.search_form import HITS, LAST_PAGE, SearchForm, last_page
from indexfeed.service.inputs import Served, Text
from indexfeed.service.refusals import status_of
from indexfeed.service.views.documents import document_view
from indexfeed.targets.searching.facets import FACET_VALUES

_USUAL_FACETS = ("item_type", "extension", "author", "keywords", "languages")
_LIMITS = {"last_page": LAST_PAGE, "hits": HITS, "facet_values": FACET_VALUES}

router = console_router()
User = Annotated[Text, Query(alias="as")]
Repeated = Annotated[list[Text] | None, Query()]


async def _form(
    q: Text = "",
    user: User = "",
    anonymous: bool = False,
    mode: Mode = "all",
    sort: Text = "",
    facet: Repeated = None,
    filter: Repeated = None,
    page: int = 1,
) -> SearchForm:
    facets = {name.strip().lower(): name.strip() for name in facet or () if name.strip()}
    filters = dict.fromkeys(one for clause in filter or () for one in parse_apart(clause, is_question=False)[1])
    user, page = "" if anonymous else user.strip(), max(1, min(page, LAST_PAGE))
    return SearchForm(q, user, anonymous, mode, sort, tuple(facets.values()), tuple(filters), page)


@router.get("/search")
def search_page(request: Request, service: Served, form: Annotated[SearchForm, Depends(_form)]) -> Response:
    results, error, status = None, None, 200
    notes: list[str] = []
    try:
        if not form.is_blank:
            with service.job.components() as components:
                notes = directory_notices(components) if form.user else []  # which may be why the next line fails
                reader = choose_reader(components, form.user or None, form.anonymous)
                notes = reader_notices(components, reader)
                form, results = _search_leniently(components, form, reader)
            notes += results.notes
    except IndexfeedError as fault:
        error, status = describe(fault), status_of(fault)
    if results and not results.total and (fault_of_target := service.target_probe.fault()):
        notes.append(f"the index has a problem: {fault_of_target}")
    shown = {"results": results, "error": error, "notes": notes, "fields": _field_names(results)}
    return page(request, "search", status, form=form, limits=_LIMITS, path_in=path_in, **shown)


@router.get("/document")
def document_page(request: Request, service: Served, source: Text, id: Text, user: User = "") -> Response:
    user, user_error = user.strip(), None
    try:
        view = document_view(service, source, id, user or None)
    except (JobError, LedgerError) as error:
        if not user:
            raise
        view, user_error = document_view(service, source, id, None), describe(error)
    return page(request, "document", view=view, asked=id, user=user, user_error=user_error, path_in=path_in)


def _search_leniently(components: Components, form: SearchForm, reader: Reader | None) -> tuple[SearchForm, Results]:
    """Gives up facets and an order that the index refuses, and a page past the end. Returns what is left of `form`."""
    refusals: list[str] = []
    try:
        results = _search(components, form, reader)
    except JobError:
        form, refusals = _without_refused(components, form)
        if not refusals:
            raise
        results = _search(components, form, reader)
    if form.page > last_page(results.total):
        form = replace(form, page=last_page(results.total))
        results = _search(components, form, reader)
    results.notes = [*refusals, *results.notes]
    return form, results


def _without_refused(components: Components, form: SearchForm) -> tuple[SearchForm, list[str]]:
    refusals: list[str] = []

    def is_accepted(sort: str = "", facets: Sequence[str] = ()) -> bool:
        try:
            search(components, "", None, 0, sort=sort, facets=facets)  # it matches nothing, and so counts nothing
        except JobError as error:
            refusals.append(describe(error))
            return False
        return True

    if not is_accepted():
        return form, []
    if form.facets[MAX_FACETS:]:
        refusals.append(f"a search can count by at most {MAX_FACETS} fields")
    facets = tuple(name for name in form.facets[:MAX_FACETS] if is_accepted(facets=[name]))
    return replace(form, facets=facets, sort=form.sort if is_accepted(sort=form.sort) else ""), refusals


def _search(components: Components, form: SearchForm, reader: Reader | None) -> Results:
    """Searches with the requested facets, and with those usual facets that would narrow the hits."""
    usual = list(_USUAL_FACETS)
    if len(components.file.sources) > 1:
        usual.insert(0, "source")
    requested = {name.lower() for name in form.facets}
    usual = [name for name in usual if name not in requested]
    query = form.q.strip() or "*"
    results = search(
        components, query, reader, HITS, form.offset, form.sort, form.facets, usual, form.mode, form.filters
    )
    results.facets = {
        name: values
        for name, values in results.facets.items()
        if name in form.facets or any(one.count < results.total for one in values)
    }
    return results


def _field_names(results: Results | None) -> list[str]:
    """Those of the hits that are shown, to offer for sorting and counting."""
    names = {"source"}
    for hit in results.hits if results else ():
        names.update(hit.fields)
        if hit.title:
            names.add("title")
    return sorted(names - {"content"}, key=str.lower)
