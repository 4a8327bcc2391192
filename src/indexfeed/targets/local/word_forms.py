"""Finds the words of the index that have the same stem as a query's word.

The index holds words as they were written, and is stemmed only here. So a prefix finds exactly the words that begin
so, each document can have its own language, and indexing runs no stemmer.
"""

from collections.abc import Iterator
from functools import lru_cache

from tantivy import Searcher

from indexfeed.targets.searching.analysis import words_analyzer

_ARABIC_PREFIXES = [first + second for first in ("", "و", "ف") for second in ("", "ال", "بال", "كال", "لل", *"بكس")]
_ENGLISH_STEMS_OF_OTHER_WORDS = {"die": "dying", "lie": "lying", "tie": "tying", "sky": "skies"}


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


def beginnings(stem: str, language: str) -> Iterator[str]:
    """How a word with this stem can begin. A stemmer cuts a word's end, and may change its last letters."""
    if language == "arabic":
        yield from (prefix + stem[: max(2, len(stem) - 1)] for prefix in _ARABIC_PREFIXES)
    elif language == "english":
        yield stem[:-1] if len(stem) > 2 and stem[-1] in "eil" else stem  # hoping, happy, possibility
        if stem in _ENGLISH_STEMS_OF_OTHER_WORDS:
            yield _ENGLISH_STEMS_OF_OTHER_WORDS[stem]
    else:
        yield stem[: max(2, len(stem) - (2 if len(stem) > 4 else 1))]
