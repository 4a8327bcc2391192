"""Ranks passages and documents for a question, by fusing their scores for words and for meaning."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from statistics import median
from typing import TypeAlias, TypeVar

from indexfeed.model.contracts.search import Everything, Question, Words
from indexfeed.model.contracts.vectors import Meaning
from indexfeed.targets.searching.conditions import All, Condition
from indexfeed.targets.searching.lowering import Lowering
from indexfeed.targets.searching.question_terms import any_term, any_term_in_other_fields, codes_in, terms_of
from indexfeed.targets.searching.view import Candidate, IndexView, Key, PassageFilter

K = TypeVar("K", bound=Hashable)
_Place: TypeAlias = tuple[Key, Hashable]
"""A document and one of its passages, as a `Candidate` has them."""

DEPTH = 100
"""How many passages or documents the words put forward."""
_MEANING_DEPTH = 50
_DOCUMENTS = 20
"""Each signal is asked again until it has named this many, since one long document can fill a whole list."""
_RARE = 20
"""A code that more documents have is an ordinary word."""
_MOST_ROUNDS = 10
_FEEDBACK_PASSAGES = 3


class Ranking:
    """For one question and one reader."""

    def __init__(self, view: IndexView, question: Question) -> None:
        self._view = view
        self._question = question
        self.terms = terms_of(question.words, view.catalog)
        binding = Lowering(view.catalog).lower(question.binding)
        phrases = Lowering(view.catalog).lower(question.phrases)
        self._filter = PassageFilter(binding, phrases, Lowering(view.passage_catalog).lower(question.phrases))
        self._bound = All(within=[binding, phrases])
        self.by_words: Condition = self._bound
        """Matches the documents that have any of the question's words."""
        if not self.terms.is_empty():
            self.by_words = All([any_term(self.terms, view.catalog)], within=[self._bound])

    def passages(self, limit: int, per_document: int) -> list[Candidate]:
        """The best first, with scores from 0 to 1. There may be more than `limit`, and than `per_document`."""
        words = self._with_fields(self._by_words(limit, per_document))
        scores = self._fuse_passages(words, self._by_meaning(limit, per_document), self._rare_codes())
        return [Candidate(key, passage, score) for (key, passage), score in scores.items()]

    def documents(self) -> list[Candidate]:
        """The best first, each with its best passage if one was found. It is the same for every page of hits."""
        words, meaning, codes = self._by_words(_DOCUMENTS, 1), self._by_meaning(_DOCUMENTS, 1), self._rare_codes()
        # A whole document can have the words in its fields, or spread over its passages.
        whole = _on_scale_of(words, self._view.ranked(self.by_words, DEPTH))
        scores = _fused(_best_of([*whole.items(), *_by_document(words).items()]), _by_document(meaning))
        scores = _promoted(scores, [key for keys in codes.values() for key in keys])
        best: dict[Key, Hashable] = {}
        for key, passage in self._fuse_passages(words, meaning, codes):
            best.setdefault(key, passage)
        return [Candidate(key, best.get(key), score) for key, score in scores.items()]

    def _fuse_passages(
        self, words: Sequence[Candidate], meaning: Sequence[Candidate], codes: Mapping[Words, Sequence[Key]]
    ) -> dict[_Place, float]:
        scores = _fused(_by_passage(words), _by_passage(meaning))
        first: list[_Place] = []
        for code, keys in codes.items():
            having = list(_by_passage(self._having(code)))
            for key in set(keys) - {key for key, _ in having}:  # it has the code in a field
                having += [place for place in scores if place[0] == key][:1]
            first += having
        return _promoted(scores, first)

    def _by_words(self, wanted: int, per_document: int) -> list[Candidate]:
        return self._gather(partial(self._view.by_words, self.terms), DEPTH, wanted, per_document)

    def _with_fields(self, passages: list[Candidate]) -> list[Candidate]:
        """A long document's passages gain the score of its other fields, which a short document has in its own."""
        if self.terms.is_empty():
            return passages
        in_fields = All([any_term_in_other_fields(self.terms, self._view.catalog)], within=[self._bound])
        scores = self._view.ranked(in_fields, _DOCUMENTS)
        found = [one._replace(score=one.score + scores.get(one.key, 0)) if one.passage else one for one in passages]
        if self._question.phrases == Everything():  # or the passage that stands for the document might lack them
            keys = {one.key for one in passages}
            found += [Candidate(key, None, score) for key, score in scores.items() if key not in keys]
        return found

    def _by_meaning(self, wanted: int, per_document: int) -> list[Candidate]:
        view, meaning = self._view, self._question.meaning
        # A short question is a poor likeness of a passage. Its nearest readable passages make it a better one.
        nearest = view.by_meaning(meaning, self._filter, _FEEDBACK_PASSAGES) if meaning else []
        if not (meaning and nearest):
            return []
        vector = meaning.vectors.moved_towards(meaning.vector, [one.vector_key for one in nearest if one.vector_key])
        find = partial(view.by_meaning, Meaning(vector, meaning.vectors))
        return self._gather(find, max(_MEANING_DEPTH, wanted), wanted, per_document)

    def _gather(
        self, find: Callable[[PassageFilter, int], list[Candidate]], depth: int, wanted: int, per_document: int
    ) -> list[Candidate]:
        """Asks again without the documents that have had their share, until there are enough passages."""
        found: dict[_Place, Candidate] = {}
        full: list[Key] = []
        for _ in range(max(_MOST_ROUNDS, wanted // per_document)):
            some = find(self._filter._replace(excluded=tuple(full)), depth)
            found |= {(one.key, one.passage): one for one in some}
            counts = Counter(key for key, _ in found)
            before, full = full, [key for key, count in counts.items() if count >= per_document]
            usable = sum(min(count, per_document) for count in counts.values())
            if len(some) < depth or usable >= wanted or full == before:
                break
        return list(found.values())

    def _rare_codes(self) -> dict[Words, list[Key]]:
        """Each with the documents that have it."""
        found = {}
        for code in codes_in(self._question.words):
            having = All([Lowering(self._view.catalog).lower(code)], within=[self._bound])
            if 0 < len(keys := self._view.ranked(having, _RARE + 1)) <= _RARE:
                found[code] = list(keys)
        return found

    def _having(self, code: Words) -> list[Candidate]:
        view = self._view
        unsplit = All(within=[self._filter.unsplit, Lowering(view.catalog).lower(code)])
        passages = All(within=[self._filter.passages, Lowering(view.passage_catalog).lower(code)])
        return view.by_words(self.terms, self._filter._replace(unsplit=unsplit, passages=passages), _RARE)


def _on_scale_of(passages: Sequence[Candidate], whole: Mapping[Key, float]) -> dict[Key, float]:
    """A document that is its own passage has both scores, and so shows how the two compare."""
    ratios = [one.score / whole[one.key] for one in passages if one.passage is None and whole.get(one.key)]
    ratio = median(ratios) if ratios else 1.0
    return {key: score * ratio for key, score in whole.items()}


def _fused(words: Mapping[K, float], meaning: Mapping[K, float]) -> dict[K, float]:
    """The mean of the two scores, each scaled to between 0 and 1. The best come first."""
    signals = [_scaled(words, stretch=bool(meaning)), _scaled(meaning, stretch=True)]
    signals = [signal for signal in signals if signal]
    total: defaultdict[K, float] = defaultdict(float)
    for signal in signals:
        for key, score in signal.items():
            total[key] += score / len(signals)
    return _in_order(total)


def _scaled(scores: Mapping[K, float], stretch: bool = False) -> dict[K, float]:
    """The best becomes 1. With `stretch`, the last of a long list becomes 0, like all that the list left out."""
    high = max(scores.values(), default=0)
    low = min(scores.values()) if stretch and len(scores) >= _DOCUMENTS else 0
    return {key: (score - low) / (high - low) if high > low else 1.0 for key, score in scores.items()}


def _promoted(scores: Mapping[K, float], first: Sequence[K]) -> dict[K, float]:
    """Those in `first` get the upper half of the scores from 0 to 1, and all others the lower."""
    if not first:
        return dict(scores)
    halved = {key: score * 0.49 for key, score in scores.items()}
    return _in_order(halved | {key: 0.51 + halved.get(key, 0) for key in first})


def _in_order(scores: Mapping[K, float]) -> dict[K, float]:
    return dict(sorted(scores.items(), key=lambda pair: -pair[1]))


def _by_passage(candidates: Sequence[Candidate]) -> dict[_Place, float]:
    return {(one.key, one.passage): one.score for one in candidates}


def _by_document(candidates: Sequence[Candidate]) -> dict[Key, float]:
    return _best_of((one.key, one.score) for one in candidates)


def _best_of(scores: Iterable[tuple[K, float]]) -> dict[K, float]:
    best: dict[K, float] = {}
    for key, score in scores:
        best[key] = max(score, best.get(key, score))
    return best
