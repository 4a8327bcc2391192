"""A search server's index, as one reader sees it."""

from array import array
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from indexfeed.model.content.document import Document, Passage
from indexfeed.model.contracts.search import Everything, FacetValue, Search
from indexfeed.model.contracts.vectors import Meaning
from indexfeed.targets.engines.catalog import EngineCatalog, PassageCatalog
from indexfeed.targets.engines.codec import Codec, single
from indexfeed.targets.engines.ids import EngineIds
from indexfeed.targets.engines.naming import ADDED_NAMES, SPLIT, VALUE_KINDS, Names
from indexfeed.targets.engines.passages import VECTOR_ONLY, WITH_TEXT, passage_in
from indexfeed.targets.engines.server import Kind, PassageHit, Schema, Server, Sort, Values
from indexfeed.targets.engines.settings import EngineSettings
from indexfeed.targets.searching.columns import label
from indexfeed.targets.searching.conditions import All, Condition, Either, Ids, Terms
from indexfeed.targets.searching.facets import commonest
from indexfeed.targets.searching.languages import language_of
from indexfeed.targets.searching.question_terms import QuestionTerms, any_term
from indexfeed.targets.searching.relevance import relevance
from indexfeed.targets.searching.view import Candidate, IndexView, Key, Page, PassageFilter, Stored

_NUMBERS = ("integer", "number")
_COMPARED = 10
_IS_SPLIT = Terms(SPLIT, ["yes"])


