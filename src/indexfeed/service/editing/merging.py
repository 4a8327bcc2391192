"""Applies an edit of an earlier edition of the job file to the current one."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import tomlkit

from indexfeed.model.digest import digest
from indexfeed.model.errors import JobError
from indexfeed.service.editing.masks import MASK, masked_comment
from indexfeed.service.editing.places import LISTED, NAMED, KeyPath, at, key_of, named, section_of
from indexfeed.service.editing.tables import changed
from indexfeed.service.editing.toml_text import comments
from indexfeed.service.refusals import Conflict


@dataclass
class Difference:
    """A setting that somebody else has changed. None stands for one that is not set."""

    place: KeyPath
    mine: Any
    theirs: Any
    is_conflict: bool = False
    """Whether both have changed it."""
    edition: str = ""
    """That of the other's file."""

    @property
    def name(self) -> str:
        return named(self.place)

    @property
    def key(self) -> str:
        """An answer holds only while the other value stays, or for a masked one, while the edition does."""
        theirs = repr(self.theirs)
        return digest([self.name, theirs, self.edition if MASK in theirs else ""])

    def shown(self, value: Any) -> str:
        """`mine` may hold a secret that was just typed."""
        if value is None:
            return "not set"
        if self.theirs == MASK or {"headers", "cookies"}.intersection(self.place):
            return MASK
        line = tomlkit.inline_table()
        line.update({key_of(self.place): value})
        return masked_comment(line.as_string()[1:-1]).partition("=")[2].strip()


class Merge(NamedTuple):
    text: str
    conflicts: list[Difference]
    nearby: list[Difference]
    """The other changes in the sections that the edit touches. They may alter its meaning, as a new `url` does."""


class _Hunk(NamedTuple):
    start: int
    end: int
    lines: list[str]


def merged(
    base: str,
    mine: str,
    theirs: str,
    choices: Mapping[str, str],
    new_secrets: Sequence[KeyPath] = (),
    edition: str = "",
) -> Merge:
    """Both edits of `base`, which must all be valid TOML. A conflict gets my value unless `choices` says `theirs`.

    At the places in `new_secrets`, the other has replaced a secret, which the masked texts do not show.
    `edition` is that of `theirs`.
    Raises Conflict if one edit may have renamed a section that the other has changed.
    """
    if base == theirs and not new_secrets:
        return Merge(mine, [], [])
    base_table, my_table, their_table = map(tomllib.loads, (base, mine, theirs))
    for place in new_secrets:
        shown = at(base_table, place)
        for table in (base_table, my_table):
            if at(table, place) == shown:
                at(table, place[:-1])[place[-1]] = shown.replace(MASK, f"{MASK}old")
    _refuse_crossed_renames(base_table, my_table, their_table)
    differences = [replace(one, edition=edition) for one in _differences((), base_table, my_table, their_table)]
    conflicts = [one for one in differences if one.is_conflict]
    my_changes = [one for one in _differences((), base_table, their_table, my_table) if not one.is_conflict]
    touched = {section_of(one.place) for one in (*my_changes, *conflicts)}
    nearby = [one for one in differences if not one.is_conflict and section_of(one.place) in touched]

    wanted = mine
    for one in differences:
        if not one.is_conflict or choices.get(one.key) == "theirs":
            wanted = _with_value(wanted, one.place, one.theirs)
    # The values are right now, but only a merge of the lines has the other's comments and layout too.
    with suppress(tomllib.TOMLDecodeError, JobError):
        text = _merged_lines(base, mine, theirs)
        table, wanted_table = tomllib.loads(text), tomllib.loads(wanted)
        for one in _differences((), table, table, wanted_table):
            text = _with_value(text, one.place, one.theirs)
        return Merge(text, conflicts, nearby)
    known = {*comments(base), *comments(wanted)}
    return Merge(wanted + "".join(f"\n{one}\n" for one in comments(theirs) if one not in known), conflicts, nearby)


