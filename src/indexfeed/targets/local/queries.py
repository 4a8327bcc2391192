"""Translates conditions to tantivy queries, and adds the filters for the job and the reader."""

import math
from collections.abc import Collection, Sequence
from itertools import chain, product
from typing import TypeAlias

from tantivy import FieldType, Occur, Query

from indexfeed.targets.local.layout import LAYOUT_KEY, PASSAGE, SPLIT, Layout, by_spelling
from indexfeed.targets.local.store import Snapshot, union
from indexfeed.targets.searching.analysis import prepare_for_format_1, words_analyzer, words_of
from indexfeed.targets.searching.conditions import (
    All,
    AnyWord,
    Between,
    Condition,
    Either,
    Exists,
    Fuzzy,
    Ids,
    Phrase,
    Prefix,
    Terms,
)
from indexfeed.targets.searching.relevance import inverse_frequency

Clause: TypeAlias = tuple[Occur, Query]
Forms: TypeAlias = Sequence[str]
"""The terms that count as one word."""

_OTHER_FORMS = 0.35
"""What a word's other forms add to the score of its best one. BM25 gives about as much for a repeat."""
_MOST_PHRASES = 24
_MOST_ENDINGS = 5000
_FEW_PRINCIPALS = 200
_LOOKED_UP_AT_ONCE = 30
_FEW_PRESENT = 4


