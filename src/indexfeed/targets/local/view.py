"""One commit of the local index, as one reader sees it."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from tantivy import DocAddress, Order, Query

from indexfeed.model.content.document import Document, Passage
from indexfeed.model.contracts.search import FacetValue, Search
from indexfeed.model.contracts.vectors import Meaning, Shortlist
from indexfeed.targets.local.catalog import LocalCatalog
from indexfeed.targets.local.layout import PASSAGE, SPLIT, Layout
from indexfeed.targets.local.queries import QueryBuilder
from indexfeed.targets.local.readable import ReadablePassages
from indexfeed.targets.local.record import StoredDocument
from indexfeed.targets.local.settings import LocalSettings
from indexfeed.targets.local.store import Snapshot
from indexfeed.targets.searching.columns import Kind, label
from indexfeed.targets.searching.conditions import All, Condition, Either, Terms
from indexfeed.targets.searching.facets import FACET_CANDIDATES, FACET_VALUES, commonest
from indexfeed.targets.searching.languages import language_of
from indexfeed.targets.searching.question_terms import QuestionTerms, any_term
from indexfeed.targets.searching.view import Candidate, IndexView, Key, Page, PassageFilter, Stored

_SLICED_OFFSET = 10_000
_SORT_PREFERENCE: tuple[Kind, ...] = ("number", "date", "text")


class _VectorSearch(NamedTuple):
    wanted: PassageFilter
    readable: ReadablePassages
    shortlist: Shortlist


class LocalView(IndexView):
    """A document's key is its `sequence`. Passages have their document's permissions, and its fields' names."""

    catalog: LocalCatalog

    def __init__(
        self,
        snapshot: Snapshot,
        layout: Layout,
        settings: LocalSettings,
        job: str,
        principals: Collection[str] | None,
        barred: Collection[str],
    ) -> None:
        self._snapshot = snapshot
        self._layout = layout
        self._settings = settings
        self._queries = QueryBuilder(snapshot, layout, job, principals, barred)
        self._reader = job, None if principals is None else frozenset(principals), frozenset(barred)
        self._last: _VectorSearch | None = None
        """A view serves one question, which comes again with a vector close to its first."""
        self._sees_all = principals is None and snapshot.jobs() == [job]
        # Until the next sync, passages may hold what the job has hidden since.
        self._shows_passages = set(settings.hidden) <= set(layout.hidden)
        self._uses_passages = layout.has_passages and self._shows_passages
        languages = snapshot.searcher.terms_with_prefix("language", "") if layout.format > 1 else []
        self.catalog = self.passage_catalog = LocalCatalog(layout, settings, job, [name for name, _ in languages])

    def page(self, condition: Condition, request: Search) -> Page:
        snapshot, query, sort = self._snapshot, self._queries.documents(condition), None
        if request.sort:
            columns = self.catalog.columns(request.sort, "sort")
            sort = next(columns[kind] for kind in _SORT_PREFERENCE if kind in columns)
        is_whole = condition == All() and self._sees_all and not self._layout.has_passages
        if is_whole and not sort and request.offset <= _SLICED_OFFSET:
            query = Query.all_query()  # any filter doubles the time, and no facet counts the layout document
            total, addresses = snapshot.searcher.num_docs - 1, snapshot.first(request.offset + request.limit)
            addresses = addresses[request.offset :]
        else:
            order = Order.Desc if request.descending or not sort else Order.Asc
            found = snapshot.searcher.search(query, max(request.limit, 1), True, sort, request.offset, order)
            total, addresses = found.count, [address for _, address in found.hits[: request.limit]]  # type: ignore[attr-defined]
        keys = snapshot.numbers("sequence", addresses)
        documents = [self._stored(key, snapshot.record(address)) for key, address in zip(keys, addresses, strict=True)]
        countable = request.countable(lambda name: self.catalog.columns(name, "facet"))
        return Page(total, documents, {name: self._facet(query, columns) for name, columns in countable.items()})

    def matching(self, condition: Condition) -> Iterator[tuple[str, str]]:
        for records in self._snapshot.records(self._queries.documents(condition)):
            yield from ((record.source, record.id) for record in records)

    def ranked(self, condition: Condition, limit: int) -> dict[Key, float]:
        hits = self._snapshot.searcher.search(self._queries.documents(condition), limit, count=False).hits
        keys = self._snapshot.numbers("sequence", [address for _, address in hits])
        return {key: score for key, (score, _) in zip(keys, hits, strict=True)}

    def among(self, keys: Sequence[Key]) -> Condition:
        return All(within=[Terms("sequence", keys)])

    def by_words(self, terms: QuestionTerms, wanted: PassageFilter, limit: int) -> list[Candidate]:
        words = [] if terms.is_empty() else [any_term(terms, self.catalog)]
        query = self._passages(All(words, within=[self._within(wanted)]))
        return self._candidates(self._snapshot.searcher.search(query, limit, count=False).hits)

    def by_meaning(self, meaning: Meaning, wanted: PassageFilter, limit: int) -> list[Candidate]:
        if not (self._layout.has_vector_keys and self._shows_passages):
            return []
        if self._last is None or self._last.wanted != wanted:
            query, identity = self._passages(self._within(wanted)), (self._snapshot.token, self._reader, repr(wanted))
            estimate = self._queries.most_readable() if wanted == PassageFilter() else None
            readable = ReadablePassages(self._snapshot, query, identity, estimate)
            self._last = _VectorSearch(wanted, readable, meaning.vectors.shortlist(meaning.vector, readable))
        cosines = self._last.shortlist.nearest(meaning.vector, limit)
        found = self._last.readable.addresses(list(cosines))[:limit]
        candidates = self._candidates([((1 + cosines[key]) / 2, address) for key, address in found])
        return [one._replace(vector_key=key) for one, (key, _) in zip(candidates, found, strict=True)]

    def read(self, passage: Hashable) -> Passage:
        assert isinstance(passage, tuple)
        return self._snapshot.passage(DocAddress(*passage))

    def _passages(self, condition: Condition) -> Query:
        return self._queries.passages(condition) if self._uses_passages else self._queries.documents(condition)

    def _within(self, wanted: PassageFilter) -> Condition:
        excluded: list[Condition] = [Terms("sequence", wanted.excluded)] if wanted.excluded else []
        if not self._uses_passages:
            return All(but=excluded, within=[wanted.documents, wanted.unsplit])
        if wanted.excluded:
            excluded.append(Terms("owner", wanted.excluded))
        if wanted.documents == All():
            return All(but=excluded, within=[wanted.unsplit])
        # A passage lacks its document's fields, so the documents that match are listed first.
        matching = self._queries.documents(All(within=[wanted.documents, Terms("kind", [SPLIT])]))
        owners = Terms("owner", self._snapshot.all_numbers("sequence", matching))
        unsplit = All(but=[Terms("kind", [PASSAGE])], within=[wanted.documents])
        return All(but=excluded, within=[Either([unsplit, owners]), wanted.unsplit])

    def _candidates(self, hits: Sequence[tuple[Any, DocAddress]]) -> list[Candidate]:
        snapshot, addresses = self._snapshot, [address for _, address in hits]
        owners = snapshot.numbers("owner", addresses) if self._uses_passages else [None] * len(hits)
        return [
            Candidate(key, None, score)
            if owner is None
            else Candidate(owner, (address.segment_ord, address.doc), score)
            for (score, address), key, owner in zip(hits, snapshot.numbers("sequence", addresses), owners, strict=True)
        ]

    def _facet(self, query: Query, columns: dict[Kind, str]) -> list[FacetValue]:
        counts: Counter[str] = Counter()
        for kind, column in columns.items():
            terms = {"field": column, "size": FACET_VALUES, "segment_size": FACET_CANDIDATES}
            for bucket in self._snapshot.searcher.aggregate(query, {"facet": {"terms": terms}})["facet"]["buckets"]:
                counts[label(kind, bucket["key"])] += bucket["doc_count"]
        return commonest(counts)

    def _stored(self, key: int, record: StoredDocument) -> Stored:
        document, settings = record.document(), self._settings
        fields = {
            name: value for name, value in document.fields.items() if settings.field(name).returnable is not False
        }
        title = None if settings.field("title").returnable is False else document.title
        shown = Document(record.id, title, document.content if settings.field("content").returnable else None, fields)
        return Stored(
            key, record.source, shown, settings.visible(document), language_of(document, self._layout.language)
        )
