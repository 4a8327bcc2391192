"""The part of a hit's text that shows why it matched.

tantivy's own snippets are cut from the indexed text, which has lost its accents and gained spaces.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from html import escape
from typing import NamedTuple

from indexfeed.model.contracts.search import Words
from indexfeed.targets.searching.analysis import UNSPACED, prepare, stems_of, words_of

_LENGTH = 200
_LEAD = 40
_WINDOW = 2000
_WINDOWS_READ = 10
"""How many windows with a match are compared."""
_WINDOWS_COMPARED = 20
_LEADERS = (". . . .", "......")
"""The dots in a table of contents or an index."""
_WORD = re.compile(rf"[{UNSPACED}][\u3099\u309a]?|(?:[^\W_{UNSPACED}]|[\u0300-\u036f\u064b-\u0655\u0900-\u0dff])+")

Span = tuple[int, int]
Match = tuple[Span, int]
"""Where it is, and which of the wanted words it is."""


class Snippet(NamedTuple):
    html: str
    offset: int | None
    """Of its match in the content. None if it has no match there."""


class _Wanted(NamedTuple):
    stems: list[str]
    start: str | None
    """If set, the last word matches any word that begins so."""
    field: str | None

    def pattern(self) -> re.Pattern[str]:
        """What a prepared text must hold to match. Stemming may have changed a word's last letter."""
        starts = [stem[:-1] if len(stem) > 3 else stem for stem in self.stems]
        first, *others = map(re.escape, [*starts[:-1], self.start or starts[-1]])
        # The check for the start of a word comes after the letters, so that the search can skip to those.
        return re.compile(r"[^\W_]*[\W_]+".join([rf"{first}(?<![a-z\d]{first})", *others]))


class _Window(NamedTuple):
    words: int
    """How many of the wanted words it could have."""
    is_prose: bool
    matches: int
    start: int
    end: int


class Highlighter:
    """For the documents of one language."""

    def __init__(self, words: Sequence[Words], language: str) -> None:
        self._terms = lru_cache(50_000)(lambda word: list(zip(words_of(word), stems_of(word, language), strict=True)))
        self._wanted = [
            _Wanted(stems, words_of(one.text)[-1] if one.prefix else None, one.field and one.field.lower())
            for one in words
            if (stems := stems_of(one.text, language))
        ]

    def snippet(self, texts: Mapping[str, str]) -> Snippet:
        """From the first of `texts` that matches, or else the start of the content."""
        for field, text in texts.items():
            wanted = [one for one in self._wanted if one.field in (None, field)]
            if wanted and (matches := self._best_matches(wanted, text)):
                anchor = _anchor(matches)
                return Snippet(_marked(text, matches, anchor), anchor[0] if field == "content" else None)
        return Snippet(_marked(texts.get("content", ""), [], (0, 0)), None)

    def _best_matches(self, wanted: Sequence[_Wanted], text: str) -> list[Match]:
        """Those in the window of the text that has the most of the wanted words close together."""
        best: list[Match] = []
        most, matched = 0, 0
        for at_most, start, end in _promising_windows(wanted, text):
            if at_most <= most:
                continue
            matches = self._matches(wanted, text, start, end)
            matched += bool(matches)
            variety = max((_variety(matches, first) for first in range(len(matches))), default=0)
            if variety > most:
                best, most = matches, variety
            if most == len(wanted) or matched == _WINDOWS_READ:
                break
        return best

    def _matches(self, wanted: Sequence[_Wanted], text: str, start: int, end: int) -> list[Match]:
        found = [(term, word.span()) for word in _WORD.finditer(text, start, end) for term in self._terms(word[0])]
        stems = [stem for (_, stem), _ in found]
        present = set(stems)
        matches = []
        for which, ((*before, last), prefix, _) in enumerate(wanted):
            if not prefix and last not in present:
                continue
            for at in range(len(before), len(stems)):
                ends_here = found[at][0][0].startswith(prefix) if prefix else stems[at] == last
                if ends_here and stems[at - len(before) : at] == before:
                    matches.append(((found[at - len(before)][1][0], found[at][1][1]), which))
        return sorted(matches)


def _promising_windows(wanted: Sequence[_Wanted], text: str) -> Iterator[tuple[int, int, int]]:
    """How many of the wanted words each could have, and its start and end. The best come first.

    A pattern is far quicker than analysing, so only these windows are analysed.
    """
    if len(text) <= _WINDOW:
        yield len(wanted), 0, len(text)
        return
    patterns = [one.pattern() for one in wanted]
    windows: list[_Window] = []
    with_all = 0
    for at in range(0, len(text), _WINDOW):
        start, end = _next_space(text, at) if at else 0, _next_space(text, at + _WINDOW + _LENGTH)
        prepared = prepare(text[start:end])
        counts = [len(pattern.findall(prepared)) for pattern in patterns]
        if any(counts):
            is_prose = not any(leader in prepared for leader in _LEADERS)
            windows.append(_Window(len(counts) - counts.count(0), is_prose, sum(counts), start, end))
            with_all += all(counts)
        if with_all and with_all % _WINDOWS_COMPARED == 0:  # the rest is read only if these were false alarms
            yield from _best_first(windows)
            windows, with_all = [], 0
    yield from _best_first(windows)


def _best_first(windows: Sequence[_Window]) -> Iterator[tuple[int, int, int]]:
    for window in sorted(windows, key=lambda one: (-one.words, not one.is_prose, -one.matches)):
        yield window.words, window.start, window.end


def _next_space(text: str, at: int) -> int:
    return text.find(" ", at, at + _LEAD) + 1 or at


def _variety(matches: Sequence[Match], first: int) -> int:
    end = max(matches[first][0][0] + _LENGTH - _LEAD, matches[first][0][1])
    return len({which for span, which in matches[first : first + 50] if span[1] <= end})


def _anchor(matches: Sequence[Match]) -> Span:
    return matches[max(range(len(matches)), key=lambda first: _variety(matches, first))][0]


def _marked(text: str, matches: Sequence[Match], anchor: Span) -> str:
    """The text around `anchor`, as escaped HTML."""
    start = max(0, min(anchor[0] - _LEAD, len(text) - _LENGTH))
    end = max(start + _LENGTH, anchor[1])
    if start:
        start = max(start, text.find(" ", start, anchor[0]) + 1)
    if end < len(text) and (space := text.rfind(" ", max(anchor[1], end - _LEAD), end)) > 0:
        end = space
    parts, at = [], start
    for (first, last), _ in matches:
        if first >= at and last <= end:
            parts += [escape(text[at:first]), "<b>", escape(text[first:last]), "</b>"]
            at = last
    shown = " ".join("".join([*parts, escape(text[at:end])]).replace("\0", " ").split())
    return ("… " if start else "") + shown + (" …" if end < len(text) else "")
