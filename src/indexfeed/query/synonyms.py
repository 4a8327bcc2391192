"""Reads a file of synonyms in Solr's format, and applies it to queries."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias, cast

from msgspec.structs import replace

from indexfeed.clients.text_file import read_text
from indexfeed.job.file.job_file import JobFile
from indexfeed.model.contracts.search import AllOf, AnyOf, Not, Query, Words
from indexfeed.targets.searching.analysis import stems_of, words_of

LIMIT_MB = 8
MOST_IN_A_RULE = 100
_PIECE = re.compile(r"\\.|=>|,|[^\\,=]+|.")
_SYMBOLS = re.compile(r"(?<=\w)[+#]+")

_Key: TypeAlias = tuple[str, ...]


class Synonyms:
    """A word matches a rule in any of its forms, so `cars` finds `automobile` too."""

    def __init__(self, text: str, language: str) -> None:
        """Raises ValueError with a reason that can follow the file's name."""
        self._language = language
        self._rules: dict[_Key, dict[str, None]] = {}
        for number, line in enumerate(text.split("\n"), 1):
            try:
                left, right = _rule(line)
            except ValueError as error:
                raise ValueError(f"line {number} {error}") from None
            for term in left:
                self._rules.setdefault(self._key(term), {}).update(dict.fromkeys(right))
        self._longest = max(map(len, self._rules), default=0)

    def __len__(self) -> int:
        return len(self._rules)

    def apply(self, node: Query) -> Query:
        match node:
            case Words():
                return self._replaced([node]) or node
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
            length, replaced = self._at_the_start(parts[at : at + max(1, self._longest)])
            result.append(replaced)
            at += length
        return tuple(result)

    def _at_the_start(self, parts: Sequence[Query]) -> tuple[int, Query]:
        """How many of the first parts are replaced, and by what."""
        words = list(takewhile(_is_plain_word, parts))
        for length in range(len(words), 1, -1):
            if replaced := self._replaced(cast(list[Words], words[:length])):
                return length, replaced
        return 1, self.apply(parts[0])

    def _replaced(self, run: Sequence[Words]) -> Query | None:
        """None if no rule is for these words."""
        if any(one.prefix or one.field != run[0].field for one in run):
            return None
        key = self._key(" ".join(one.text for one in run))
        if key not in self._rules:
            return None
        as_typed = run[0] if len(run) == 1 else AllOf(tuple(run))
        terms = self._rules[key]
        return AnyOf(tuple(as_typed if self._key(term) == key else replace(run[0], text=term) for term in terms))

    def _key(self, text: str) -> _Key:
        return (*stems_of(text, self._language), *_SYMBOLS.findall(text))  # a rule for C++ is not for C


def _is_plain_word(node: Query) -> bool:
    return isinstance(node, Words) and not node.quoted


def with_synonyms(file: JobFile, query: Query) -> Query:
    synonyms = synonyms_of(file)
    return synonyms.apply(query) if synonyms else query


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


def _rule(line: str) -> tuple[list[str], list[str]]:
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
