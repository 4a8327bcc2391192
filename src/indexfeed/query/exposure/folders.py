"""Adds up a source's documents by folder, in one pass over its sorted ids."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from indexfeed.job.file.job_file import Section
from indexfeed.model.contracts.outcomes import MEMBER_MARK
from indexfeed.query.exposure.ranks import CLOSED, OPEN_TO_ALL, Rank, is_public

_URL = re.compile(r"([^/?#]*//[^/?#]*)[^?#]*")

Span: TypeAlias = Callable[[str, str | None], tuple[int, int]]
"""From an id and its container's id, the part of the id in which each slash ends a folder."""


def span_for(section: Section | None) -> Span:
    """`section` is None for a source that has left the job."""
    if section is None or section.settings.has_key_attributes():
        return _in_archive
    return {"files": _in_path, "smb": _in_path, "web": _in_url, "sql": _nowhere}.get(section.type, _in_archive)


def _in_path(id: str, parent: str | None) -> tuple[int, int]:
    return 0, len(id)


def _in_url(id: str, parent: str | None) -> tuple[int, int]:
    url = _URL.match(id)
    if url is None:
        return _in_archive(id, parent)
    return url.end(1), url.end()


def _in_archive(id: str, parent: str | None) -> tuple[int, int]:
    if parent is None or not id.startswith(parent + MEMBER_MARK):
        return 0, 0
    return len(parent), len(id)


def _nowhere(id: str, parent: str | None) -> tuple[int, int]:
    return 0, 0


class Folder(NamedTuple):
    prefix: str
    rank: Rank
    example: str
    acl: str
    """The digest of the example's."""
    exposed: int
    """How many documents have that rank."""
    total: int


@dataclass(slots=True)
class _Peak:
    """The most open among some documents."""

    rank: Rank = CLOSED
    example: str = ""
    acl: str = ""
    count: int = 0


@dataclass(slots=True)
class _OpenFolder:
    prefix: str
    total: int = 0
    top: _Peak = field(default_factory=_Peak)
    is_in_one_subfolder: bool = False
    """Whether all of `top` is. That subfolder says the same more exactly."""
    next_best: _Peak = field(default_factory=_Peak)
    """Of its own files and of the other subfolders' tops."""

    def take(self, rank: Rank, example: str, acl: str, count: int, is_subfolder: bool) -> None:
        if rank > self.top.rank:
            self.next_best, self.top = self.top, _Peak(rank, example, acl, count)
            self.is_in_one_subfolder = is_subfolder
        elif rank == self.top.rank:
            self.top.count += count
            self.is_in_one_subfolder = False
        elif rank > self.next_best.rank:
            self.next_best = _Peak(rank, example, acl, count)
        elif rank == self.next_best.rank:
            self.next_best.count += count


class FolderWalk:
    """Sorted ids keep a folder's documents together. So only the folders above one document are held at a time."""

    def __init__(self, span: Span, found: Callable[[Folder], None]) -> None:
        self._span = span
        self._found = found
        self._open = [_OpenFolder("")]

    def add(self, id: str, parent: str | None, rank: Rank, acl: str) -> None:
        while not id.startswith(self._open[-1].prefix):
            self._leave()
        folder = self._open[-1]
        start, end = self._span(id, parent)
        while (slash := id.find("/", max(start, len(folder.prefix)), end)) >= 0:
            folder = _OpenFolder(id[: slash + 1])
            self._open.append(folder)
        folder.total += 1
        folder.take(OPEN_TO_ALL if is_public(rank) else rank, id, acl, 1, is_subfolder=False)

    def finish(self) -> None:
        while self._open:
            self._leave()

    def _leave(self) -> None:
        folder = self._open.pop()
        # One open file in a subfolder must not take the rest of the folder off the list.
        top = folder.top
        shown = folder.next_best if folder.is_in_one_subfolder else top
        if shown.rank != CLOSED:
            self._found(Folder(folder.prefix, shown.rank, shown.example, shown.acl, shown.count, folder.total))
        if self._open:
            self._open[-1].total += folder.total
            self._open[-1].take(top.rank, top.example, top.acl, top.count, is_subfolder=True)
