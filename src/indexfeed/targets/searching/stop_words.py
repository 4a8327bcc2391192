"""The words that a question has for its grammar's sake."""

from functools import cache

from indexfeed.targets.searching.analysis import words_of
from indexfeed.targets.searching.languages import COMMONEST_WORDS

_ASKING = {
    "english": "what which who whom whose when where why how do does did done doing can could should would will shall "
    "may might must have has had having been being were am i me my we our us you your he him his she her they them "
    "their its there these those or but if so than then such any some about into also please s t",
    "german": "was wer wie wo wann warum welche welcher welches ich man kann muss soll gibt es hat haben oder",
    "french": "quel quelle quels quelles quoi comment pourquoi quand ou je il l d qu peut faire en",
    "spanish": "cual cuales quien como cuando donde puedo hay o",
    "italian": "cosa quale chi come quando dove perche posso si o",
    "portuguese": "qual quais quem como quando onde posso se ou",
    "dutch": "wat wie hoe waar wanneer waarom welke ik kan is of",
    "russian": "и в во на не с со по к у о об из за от для а но или что как где когда кто почему какой какая какие "
    "я мы это ли",
}


def is_stop_word(word: str, language: str) -> bool:
    """Whether a question's word, as `words_of` gives it, says too little to rank by."""
    return word in _stop_words(language)


@cache
def _stop_words(language: str) -> frozenset[str]:
    return frozenset(words_of(" ".join([*COMMONEST_WORDS.get(language, ()), _ASKING.get(language, "")])))
