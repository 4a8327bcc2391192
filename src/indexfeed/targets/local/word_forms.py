"""Finds the words of the index that have the same stem as a query's word.

The index holds words as they were written, and is stemmed only here. So a prefix finds exactly the words that begin
so, each document can have its own language, and indexing runs no stemmer.
"""

from functools import lru_cache
from itertools import product

from tantivy import Searcher

from indexfeed.targets.searching.analysis import words_analyzer

_ARABIC_PREFIXES = [first + second for first in ("", "و", "ف") for second in ("", "ال", "بال", "كال", "لل", *"بكس")]
_IRREGULAR_ENGLISH = {"sky": ["skies"]} | {f"{letter}ie": [f"{letter}ying"] for letter in "dhltv"}
_ARABIC_PERSONS = ["يست", "تست", "نست"]
_LONGEST_START = 7


class WordForms:
    """For one commit. Thread-safe."""

    def __init__(self, searcher: Searcher) -> None:
        self._searcher = searcher
        self.of = lru_cache(20_000)(self._of)

    def _of(self, field: str, word: str, language: str) -> tuple[str, ...]:
        """The field's terms that share the word's stem. `field` must be a text field."""
        if language == "none" or len(word) == 1 or word[-1].isdigit():
            return (word,) if self._searcher.doc_freq(field, word) else ()
        stemmer = words_analyzer(language)
        [stem] = stemmer.analyze(word)
        terms = {
            term for start in beginnings(stem, language) for term, _ in self._searcher.terms_with_prefix(field, start)
        }
        if self._searcher.doc_freq(field, word):
            terms.add(word)
        candidates = sorted(terms)
        stems = stemmer.analyze(" ".join(candidates))
        return tuple(term for term, its_stem in zip(candidates, stems, strict=True) if its_stem == stem)


def beginnings(stem: str, language: str) -> list[str]:
    """How a word with this stem can begin. A stemmer cuts a word's end, and may change its last letters."""
    if language == "english":
        start = stem[:-1] if len(stem) > 2 and stem[-1] in "eil" else stem  # hoping, happy, possibility
        return [start, *_IRREGULAR_ENGLISH.get(stem, ())]
    if language == "dutch":  # it also removes "ge" from the start or the middle, and doubles vowels
        starts = [stem[:2], stem[0] + stem[2:3]] if stem[0] == stem[1:2] else [stem[:2]]
        return [*starts, *(f"ge{start}" for start in starts), f"{stem[0]}ge"]
    if language == "arabic":
        starts = [stem[:2], *(_ARABIC_PERSONS if stem.startswith("است") else ())]
        return [prefix + start for prefix in _ARABIC_PREFIXES for start in starts]
    if language == "turkish" and len(stem) == 2:  # it hardens the last consonant
        return [stem[0]]
    start = stem[: max(2, len(stem) - (2 if len(stem) > 4 else 1))]
    if language == "german":  # it takes ae, oe and ue for umlauts
        spellings = [(letter, f"{letter}e") if letter in "aou" else (letter,) for letter in start[:_LONGEST_START]]
        return list(map("".join, product(*spellings)))
    return [start]
