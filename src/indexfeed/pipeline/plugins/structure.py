"""Keeps a document's outline and own passages in step with its content, after each plug-in.

Rules judge and redact `content`. So a passage or a heading must hold no text that the content lacks.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from indexfeed.model.content.document import Boundary, Document, Passage

_LOOK_AHEAD = 20_000
_NEAR = 1000


class Structure(NamedTuple):
    content: str | None = None
    outline: tuple[Boundary, ...] = ()
    passages: tuple[Passage, ...] = ()

    @classmethod
    def of(cls, document: Document) -> "Structure":
        return cls(document.content, tuple(document.outline), tuple(document.passages))


def keep_in_step(document: Document, before: Structure) -> None:
    after = Structure.of(document)
    if after.content != before.content and after.outline == before.outline:
        document.outline = tuple(_moved(before.outline, before.content or "", after.content or ""))
    if after.passages != before.passages:
        if missing := list(dict.fromkeys(_texts_not_in(after.content or "", after.passages))):
            document.content = "\n\n".join(filter(None, [after.content, *missing]))
    elif after.content != before.content:
        document.passages = ()


def _moved(outline: Sequence[Boundary], old: str, new: str) -> Iterator[Boundary]:
    """The outline for the new content, by its lines. If their number has changed, there is no telling."""
    old_lines, new_lines = old.split("\n"), new.split("\n")
    if not new or len(old_lines) != len(new_lines):
        return
    line_at = {start: number for number, start in enumerate(_starts(old_lines))}
    new_starts = _starts(new_lines)
    for boundary in outline:
        if (number := line_at.get(getattr(boundary, "offset", -1))) is None:
            continue
        heading = boundary.heading
        if heading and heading in old_lines[number]:
            before, _, after = old_lines[number].rpartition(heading)  # such as the ## of Markdown
            heading = new_lines[number].removeprefix(before).removesuffix(after).strip()
        elif heading and heading not in " ".join(new[new_starts[number] : new_starts[number] + _NEAR].split()):
            heading = None
        yield Boundary(new_starts[number], boundary.page, heading or None)


def _starts(lines: Sequence[str]) -> list[int]:
    return [0, *accumulate(len(line) + 1 for line in lines[:-1])]


def _texts_not_in(content: str, passages: Sequence[Passage]) -> Iterator[str]:
    """It looks only near the passage before, so that many passages of a long text stay quick. A repeat does no harm."""
    at = 0
    for passage in passages:
        if not isinstance(passage, Passage):  # the document will fail
            return
        if (
            isinstance(passage.heading, str)
            and passage.heading not in content[max(0, at - _LOOK_AHEAD) : at + _LOOK_AHEAD]
        ):
            yield passage.heading
        if isinstance(passage.text, str):
            found = content.find(passage.text, at, at + len(passage.text) + _LOOK_AHEAD)
            if found < 0:
                yield passage.text
            at = max(at, found)