def _refuse_crossed_renames(base: Any, mine: Any, theirs: Any) -> None:
    """Under its new name, the section would lack the other change, such as a narrower acl."""
    for place in [(kind, name) for kind in NAMED for name in base.get(kind, ())]:
        if at(base, place) in (at(mine, place), at(theirs, place)):
            continue
        if name := _new_name(place, base, mine, theirs):
            problem = f'it was changed elsewhere meanwhile, and your new section "{name}" would lack that change'
        elif name := _new_name(place, base, theirs, mine):
            problem = f'it seems to have been renamed to "{name}" elsewhere meanwhile, which would lack your change'
        else:
            continue
        raise Conflict(f"{named(place)}: {problem}; open the settings in a new tab, and repeat your change there")


def _new_name(place: KeyPath, base: Any, edited: Any, other: Any) -> str | None:
    """A section that only `edited` has, and that may be the one that `base` has at `place`."""
    old, sections = at(base, place), at(edited, place[:1])
    if not isinstance(sections, dict):
        return None
    for name, section in sections.items():
        before = at(base, (place[0], name))
        if section in (before, at(other, (place[0], name))):
            continue
        is_successor = before is None and at(sections, (place[1], "type")) != old.get("type")
        if is_successor or section == old:
            return str(name)
    return None


def _differences(place: KeyPath, base: Any, mine: Any, theirs: Any) -> Iterator[Difference]:
    if theirs in (base, mine):
        return
    parts = _parts(place, base, mine, theirs)
    if parts is None:
        yield Difference(place, mine, theirs, is_conflict=mine != base)
        return
    for step in dict.fromkeys(step for part in parts for step in part):
        yield from _differences((*place, step), *(part.get(step) for part in parts))


def _parts(place: KeyPath, *versions: Any) -> list[dict[Any, Any]] | None:
    """The versions of a table or a list of sections, by key. None if they can only be compared as a whole."""
    if not place:
        return list(versions)
    if len(place) == 1 and place[0] in LISTED:
        base, *edits = lists = [one or [] for one in versions]
        if all(isinstance(one, list) for one in lists) and all(_keeps_positions(base, one) for one in edits):
            return [dict(enumerate(one)) for one in lists]
        return None
    if len(place) == 1 and place[0] in (*NAMED, "target", "service"):
        versions = tuple({} if one is None else one for one in versions)
    if all(isinstance(one, dict) for one in versions) and len({repr(one.get("type")) for one in versions}) == 1:
        return list(versions)
    return None


def _keeps_positions(base: list[Any], edited: list[Any]) -> bool:
    """Whether the edit only appends, or only changes one entry."""
    if len(edited) == len(base):
        return sum(old != new for old, new in zip(base, edited, strict=True)) <= 1
    return edited[: len(base)] == base


def _with_value(text: str, place: KeyPath, value: Any) -> str:
    """As `changed`, but it also takes a whole section, or a list of them."""
    if len(place) == 1 and place[0] in LISTED and isinstance(value, list):
        text = changed(text, place, None)
        for number, entry in enumerate(value):
            text = _with_value(text, (*place, number), entry)
        return text
    if isinstance(value, dict) and place == section_of(place):
        old = at(tomllib.loads(text), place)
        if not isinstance(old, dict):
            old, text = {}, changed(text, place, {})
        for key in {**old, **value}:
            if old.get(key) != value.get(key):
                text = changed(text, (*place, key), value.get(key))
        return text
    return changed(text, place, value)


def _merged_lines(base: str, mine: str, theirs: str) -> str:
    """Where both changed the same lines, mine are kept, below the other's new comments."""
    lines = f"{base.rstrip()}\n".splitlines(keepends=True)
    hunks = _hunks(lines, mine)
    known = {*comments(base), *comments(mine)}
    for hunk in _hunks(lines, theirs):
        rivals = [one.start for one in hunks if one == hunk or (one.start < hunk.end and hunk.start < one.end)]
        if rivals:
            start = min(rivals)
            hunk = _Hunk(start, start, [f"{one}\n" for one in comments("".join(hunk.lines)) if one not in known])
        hunks.append(hunk)
    for hunk in sorted(hunks, key=lambda one: (one.start, one.end), reverse=True):
        lines[hunk.start : hunk.end] = hunk.lines
    return "".join(lines)


def _hunks(lines: list[str], edited: str) -> list[_Hunk]:
    new = f"{edited.rstrip()}\n".splitlines(keepends=True)
    steps = SequenceMatcher(None, lines, new).get_opcodes()
    return [_Hunk(start, end, new[first:last]) for kind, start, end, first, last in steps if kind != "equal"]
