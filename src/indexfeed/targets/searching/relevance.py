"""BM25 over a few texts, for passages that the index could not rank against each other."""

import math
from collections import Counter
from collections.abc import Sequence

from indexfeed.targets.searching.analysis import prepare, stems_of, words_of
from indexfeed.targets.searching.question_terms import QuestionTerms

_K1, _B = 1.2, 0.75


def relevance(terms: QuestionTerms, texts: Sequence[tuple[str, str]]) -> list[float]:
    """A score for each text and its language. The texts themselves say how rare a word is."""
    words = " ".join(terms.words)
    wanted = {language: stems_of(words, language) for language in {language for _, language in texts}}
    grams = [prepare(gram).strip() for gram in terms.grams]
    rows, lengths = [], []
    for text, language in texts:
        stems = Counter(stems_of(text, language))
        row = [stems[stem] for stem in wanted[language]]
        if grams:
            row += map(prepare(text).count, grams)
        row += [sum(word.startswith(start) for word in words_of(text)) for start in terms.prefixes]
        rows.append(row)
        lengths.append(stems.total())
    rarities = [inverse_frequency(sum(map(bool, column)), len(rows)) for column in zip(*rows, strict=True)]
    average = max(1, sum(lengths) / max(1, len(lengths)))
    scores = []
    for row, length in zip(rows, lengths, strict=True):
        damping = _K1 * (1 - _B + _B * length / average)
        scores.append(sum(rarity * count / (count + damping) for rarity, count in zip(rarities, row, strict=True)))
    return scores


def inverse_frequency(having: float, total: float) -> float:
    return math.log(1 + (max(total - having, 0) + 0.5) / (having + 0.5))
