"""Finds comments and keys in TOML text. The parsers report no positions."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from indexfeed.service.editing.places import KeyPath, leaves, named

_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}|'
    r"'''.*?'{3,5}|"
    r'"(?:\\.|[^"\\\n])*+"|'
    r"'[^'\n]*+'|#[^\n]*|[\w.:+-]+|.",
    re.DOTALL,
)


def tokens(text: str) -> list[str]:
    """Strings, comments, words and single characters, which add up to `text`."""
    return _TOKEN.findall(text)


def comments(text: str) -> list[str]:
    return [token.rstrip() for token in tokens(text) if token.startswith("#")]


def line_of(text: str, place: str) -> int | None:
    """The line that sets `place`, which is written as in messages. For a missing key, the line of its table."""
    lines: dict[str, int] = {}
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        for line, path in _paths(text):
            for length in range(1, len(path) + 1):
                lines.setdefault(named(path[:length]), line)
    found = [name for name in lines if is_within(place, name)]
    return lines[max(found, key=len)] if found else None


def is_within(place: str, outer: str) -> bool:
    return place == outer or place.startswith((f"{outer}.", f"{outer}["))


def _paths(text: str) -> Iterator[tuple[int, KeyPath]]:
    table: KeyPath = ()
    entries: Counter[KeyPath] = Counter()
    for line, statement in _statements(text):
        if not statement.startswith("["):
            parsed = tomllib.loads(statement)
            yield from ((line, (*table, key)) for key in parsed)
            yield from ((line, (*table, *place)) for place, _ in leaves(parsed))
            continue
        inner, table = tomllib.loads(statement), ()
        while isinstance(inner, dict) and inner:
            [(key, inner)] = inner.items()
            table += (key,)
            if isinstance(inner, list):
                entries[table] += 1
            if table in entries:
                table += (entries[table] - 1,)
        yield line, table


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Each header, and each key with its value, after the number of its first line."""
    line, depth, parts = 1, 0, list[str]()
    for token in tokens(f"{text}\n"):
        parts.append(token)
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == "\n" and depth == 0:
            statement = "".join(parts)
            yield line, statement.strip()
            line, parts = line + statement.count("\n"), []
