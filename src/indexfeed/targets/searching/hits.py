"""Makes hits and cited passages from what an index view has found."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from indexfeed.model.content.document import Document, Passage
from indexfeed.model.content.passages import context_of, passages_of, place_of
from indexfeed.model.content.standard_fields import as_text
from indexfeed.model.contracts.search import Everything, FoundPassage, Hit, Question, Results, Search, Words
from indexfeed.targets.searching.conditions import All, Either
from indexfeed.targets.searching.lowering import Lowering
from indexfeed.targets.searching.question_terms import QuestionTerms
from indexfeed.targets.searching.ranking import Ranking
from indexfeed.targets.searching.relevance import relevance
from indexfeed.targets.searching.snippet import Highlighter
from indexfeed.targets.searching.view import Candidate, IndexView, Key, Stored


class _Read(NamedTuple):
    """A candidate whose passage has been read."""

    key: Key
    passage: Passage
    score: float


C = TypeVar("C", Candidate, _Read)


def search(view: IndexView, request: Search) -> Results:
    """Hits, total and facets all come from the same permission-filtered query."""
    if request.question:
        return _best(view, request, request.question)
    lowering = Lowering(view.catalog)
    page = view.page(lowering.lower(request.query), request)
    return Results(page.total, _hits(view, page.documents, lowering.highlights, {}), page.facets)


def retrieve(view: IndexView, question: Question, limit: int, per_document: int) -> list[FoundPassage]:
    ranking = Ranking(view, question)
    chosen = _capped(ranking.passages(limit, per_document), limit, per_document)
    documents = _load(view, [one.key for one in chosen])
    read: list[_Read] = []
    for key, passage, score, _ in chosen:
        if key in documents and passage:
            read.append(_Read(key, view.read(passage), score))
        elif key in documents:
            read += _cut(documents[key], score, ranking.terms)
    found = []
    for one in _capped(sorted(read, key=lambda one: -one.score), limit, per_document):
        source, document = documents[one.key].source, documents[one.key].document
        citation = source, document.id, document.title, _url(document), one.passage.page, one.passage.heading
        found.append(FoundPassage(*citation, one.passage.text, round(one.score, 4)))
    return found


def _best(view: IndexView, request: Search, question: Question) -> Results:
    """The ranked documents come first, and then the others that have any of the words.

    The request's query narrows them only after they are ranked. So a facet's query gives just what the facet counted.
    """
    ranking = Ranking(view, question)
    best = {one.key: one.passage for one in ranking.documents()}
    ranked, narrowing = list(best), Lowering(view.catalog).lower(request.query)
    is_ranked = view.among(ranked)
    every_hit = All([Either([ranking.by_words, is_ranked])], within=[narrowing])
    page = view.page(every_hit, request if request.sort else replace(request, limit=0, offset=0))
    documents = page.documents
    if not request.sort:
        if ranked and request.query != Everything():
            left = view.ranked(All(within=[is_ranked, narrowing]), len(ranked))
            ranked = [key for key in ranked if key in left]
        keys = ranked[request.offset : request.offset + request.limit]
        loaded = _load(view, keys)
        documents = [loaded[key] for key in keys if key in loaded]
        if len(keys) < request.limit and page.total > len(ranked):
            rest = Search(Everything(), request.limit - len(keys), max(0, request.offset - len(ranked)))
            documents += view.page(All([ranking.by_words], [is_ranked], [narrowing]), rest).documents
    passages = {one.key: view.read(best[one.key]) for one in documents if best.get(one.key)}
    return Results(page.total, _hits(view, documents, ranking.terms.highlights(), passages), page.facets)


def _load(view: IndexView, keys: Sequence[Key]) -> dict[Key, Stored]:
    """A document that has since been deleted or closed is left out."""
    if not keys:
        return {}
    distinct = list(dict.fromkeys(keys))
    return {one.key: one for one in view.page(view.among(distinct), Search(Everything(), len(distinct))).documents}


def _capped(candidates: Sequence[C], limit: int, per_document: int) -> list[C]:
    taken: Counter[Key] = Counter()
    kept: dict[tuple[Key, Hashable], C] = {}
    for one in candidates:
        if len(kept) < limit and taken[one.key] < per_document and (one.key, one.passage) not in kept:
            taken[one.key] += 1
            kept[one.key, one.passage] = one
    return list(kept.values())


def _cut(stored: Stored, score: float, terms: QuestionTerms) -> Iterator[_Read]:
    """The passages of a document that was found whole. The best of them gets its score."""
    document = stored.searched
    passages = passages_of(document)
    scores = [1.0]
    if len(passages) > 1:
        scores = relevance(terms, [(f"{context_of(document, one)} {one.text}", stored.language) for one in passages])
    best = max(scores)
    if not best:
        yield _Read(stored.key, passages[0], score)
    for passage, own in zip(passages, scores, strict=True):
        if own:
            yield _Read(stored.key, passage, score * own / best)


def _hits(
    view: IndexView, documents: Sequence[Stored], words: Sequence[Words], passages: dict[Key, Passage]
) -> list[Hit]:
    highlighter = cache(lambda language: Highlighter(words, language))
    hits = []
    for stored in documents:
        hit = _hit(stored, highlighter(stored.language), passages.get(stored.key))
        if "<b>" not in hit.snippet and stored.language != view.catalog.language:  # it matched in the index's language
            hit = _hit(stored, highlighter(view.catalog.language), passages.get(stored.key))
        hits.append(hit)
    return hits


def _hit(stored: Stored, highlighter: Highlighter, passage: Passage | None) -> Hit:
    document, searched = stored.document, stored.searched
    if passage:
        snippet = highlighter.snippet({"content": passage.text})
        heading, page = passage.heading, passage.page
    else:
        parts = {"content": searched.content, "title": searched.title, **searched.fields}
        snippet = highlighter.snippet({n.lower(): as_text(v) for n, v in parts.items() if isinstance(v, str | list)})
        heading, page = (None, None) if snippet.offset is None else place_of(searched, snippet.offset)
    fields = document.fields | ({"content": document.content} if document.content else {})
    return Hit(stored.source, document.id, document.title, _url(document), snippet.html, fields, page, heading)


def _url(document: Document) -> str | None:
    url = document.fields.get("url")
    return None if url is None else as_text(url)
