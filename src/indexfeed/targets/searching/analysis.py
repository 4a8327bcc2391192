"""Turns text into terms, in the same way for indexing and for searching."""

import re
import threading
import unicodedata
from collections.abc import Sequence
from itertools import filterfalse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tantivy import TextAnalyzer

_CJK = "\u3005-\u3007\u3041-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003134f"
SOUTHEAST_ASIAN = "\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
UNSPACED = _CJK + SOUTHEAST_ASIAN
"""Han, kana, Hangul, Thai, Lao, Burmese and Khmer. Each character is a term, and a word is searched for as a phrase."""

_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
_CJK_RUN = re.compile(f"[{_CJK}]+")
_SOUTHEAST_ASIAN_RUN = re.compile(f"[{SOUTHEAST_ASIAN}]+")
# A tokenizer drops a lone vowel or tone mark, and then the Thai for rice, news and white are one word. So each mark
# is indexed as a letter of the Yi script.
_MARKS = [code for code in range(0x0E01, 0x17D4) if unicodedata.category(chr(code)).startswith("M")]
_MARKS_AS_LETTERS = {code: 0xA000 + number for number, code in enumerate(_MARKS)}
_ARABIC_MARKS = re.compile("[\u0640\u064b-\u0655\u0670]+")
_NEEDS_MORE = re.compile(f"[\u0622-\u0670{SOUTHEAST_ASIAN}]")
_WITHOUT_HAMZA = str.maketrans("أإآؤئ", "اااوي")
# Accents are removed only from Latin and Greek letters. In other scripts a mark makes another letter, as in й or が.
_ACCENTS = re.compile("(?<=[A-Za-z\u0370-\u03ff])[\u0300-\u036f]+")
# Letters that Unicode does not decompose, and the Greek final sigma.
_PLAIN = {"ß": "ss", "æ": "ae", "œ": "oe", "þ": "th"} | dict(zip("øđðłħŧıŋς", "oddlhtinσ", strict=True))
_ODD_LETTERS = re.compile(f"[{''.join(_PLAIN)}]")
_LONGEST_TERM = 130  # bytes; a SHA-512 in hex still counts as a word
_per_thread = threading.local()


def unaccented(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


def prepare(text: str) -> str:
    """Text ready for the analyzer: in lower case, without accents, and with spaces where its script has none.

    Done here, once for the text, this costs a fraction of what tantivy's filters and regex tokenizer do for each word.
    """
    if text.isascii():
        return text.lower()
    if "\n" not in text:
        return _folded(text)
    lines = text.split("\n")  # in many texts, only a few have anything to fold
    folded = iter(_folded("\n".join(filterfalse(str.isascii, lines))).split("\n"))
    return "\n".join([line.lower() if line.isascii() else next(folded) for line in lines])


def _folded(text: str) -> str:
    text = prepare_for_format_1(text).replace("ё", "е")
    if _NEEDS_MORE.search(text):
        text = _ARABIC_MARKS.sub("", text).translate(_WITHOUT_HAMZA)
        text = _SOUTHEAST_ASIAN_RUN.sub(lambda run: f" {' '.join(run[0].translate(_MARKS_AS_LETTERS))} ", text)
    return text


def prepare_for_format_1(text: str) -> str:
    """The first steps of `prepare`, which are all that a local index of format 1 has had."""
    text = _ODD_LETTERS.sub(lambda letter: _PLAIN[letter[0]], unaccented(text).lower())
    return _CJK_RUN.sub(lambda run: f" {' '.join(run[0])} ", text)


def prepare_all(texts: Sequence[str]) -> list[str]:
    if all(map(str.isascii, texts)):
        return list(map(str.lower, texts))
    return list(map(prepare, texts))


def has_unspaced(text: str) -> bool:
    return bool(_UNSPACED_CHARACTER.search(text))


def words_of(text: str) -> list[str]:
    return stems_of(text, "none")


def stems_of(text: str, language: str) -> list[str]:
    return words_analyzer(language).analyze(prepare(text))


def words_analyzer(language: str) -> "TextAnalyzer":
    """The calling thread's own, since an analyzer cannot be shared."""
    analyzers = vars(_per_thread)
    if language not in analyzers:
        analyzers[language] = _build(language)
    return analyzers[language]  # type: ignore[no-any-return]


def _build(language: str) -> "TextAnalyzer":
    from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

    builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.remove_long(_LONGEST_TERM))
    return (builder if language == "none" else builder.filter(Filter.stemmer(language))).build()