@dataclass
class EngineView(IndexView):
    """A document's key is the engine's id. A passage has no permissions but those of the document that it is in."""

    server: Server
    settings: EngineSettings
    names: Names
    schema: Schema
    codec: Codec
    ids: EngineIds
    catalog: EngineCatalog
    readable: Condition

    def __post_init__(self) -> None:
        self.passage_catalog = PassageCatalog(self.catalog, self.server.passage_field)

    def page(self, condition: Condition, request: Search) -> Page:
        facets = request.countable(lambda name: self.catalog.exact(name, "facet"))
        wanted = list(dict.fromkeys(field for fields in facets.values() for field in fields))
        found = self.server.search(condition, self.readable, request.limit, request.offset, self._sort(request), wanted)
        counted = {name: _ranked(fields, found.facets) for name, fields in facets.items()}
        return Page(found.total, [self._stored(id, held) for id, held in found.hits], counted)

    def matching(self, condition: Condition) -> Iterator[tuple[str, str]]:
        for batch in self.server.documents(All([condition, self.readable])):
            for engine_id, held in batch:
                stored = self._stored(engine_id, held)
                yield stored.source, stored.document.id

    def ranked(self, condition: Condition, limit: int) -> dict[Key, float]:
        return dict(self.server.ranked(condition, self.readable, limit).items())

    def among(self, keys: Sequence[Key]) -> Condition:
        return All(within=[Ids(list(map(str, keys)))])

    def by_words(self, terms: QuestionTerms, wanted: PassageFilter, limit: int) -> list[Candidate]:
        has_passages, within = self.names.holds_passages(self.schema), self._within(wanted)
        words = All() if terms.is_empty() else any_term(terms, self.catalog)
        unsplit = All([within, wanted.unsplit], but=[_IS_SPLIT] if has_passages else [])
        whole = [Candidate(id, None, score) for id, score in self.server.ranked(words, unsplit, limit).items()]
        if not has_passages:
            return whole
        words = All() if terms.is_empty() else any_term(terms, self.passage_catalog)
        query = All([words], within=[wanted.passages, self._of_kind(WITH_TEXT)])
        passages = _candidates(self.server.passages(query, within, limit))
        if whole and passages:
            factor = self._to_scale_of_passages(terms, whole[:_COMPARED], passages[:_COMPARED])
            whole = [one._replace(score=one.score * factor) for one in whole]
        return sorted([*whole, *passages], key=lambda one: -one.score)[:limit]

    def by_meaning(self, meaning: Meaning, wanted: PassageFilter, limit: int) -> list[Candidate]:
        model = meaning.vectors.model
        if not self.names.holds_passages(self.schema) or model not in self.schema.models:
            return []
        among = All() if wanted.passages == All() else Either([wanted.passages, self._of_kind(VECTOR_ONLY)])
        within = All([self._within(wanted), wanted.unsplit])
        return _candidates(self.server.nearest(model, array("b", meaning.vector).tolist(), among, within, limit))

    def read(self, passage: Hashable) -> Passage:
        assert isinstance(passage, Passage)  # it came with the search, which saves a request
        return passage

    def _within(self, wanted: PassageFilter) -> Condition:
        return All([self.readable, wanted.documents], but=[self.among(wanted.excluded)] if wanted.excluded else [])

    def _of_kind(self, kind: str) -> Condition:
        return Terms(self.server.passage_field("kind"), [kind])

    def _to_scale_of_passages(self, terms: QuestionTerms, whole: list[Candidate], passages: list[Candidate]) -> float:
        """The server scores the two from different fields, whose statistics differ. So the best are scored again."""
        found = self.page(self.among([one.key for one in whole]), Search(Everything(), len(whole))).documents
        texts = [f"{one.searched.title or ''} {one.searched.content or ''}" for one in found]
        texts += [
            f"{one.passage.heading or ''} {one.passage.text}" for one in passages if isinstance(one.passage, Passage)
        ]
        default = self.catalog.language
        scores = relevance(terms, [(text, language_of(Document("", content=text), default)) for text in texts])
        ours = sum(scores[: len(found)]), sum(scores[len(found) :])
        theirs = sum(one.score for one in whole), sum(one.score for one in passages)
        return (ours[0] / theirs[0]) / (ours[1] / theirs[1]) if all([*ours, *theirs]) else 1.0

    def _sort(self, request: Search) -> Sort | None:
        if not request.sort:
            return None
        fields = self.catalog.exact(request.sort, "sort")
        best = min(fields.values(), key=(*VALUE_KINDS, "keyword", "other").index)
        alike = [name for name, kind in fields.items() if kind == best or (kind in _NUMBERS and best in _NUMBERS)]
        return Sort(alike, best in ("text", "keyword"), request.descending)

    def _stored(self, engine_id: str, held: Values) -> Stored:
        own = self.names.own
        source, id = (single(held.get(name or "")) for name in (own.source, own.id))
        parsed = {one: found for one in self.catalog.sources() if (found := self.ids.parse(one, engine_id))}
        source = str(source or min(parsed, key=lambda one: len(parsed[one]), default=""))
        document = Document(str(id or parsed.get(source, engine_id)))
        with suppress(ValueError, TypeError, ArithmeticError):  # an altered record should not end the search
            document = self.codec.document(document.id, held)
        document.fields = {name: one for name, one in document.fields.items() if not self.names.is_left_out(name)}
        if not own.record:
            document.fields = self._fields({name: value for name, value in held.items() if name not in ADDED_NAMES})
        language = language_of(document, self.catalog.language) if self.catalog.other_languages() else None
        return Stored(engine_id, source, replace(document, content=None), document, language or self.catalog.language)

    def _fields(self, held: Values) -> Values:
        """The document's fields as the engine stores them, for an index that has no record field."""
        ours = {theirs: name for name, theirs in self.settings.fields.items()}
        names = {name: ours.get(name) or name.removesuffix("__field") for name in held if name not in self.names.own}
        return {ours: held[name] for name, ours in names.items() if not self.names.is_left_out(ours)}


def _ranked(fields: dict[str, Kind], found: dict[str, list[tuple[object, int]]]) -> list[FacetValue]:
    counts: Counter[str] = Counter()
    for field, kind in fields.items():
        for value, count in found[field]:
            counts[_label(kind, value)] += count
    return commonest(counts)


def _label(kind: Kind, value: object) -> str:
    if kind == "boolean":
        return "true" if value else "false"
    if isinstance(value, int | float) and kind in ("date", "number"):
        return label("date", value / 1000) if kind == "date" else label("number", float(value))
    return str(value)


def _candidates(hits: Sequence[PassageHit]) -> list[Candidate]:
    candidates = []
    for hit in hits:
        key = str(hit.values.get("key"))
        candidates.append(Candidate(hit.id, passage_in(hit.values), hit.score, int(key) if key.isdecimal() else None))
    return candidates
