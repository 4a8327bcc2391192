"""Adds up a source's documents by folder, in one pass over its sorted ids."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from indexfeed.job.file.job_file import Section
from indexfeed.model.contracts.outcomes import MEMBER_MARK
from indexfeed.query.exposure.ranks import CLOSED, Rank

_URL = re.compile(r"([^/?#]*//[^/?#]*)[^?#]*")

Span: TypeAlias = Callable[[str, str | None], tuple[int, int]]
"""From an id and its container's id, the part of the id in which each slash ends a folder."""


def span_for(section: Section | None) -> Span:
    """`section` is None for a source that has left the job."""
    if section is None or any(attribute.key for attribute in section.settings.attributes.values()):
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


@dataclass(slots=True)
class Folder:
    prefix: str
    rank: Rank = CLOSED
    """Of its most open documents."""
    example: str = ""
    acl: str = ""
    """The digest of the example's."""
    exposed: int = 0
    total: int = 0
    repeats_subfolder: bool = False
    """Whether all of its most open documents are in one subfolder, which says the same more exactly."""

    def take(self, rank: Rank, example: str, acl: str, exposed: int, is_subfolder: bool) -> None:
        if rank > self.rank:
            self.rank, self.example, self.acl, self.exposed = rank, example, acl, exposed
            self.repeats_subfolder = is_subfolder
        elif rank == self.rank:
            self.exposed += exposed
            self.repeats_subfolder = False


class FolderWalk:
    """Sorted ids keep a folder's documents together. So only the folders above one document are held at a time."""

    def __init__(self, span: Span, found: Callable[[Folder], None]) -> None:
        self._span = span
        self._found = found
        self._open = [Folder("")]

    def add(self, id: str, parent: str | None, rank: Rank, acl: str) -> None:
        while not id.startswith(self._open[-1].prefix):
            self._leave()
        folder = self._open[-1]
        start, end = self._span(id, parent)
        while (slash := id.find("/", max(start, len(folder.prefix)), end)) >= 0:
            folder = Folder(id[: slash + 1])
            self._open.append(folder)
        folder.total += 1
        folder.take(rank, id, acl, 1, is_subfolder=False)

    def finish(self) -> None:
        while self._open:
            self._leave()

    def _leave(self) -> None:
        folder = self._open.pop()
        if folder.rank != CLOSED and not folder.repeats_subfolder:
            self._found(folder)
        if self._open:
            self._open[-1].total += folder.total
            self._open[-1].take(folder.rank, folder.example, folder.acl, folder.exposed, is_subfolder=True)
