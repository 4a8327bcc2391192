"""Rewrites a TOML list of plain values, so that each entry keeps its comments."""

import tomllib
from dataclasses import dataclass, field
from typing import Any

import tomlkit

from indexfeed.service.editing.toml_text import tokens


@dataclass
class _Entry:
    written: str = ""
    above: list[str] = field(default_factory=list)
    beside: str = ""

    @property
    def value(self) -> Any:
        return tomllib.loads(f"value = {self.written}")["value"]


def rewritten(old: str, values: list[Any]) -> str:
    """The list `old` with these values. The comments of an entry that is gone move to the end."""
    opening, *entries, closing = _entries(old)
    unused = dict(enumerate(entries))
    chosen: dict[int, _Entry] = {}
    for position, value in enumerate(values):
        alike = [number for number, entry in unused.items() if entry.value == value]
        if alike:
            chosen[position] = unused.pop(alike[0])
    lines = []
    for position, value in enumerate(values):
        entry = chosen.get(position)
        if entry is None:
            edited = unused.pop(position, _Entry())
            entry = _Entry(tomlkit.item(value).as_string(), edited.above, edited.beside)
        lines += [*entry.above, f"{entry.written},  {entry.beside}".rstrip()]
    for entry in (*unused.values(), closing):
        lines += filter(None, [*entry.above, entry.beside])
    indent = next((line[: -len(line.lstrip())] for line in old.split("\n")[1:-1] if line.strip()), "    ")
    return "\n".join([f"[  {opening.beside}".rstrip(), *(indent + line for line in lines), "]"])


def _entries(old: str) -> list[_Entry]:
    """The first and the last are the brackets."""
    entries, above, is_new_line = list[_Entry](), list[str](), False
    for token in tokens(old):
        if token == "\n":
            is_new_line = True
        elif token.startswith("#") and is_new_line:
            above.append(token)
        elif token.startswith("#"):
            entries[-1].beside = token
        elif token.strip(" \t\r,"):
            entries.append(_Entry(token, above))
            above, is_new_line = [], False
    return entries
