"""Keeps a document's outline and own passages in step with its content, after each plug-in.

Rules judge and redact `content`. So a passage or a heading must hold no text that the content lacks.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from indexfeed.model.content.document import Boundary, Document, Passage

_LOOK_AHEAD = 20_000
_NEAR = 1000
_WHOLE_SEARCHES = 100
_LEFT_OUT = "passages: left out, as they hold text that a plug-in or a rule has changed in the content"


class Structure(NamedTuple):
    title: str | None
    content: str | None
    outline: tuple[Boundary, ...]
    passages: tuple[Passage, ...]

    @classmethod
    def of(cls, document: Document) -> "Structure":
        return cls(document.title, document.content, tuple(document.outline), tuple(document.passages))


def keep_in_step(document: Document, before: Structure) -> None:
    after = Structure.of(document)
    if after == before or not (after.outline or after.passages):
        return
    if not all(map(_is_sound, (*after.outline, *after.passages))):
        return  # the document will fail
    content = after.content or ""
    if after.outline != before.outline:
        document.outline = tuple(_with_heading_in(content, boundary) for boundary in after.outline)
    elif after.content != before.content:
        document.outline = tuple(_moved(before.outline, before.content or "", content))
    if before.title and after.title != before.title:
        retitled = (replace(one, heading=after.title) if one.heading == before.title else one for one in after.passages)
        document.passages = tuple(retitled)
    if before.content and after.content != before.content and any(_texts_not_in_content(document)):
        document.passages = ()
        document.notes += (_LEFT_OUT,)
    elif document.content is not None or document.data is None:  # or the parser would take its work for done
        add_passages_to_content(document)


def add_passages_to_content(document: Document) -> None:
    if all(map(_is_sound, document.passages)) and (missing := dict.fromkeys(_texts_not_in_content(document))):
        document.content = "\n\n".join(filter(None, [document.content, *missing]))


def _is_sound(part: object) -> bool:
    if isinstance(part, Passage):
        return isinstance(part.text, str) and isinstance(part.heading, str | None)
    return isinstance(part, Boundary) and isinstance(part.offset, int) and isinstance(part.heading, str | None)


def _with_heading_in(content: str, boundary: Boundary) -> Boundary:
    """It loses a heading that is not in the text that it begins."""
    start = " ".join(content[boundary.offset : boundary.offset + _NEAR].split())
    return replace(boundary, heading=None) if boundary.heading and boundary.heading not in start else boundary


def _moved(outline: Sequence[Boundary], old: str, new: str) -> Iterator[Boundary]:
    """The outline for the new content, by its lines. If their number has changed, there is no telling."""
    old_lines, new_lines = old.split("\n"), new.split("\n")
    if not new or len(old_lines) != len(new_lines):
        return
    line_at = {start: number for number, start in enumerate(_starts(old_lines))}
    new_starts = _starts(new_lines)
    for boundary in outline:
        if (number := line_at.get(boundary.offset)) is None:
            continue
        moved = replace(boundary, offset=new_starts[number])
        if boundary.heading and boundary.heading in old_lines[number]:
            before, _, after = old_lines[number].rpartition(boundary.heading)  # such as the ## of Markdown
            yield replace(moved, heading=new_lines[number].removeprefix(before).removesuffix(after).strip() or None)
        else:
            yield _with_heading_in(new, moved)


def _starts(lines: Sequence[str]) -> list[int]:
    return [0, *accumulate(len(line) + 1 for line in lines[:-1])]


def _texts_not_in_content(document: Document) -> Iterator[str]:
    """The passages' texts, and their headings but for the title.

    It looks near the passage before, and only for the first few in the whole content, so that it stays quick.
    """
    content, at, searches = document.content or "", 0, 0
    for passage in document.passages:
        heading = None if passage.heading == document.title else passage.heading
        for text in filter(None, (heading, passage.text)):
            found = content.find(text, max(0, at - _LOOK_AHEAD), at + len(text) + _LOOK_AHEAD)
            if found < 0 and searches < _WHOLE_SEARCHES:
                found, searches = content.find(text), searches + 1
            if found < 0:
                yield text
            at = max(at, found)
