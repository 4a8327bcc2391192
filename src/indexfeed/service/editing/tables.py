"""Changes one value or table in a job file's text, and nothing else."""

import tomllib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, Comment, Table, Whitespace

from indexfeed.model.errors import JobError
from indexfeed.service.editing.lists import rewritten
from indexfeed.service.editing.places import LISTED, NAMED, KeyPath, at, named, section_of
from indexfeed.service.editing.toml_text import comments


def changed(text: str, place: KeyPath, value: Any) -> str:
    """`text` with `value` set at `place`. None removes the key. Missing parent tables are added."""
    wanted = tomllib.loads(text)
    if at(wanted, place[:-1]) is None and len(place) > len(section_of(place)):
        return text if value is None else changed(changed(text, place[:-1], {}), place, value)
    if at(wanted, place) is None and value is None:
        return text
    is_new_section = at(wanted, place) is None and value == {} and place == section_of(place)
    if is_new_section and len(place) == 2:
        wanted.setdefault(str(place[0]), [] if place[0] in LISTED else {})
    _apply(at(wanted, place[:-1]), place[-1], value)
    edits: list[Callable[[str, KeyPath, Any], str]]
    if value is None:
        edits = [_without, _emptied]
    elif is_new_section:
        edits = [_appended, _with]
    else:
        edits = [_with]
    # TOML has many ways to write a table, and tomlkit does not edit all of them faithfully. So check each result.
    for edit in edits:
        with suppress(TOMLKitError, tomllib.TOMLDecodeError, ValueError, LookupError, TypeError):
            edited = edit(text, place, value)
            if not isinstance(at(tomllib.loads(text), place), dict) or place != section_of(place):
                edited = _with_lost_comments(text, edited)  # only a whole section takes its comments along
            if _meaning(tomllib.loads(edited)) == _meaning(wanted):
                return edited
    raise JobError(
        f"{named(place)}: a form cannot change this setting, because of how the file writes it; edit it as TOML"
    )


def _meaning(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value or key not in (*NAMED, *LISTED, "target", "service")}


def _with_lost_comments(old: str, new: str) -> str:
    """Puts the comments that an edit has removed on lines of their own, where the edit begins."""
    lost = Counter(comments(old)) - Counter(comments(new))
    lines = new.split("\n")
    start = _first_difference(old.split("\n"), lines)
    return "\n".join([*lines[:start], *lost.elements(), *lines[start:]])


def _first_difference(old: list[str], new: list[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))))


def _apply(table: Any, key: str | int, value: Any) -> None:
    if value is None:
        del table[key]
    elif isinstance(key, int) and key == len(table):
        table.append(value)
    else:
        table[key] = value


def _appended(text: str, place: KeyPath, _: Any) -> str:
    header = f"[[{place[0]}]]" if place[0] in LISTED else f"[{tomlkit.key(list(map(str, place))).as_string()}]"
    return f"{text.rstrip()}\n\n{header}\n".lstrip()


def _with(text: str, place: KeyPath, value: Any) -> str:
    document = tomlkit.parse(text)
    table, key = at(document, place[:-1]), place[-1]
    if isinstance(value, dict):
        value, content = tomlkit.inline_table(), value
        value.update(content)
    elif isinstance(value, str) and "\n" in value:
        value = tomlkit.string(value, multiline=True)
    old = at(document, place)
    if isinstance(old, Array) and isinstance(value, list) and _has_plain_lines(old, value):
        value = tomlkit.array(rewritten(old.as_string(), value))
    # tomlkit counts the comments above a table as the end of the one before. A new key goes above those.
    body = table.value.body if isinstance(table, Table) and key not in table else []
    end = list(takewhile(lambda pair: isinstance(pair[1], Comment | Whitespace), reversed(body)))
    del body[len(body) - len(end) :]
    _apply(table, key, value)
    body.extend(reversed(end))
    return tomlkit.dumps(document)


def _has_plain_lines(old: Array, new: list[Any]) -> bool:
    """Whether a list of plain values runs over several lines, which may have comments."""
    return "\n" in old.as_string() and not any(isinstance(one, dict | list) for one in (*old, *new))


def _without(text: str, place: KeyPath, _: Any) -> str:
    """Removes a key or a table, and keeps the comments above the next table."""
    document = tomlkit.parse(text)
    _apply(at(document, place[:-1]), place[-1], None)
    old, new = text.splitlines(keepends=True), tomlkit.dumps(document).splitlines(keepends=True)
    start = _first_difference(old, new)
    removed = old[start : start + len(old) - len(new)]
    above_next = list(takewhile(lambda line: line.lstrip()[:1] in ("#", ""), reversed(removed)))
    return "".join([*new[:start], "".join(reversed(above_next)).lstrip(), *new[start:]])


def _emptied(text: str, place: KeyPath, _: Any) -> str:
    """Removes a table's last key but keeps the table.

    Written with dotted keys, the table would vanish. An empty acl allows nobody, and a missing one everybody.
    """
    return _with(_without(text, place, None), place[:-1], {})
