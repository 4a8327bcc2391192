"""Reads a file of synonyms in Solr's format, and applies it to queries."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias, cast

from msgspec.structs import replace

from indexfeed.clients.text_file import read_text
from indexfeed.job.file.job_file import JobFile
from indexfeed.model.contracts.search import AllOf, AnyOf, Not, Query, Words
from indexfeed.model.contracts.target import Searchable
from indexfeed.targets.searching.analysis import stems_of, words_of

LIMIT_MB = 8
MOST_IN_A_RULE = 100
_PIECE = re.compile(r"\\.|=>|,|[^\\,=]+|.")
_SYMBOLS = re.compile(r"(?<=\w)[+#]+")

_Key: TypeAlias = tuple[str, ...]
_Rule: TypeAlias = tuple[list[str], list[str]]


class _Rules:
    """A file's rules, by their stems in one language."""

    def __init__(self, lines: Sequence[_Rule], language: str) -> None:
        self.language = language
        self.terms: dict[_Key, dict[str, None]] = {}
        for left, right in lines:
            for term in left:
                self.terms.setdefault(self.key(term), {}).update(dict.fromkeys(right))
        self.longest = max(map(len, self.terms), default=0)

    def key(self, text: str) -> _Key:
        return (*stems_of(text, self.language), *_SYMBOLS.findall(text))  # a rule for C++ is not for C


class Synonyms:
    """A word matches a rule in any of its forms, so `cars` finds `automobile` too."""

    def __init__(self, text: str, language: str) -> None:
        """Raises ValueError with a reason that can follow the file's name."""
        lines = []
        for number, line in enumerate(text.split("\n"), 1):
            try:
                lines.append(_rule(line))
            except ValueError as error:
                raise ValueError(f"line {number} {error}") from None
        self._rules_in = cache(partial(_Rules, lines))
        self._usual = self._rules_in(language)

    def __len__(self) -> int:
        return len(self._usual.terms)

    def apply(self, query: Query, other_languages: Sequence[str]) -> Query:
        """A rule that matches only in one of `other_languages` adds hits in that language, and takes none away."""
        return _Rewriter(self._usual, list(map(self._rules_in, other_languages))).apply(query)


class _Rewriter:
    def __init__(self, usual: _Rules, others: Sequence[_Rules]) -> None:
        self._usual = usual
        self._others = others

    def apply(self, node: Query) -> Query:
        match node:
            case Words():
                return self._in_a_row([node])[0]
            case Not(part):
                return Not(self.apply(part))
            case AnyOf(parts):
                return AnyOf(tuple(map(self.apply, parts)))
            case AllOf(parts):
                return AllOf(self._in_a_row(parts))
        return node

    def _in_a_row(self, parts: Sequence[Query]) -> tuple[Query, ...]:
        """The longest rule wins, so `new york` is not taken for `new`."""
        result, at = [], 0
        while at < len(parts):
            length, replaced = self._at_the_start(parts[at : at + max(1, self._usual.longest)])
            result.append(replaced)
            at += length
        return tuple(result)

    def _at_the_start(self, parts: Sequence[Query]) -> tuple[int, Query]:
        """How many of the first parts are replaced, and by what."""
        first = parts[0]
        if not isinstance(first, Words):
            return 1, self.apply(first)
        words = cast(list[Words], list(takewhile(_is_plain_word, parts))) or [first]
        for length in range(len(words), 0, -1):
            if replaced := self._replaced(words[:length]):
                return length, replaced
        return 1, first

    def _replaced(self, run: Sequence[Words]) -> Query | None:
        """None if no rule is for these words."""
        if any(one.prefix or one.field != run[0].field for one in run):
            return None
        usual, text = self._usual, " ".join(one.text for one in run)
        key = usual.key(text)
        terms = usual.terms.get(key, {})
        added = [
            replace(run[0], text=term, languages=tuple(languages))
            for term, languages in self._in_other_languages(text).items()
            if term not in terms
        ]
        as_typed = run[0] if len(run) == 1 else AllOf(tuple(run))
        if terms:
            choices = [as_typed if usual.key(term) == key else replace(run[0], text=term) for term in terms]
            return AnyOf((*choices, *added))
        if added:  # shorter rules still apply to the words
            return AnyOf((_Rewriter(usual, ()).apply(as_typed), *added))
        return None

    def _in_other_languages(self, text: str) -> dict[str, list[str]]:
        """Each synonym of `text`, with the languages in which it is one."""
        found: dict[str, list[str]] = {}
        for rules in self._others:
            key = rules.key(text)
            for term in rules.terms.get(key, ()):
                if rules.key(term) != key:
                    found.setdefault(term, []).append(rules.language)
        return found


def _is_plain_word(node: Query) -> bool:
    return isinstance(node, Words) and not node.quoted


def with_synonyms(file: JobFile, target: Searchable, query: Query) -> Query:
    synonyms = synonyms_of(file)
    return synonyms.apply(query, target.other_languages()) if synonyms else query


def synonyms_of(file: JobFile) -> Synonyms | None:
    """Raises JobError if the job's file of synonyms is wrong."""
    path = file.settings.synonyms
    if path is None:
        return None
    try:
        stat = path.stat()
        return _read(path, getattr(file.target.settings, "language", "none"), (stat.st_mtime_ns, stat.st_size))
    except OSError as error:
        raise file.error("synonyms", f"{path} cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise file.error("synonyms", f"{path} {error}") from None


@lru_cache(4)
def _read(path: Path, language: str, stamp: object) -> Synonyms:
    return Synonyms(read_text(path, LIMIT_MB), language)


def _rule(line: str) -> _Rule:
    """The terms to look for, and those to search in their place. Both are empty for a comment or a blank line."""
    if line.strip().strip('"').startswith("#"):
        return [], []
    sides = [[""]]
    for piece in _PIECE.findall(line):
        if piece == "=>":
            sides.append([""])
        elif piece == ",":
            sides[-1].append("")
        else:
            sides[-1][-1] += piece.removeprefix("\\")
    terms = [[term.strip() for term in side if words_of(term)] for side in sides]
    if len(terms) > 2:
        raise ValueError("has more than one =>")
    if len(terms) == 2 and not all(terms):
        raise ValueError("needs words on both sides of =>")
    if any(re.search(r";|\t|->|→|=", term) for side in terms for term in side) and "\\" not in line:
        raise ValueError("must have commas between its terms, and => before their replacements")
    if max(map(len, terms)) > MOST_IN_A_RULE:
        raise ValueError(f"has more than {MOST_IN_A_RULE} terms")
    return terms[0], terms[-1]
