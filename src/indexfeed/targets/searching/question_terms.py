"""Lowers a question to a condition that any of its words can match."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from indexfeed.model.contracts.search import Words
from indexfeed.targets.searching.analysis import SOUTHEAST_ASIAN, UNSPACED, words_of
from indexfeed.targets.searching.catalog import Catalog, IndexField
from indexfeed.targets.searching.conditions import AnyWord, Condition, Prefix
from indexfeed.targets.searching.lowering import in_each_language
from indexfeed.targets.searching.stop_words import is_stop_word
from indexfeed.targets.searching.words import FIELD_WEIGHT

_TITLE_WEIGHT = 0.6
"""A title's score is added to the text's, which mostly has the same words."""
_PAIR_WEIGHT = 0.25
"""For two words that stand side by side as in the question. Their own scores count as well."""
_MOST_PAIRS = 20
_MOST_CODES = 5
_UNSPACED_RUN = re.compile(f"([{UNSPACED}]+)")
_HAS_MARKS = re.compile(f"[{SOUTHEAST_ASIAN}]")
_CODE = re.compile(r"(?=\S*\d)[A-Za-z\d]+(?:[-_./#][A-Za-z\d]+)*")
_QUANTITY = re.compile(r"\d{1,4}(?:[-./]\d{1,2}){0,2}(?:-?[a-z]+)?")  # 2024, 1.5, 10-20, 3rd, 100mb, 30-day


class QuestionTerms(NamedTuple):
    words: list[str]
    """Not stemmed. The most telling come first."""
    grams: list[str]
    """Short runs of a script that has no spaces, each of which stands in for a word."""
    pairs: list[str]
    prefixes: list[str]

    def highlights(self) -> list[Words]:
        plain = [Words(text) for text in (*self.words, *self.grams)]
        return plain + [Words(start, prefix=True) for start in self.prefixes]

    def is_empty(self) -> bool:
        return not (self.words or self.grams or self.prefixes)


def terms_of(question: Sequence[Words], catalog: Catalog) -> QuestionTerms:
    in_order, grams, prefixes = list[str](), list[str](), list[str]()
    for node in question:
        pieces = _UNSPACED_RUN.split(node.text)
        grams += [gram for run in pieces[1::2] for gram in _grams(run)]
        words = words_of(" ".join(pieces[::2]))
        if node.prefix and words and not pieces[1::2]:
            prefixes.append(words.pop())
        in_order += words
    # The question's language is the one that has most of its common words. "die" says nothing in German only.
    languages = [catalog.language, *catalog.other_languages(), "english"]
    language = max(languages, key=lambda one: sum(is_stop_word(word, one) for word in in_order))
    counts = Counter(word for word in in_order if not is_stop_word(word, language))
    if not (counts or grams or prefixes):
        counts = Counter(in_order)
    pairs = [" ".join(pair) for pair in pairwise(in_order) if all(word in counts for word in pair)]
    return QuestionTerms(
        sorted(counts, key=lambda word: (-counts[word], -len(word))),
        list(dict.fromkeys(grams)),
        list(dict.fromkeys(pairs)) if len(pairs) <= _MOST_PAIRS else [],
        list(dict.fromkeys(prefixes))[:_MOST_PAIRS],
    )


def codes_in(question: Sequence[Words]) -> list[Words]:
    """What looks like a part number, an error code or a ticket's key. A model knows nothing of these."""
    texts = (found[0] for node in question for found in _CODE.finditer(node.text[:200]))
    codes = (text for text in texts if len(text) >= 4 and re.search(r"\d", text) and not _QUANTITY.fullmatch(text))
    return [Words(code) for code in dict.fromkeys(codes)][:_MOST_CODES]


def any_term(terms: QuestionTerms, catalog: Catalog) -> Condition:
    return _any_term_in(_text_fields(catalog), terms, catalog)


def any_term_in_other_fields(terms: QuestionTerms, catalog: Catalog) -> Condition:
    """In those that a passage lacks: all but the title and the content."""
    main = {field.name for name in ("title", "content") for field in catalog.fields(name)}
    others = [field for field in _text_fields(catalog) if field.name not in main]
    return _any_term_in(others, terms._replace(pairs=[]), catalog)


def _text_fields(catalog: Catalog) -> list[IndexField]:
    fields = [_reweighted(field) for field in catalog.default_fields(lambda field: False) if field.kind == "text"]
    return sorted(fields, key=lambda field: -field.weight)


def _any_term_in(fields: list[IndexField], terms: QuestionTerms, catalog: Catalog) -> Condition:
    """A question that is too long for the index loses its last fields first, and then its least telling words."""
    budget = catalog.max_clauses // (1 + len(catalog.other_languages()))
    size = len(terms.words) + len(terms.grams) + len(terms.prefixes)
    fields = fields[: max(1, (budget - _MOST_PAIRS) // max(1, size))]
    grams = terms.grams[: budget // 2]
    text = " ".join(terms.words[: budget - len(grams)])

    def choices(language: str | None) -> list[Condition]:
        found: list[Condition] = []
        for field in fields:
            if text:
                whole = catalog.phrase(field, text, language)
                found.append(AnyWord(whole.field, whole.text, whole.weight, whole.language))
            found += [catalog.phrase(field, gram, language) for gram in grams]
            found += [Prefix(field.name, "", start, field.weight) for start in terms.prefixes]
        for field in fields[:1]:
            found += [catalog.phrase(field._replace(weight=_PAIR_WEIGHT), pair, language) for pair in terms.pairs]
        return found

    return in_each_language(catalog, choices)


def _reweighted(field: IndexField) -> IndexField:
    if field.weight > 1:
        return field._replace(weight=_TITLE_WEIGHT)
    return field if field.weight == 1 else field._replace(weight=FIELD_WEIGHT / 2)


def _grams(run: str) -> Iterator[str]:
    size = 4 if _HAS_MARKS.match(run) else 2  # a Thai syllable has several characters
    for start in range(max(1, len(run) - size + 1)):
        yield run[start : start + size]