class QueryBuilder:
    """For one reader."""

    def __init__(
        self, snapshot: Snapshot, layout: Layout, job: str, principals: Collection[str] | None, barred: Collection[str]
    ) -> None:
        self._snapshot = snapshot
        self._schema = snapshot.schema
        self._layout = layout
        self._principals = principals
        self._filters = self._filters_for(job, principals, barred)

    def documents(self, condition: Condition) -> Query:
        """The user's query inside the job's and the reader's filters. The filters do not affect the score."""
        return self._filtered(condition, PASSAGE)

    def passages(self, condition: Condition) -> Query:
        """The same, for passages and the documents that are their own passage."""
        return self._filtered(condition, SPLIT)

    def most_readable(self) -> int | None:
        """At least as many as the reader may read, if that is quicker to tell than to count."""
        searcher = self._snapshot.searcher
        if self._principals is None:
            return searcher.num_docs
        if len(self._principals) > _FEW_PRINCIPALS:
            return None
        return sum(searcher.doc_freq("allow", principal) for principal in self._principals)

    def _filtered(self, condition: Condition, unwanted: str) -> Query:
        clauses = [*self._clauses(All([condition])), *self._filters]
        if self._layout.has_passages:
            clauses.append((Occur.MustNot, self._snapshot.term("kind", unwanted)))
        return _all(clauses)

    def _filters_for(self, job: str, principals: Collection[str] | None, barred: Collection[str]) -> list[Clause]:
        # The layout is stored as a document, which the job's filter and the reader's filter both exclude.
        # Add no filter that is not needed: each one slows a broad search by a third.
        clauses = []
        if self._snapshot.jobs() != [job]:
            clauses.append((Occur.Must, Query.const_score_query(self._snapshot.term("job", job), 0)))
        elif principals is None:
            clauses.append((Occur.MustNot, self._snapshot.term("key", LAYOUT_KEY)))
        if principals is not None:
            spelt = by_spelling(principals)
            allow, deny = self._naming("allow", spelt), self._naming("deny", spelt, by_spelling(barred))
            clauses += [(Occur.Must, Query.const_score_query(allow, 0)), (Occur.MustNot, deny)]
        return clauses

    def _naming(self, side: str, *spelt: dict[str, set[str]]) -> Query:
        """Matches documents whose `side` of the ACL names one of the principals.

        Each principal costs time even if no document has it, so spellings that the index never held are left out.
        """
        known = self._layout.spellings.get(side)
        wanted = (some for one in spelt for spelling, some in one.items() if known is None or spelling in known)
        names = list(chain.from_iterable(wanted))
        if len(names) <= _LOOKED_UP_AT_ONCE:  # a set marks all of its documents first, however few the search needs
            present = [name for name in names if self._snapshot.searcher.doc_freq(side, name)]
            if len(present) <= _FEW_PRESENT:
                return self._snapshot.any_of(side, present)
        return Query.term_set_query(self._schema, side, names)

    def _translate(self, condition: Condition) -> Query:
        match condition:
            case Phrase(field, text, weight, language):
                return _weighted(self._phrase(field, self._forms(field, text, language)), weight)
            case AnyWord(field, text, weight, language):
                distinct = dict.fromkeys(filter(None, self._forms(field, text, language)))
                return _weighted(union([self._word(field, forms) for forms in distinct]), weight)
            case Fuzzy(field, word, edits):
                return Query.fuzzy_term_query(self._schema, field, word, distance=edits)
            case Prefix(field, before, start, weight):
                return _weighted(self._prefix(field, before, start), weight)
            case Terms("sequence", numbers) if self._layout.format == 1:  # where it is only a column
                return union([Query.range_query(self._schema, "sequence", FieldType.Unsigned, n, n) for n in numbers])
            case Terms(field, values):
                return self._snapshot.any_of(field, values)
            case Between(field, low, high):
                first = -math.inf if low is None else low
                last = math.inf if high is None else high
                return Query.range_query(self._schema, field, FieldType.Float, first, last)
            case Exists(field):
                return Query.exists_query(field)
            case Ids(ids):
                return Query.term_set_query(self._schema, "key", list(ids))
            case Either(parts, True) if parts:
                return Query.disjunction_max_query([self._translate(part) for part in parts])
            case Either(parts):
                return union([self._translate(part) for part in parts])
            case All():
                return _all(self._clauses(condition))

    def _clauses(self, condition: All, scored: bool = True) -> list[Clause]:
        """Nested `All`s become one list, so that an empty one costs nothing."""
        clauses = [(Occur.MustNot, self._translate(part)) for part in condition.but]
        for parts, counts in ((condition.parts, scored), (condition.within, False)):
            for part in parts:
                if isinstance(part, All):
                    clauses += self._clauses(part, counts)
                elif counts:
                    clauses.append((Occur.Must, self._translate(part)))
                else:
                    clauses.append((Occur.Must, Query.const_score_query(self._translate(part), 0)))
        return clauses

    def _forms(self, field: str, text: str, language: str | None) -> list[Forms]:
        language = language or self._layout.language
        if self._layout.format == 1:
            return [(stem,) for stem in words_analyzer(language).analyze(prepare_for_format_1(text))]
        listed = "vocabulary" if field.startswith("words.") else field
        return [self._snapshot.word_forms.of(listed, word, language) for word in words_of(text)]

    def _word(self, field: str, forms: Forms) -> Query:
        """Each form scores as if it were as common as all of them together."""
        terms = [Query.term_query(self._schema, field, form, "freq") for form in forms]
        if len(terms) == 1:
            return terms[0]
        total = self._snapshot.searcher.num_docs
        counts = [self._snapshot.searcher.doc_freq(field, form) for form in forms]
        together = self._rarity(counts)
        pairs = zip(terms, counts, strict=True)
        evened = [Query.boost_query(term, together / inverse_frequency(count, total)) for term, count in pairs if count]
        return Query.disjunction_max_query(evened, _OTHER_FORMS) if evened else Query.empty_query()

    def _rarity(self, counts: Sequence[int]) -> float:
        """Of a word whose forms are in this many documents each, independently."""
        total = self._snapshot.searcher.num_docs
        lacking = math.prod(max(0, 1 - count / total) for count in counts)
        return inverse_frequency(total * (1 - lacking), total)

    def _phrase(self, field: str, words: Sequence[Forms]) -> Query:
        if not words or not all(words):
            return Query.empty_query()
        if len(words) == 1:
            return self._word(field, words[0])
        if math.prod(map(len, words)) == 1:
            return Query.phrase_query(self._schema, field, [forms[0] for forms in words])
        searcher = self._snapshot.searcher
        counts = [{form: count for form in forms if (count := searcher.doc_freq(field, form))} for forms in words]
        if not all(counts):
            return Query.empty_query()
        if field.startswith("words."):
            return self._phrase_in_json(field, counts)
        query = Query.regex_phrase_query(self._schema, field, ["|".join(forms) for forms in words])
        # tantivy scores each pattern as a word that no document has.
        rarity = sum(self._rarity(list(one.values())) for one in counts)
        return Query.boost_query(query, rarity / (len(words) * inverse_frequency(0, searcher.num_docs)))

    def _phrase_in_json(self, field: str, counts: Sequence[dict[str, int]]) -> Query:
        """A JSON field takes no patterns, so each combination of forms is a phrase of its own.

        They are built up word by word, and those that no document has are dropped on the way.
        """
        phrases = [[form] for form in counts[0]]
        for forms in counts[1:]:
            phrases = [[*phrase, form] for phrase, form in product(phrases, forms)]
            if len(phrases) > _MOST_PHRASES:
                phrases = [
                    one for one in phrases if self._snapshot.count(Query.phrase_query(self._schema, field, [*one]))
                ]
        queries = [Query.phrase_query(self._schema, field, [*one]) for one in phrases]
        return Query.disjunction_max_query(queries) if queries else Query.empty_query()

    def _prefix(self, field: str, before: str, start: str) -> Query:
        schema, searcher = self._schema, self._snapshot.searcher
        anywhere = Query.fuzzy_term_query(schema, field, start, distance=0, prefix=True)
        if not before:
            return anywhere
        is_old, is_json = self._layout.format == 1, field.startswith("words.")
        terms = words_analyzer(self._layout.language if is_old else "none").analyze(before)
        if is_old and is_json:  # its words cannot be listed, and this takes the first 50 of each segment
            return Query.phrase_prefix_query(schema, field, [*terms, start])
        first = self._phrase(field, [(term,) for term in terms])
        if not self._snapshot.count(first):
            return Query.empty_query()
        listed = "vocabulary" if is_json else field
        endings = [term for term, _ in searcher.terms_with_prefix(listed, start, first, _MOST_ENDINGS + 1)]
        if len(endings) > _MOST_ENDINGS:  # then the last word may stand anywhere in the field
            return first.and_must_match(anywhere)
        return Query.const_score_query(union([Query.phrase_query(schema, field, [*terms, end]) for end in endings]), 1)


def _weighted(query: Query, weight: float) -> Query:
    return query if weight == 1 else Query.boost_query(query, weight)


def _all(clauses: list[Clause]) -> Query:
    if all(occur == Occur.MustNot for occur, _ in clauses):  # tantivy finds nothing for a query that only excludes
        clauses = [(Occur.Must, Query.all_query()), *clauses]
    return clauses[0][1] if len(clauses) == 1 else Query.boolean_query(clauses)
