"""For `explain`: where below the roots a path is, as a person has written it."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from indexfeed.model.content.file_urls import path_in
from indexfeed.model.content.spelling import folded
from indexfeed.model.contracts.outcomes import MEMBER_MARK
from indexfeed.model.contracts.source import Absence
from indexfeed.sources.file_tree.file import escape_name
from indexfeed.sources.file_tree.settings import TreeSettings

_ABSOLUTE = re.compile(r"/|[a-zA-Z]:/|[a-zA-Z]+://")


def places_of(location: str, roots: Mapping[str, Sequence[str]]) -> list[tuple[str, list[str]]]:
    """Each root that the location may be in, and the names below it. `roots` has the spellings of each root's path."""
    path = _plain_path(location)
    names = path.split("/")
    if not _is_absolute(location):
        if names[0] in (".", ".."):
            return []
        named = [(root, names[1:]) for root in roots if root and names[1:] and _same(root, names[0])]
        return named or [(root, names) for root in roots]
    places = []
    for root, spellings in roots.items():
        for spelling in spellings:
            start = spelling.rstrip("/").split("/")
            if len(names) > len(start) and all(map(_same, start, names)):
                places.append((root, names[len(start) :]))
    return places


def ids_of(root: str, names: Sequence[str]) -> list[str]:
    """The id of the file. If a name ends in `!`, that of an archive's member comes first."""
    prefix = f"{root}/" if root else ""
    file_id = prefix + "/".join(map(escape_name, names))
    archive, mark, member = "/".join(names).partition(MEMBER_MARK)
    if not mark:
        return [file_id]
    return [prefix + "/".join(map(escape_name, archive.split("/"))) + mark + member, file_id]


def why_no_file(settings: TreeSettings, id: str) -> Absence:
    located = None if _is_absolute(id) else settings.locate(_plain_path(id))
    if located is None:
        folders = ", ".join(root.written() for root in settings.path.values())
        return Absence(f"it is not the path of a file below {folders}")
    root, names = located
    folder = "/".join([settings.path[root].written().rstrip("/"), *names[:-1]])
    reason = f'there is no file called "{names[-1]}" in {folder}'
    if "/" not in _plain_path(id):
        reason += "; its subfolders were not searched, so give the path of a file that no run has listed yet"
    return Absence(reason)


def _plain_path(location: str) -> str:
    """With forward slashes, and with no `..` except at the start."""
    if path := path_in(re.sub(r"#page=\d+$", "", location)):
        location = path
    return posixpath.normpath(location.replace("\\", "/"))


def _is_absolute(location: str) -> bool:
    return bool(path_in(location) or _ABSOLUTE.match(location.replace("\\", "/")))


def _same(one: str, other: str) -> bool:
    return folded(one) == folded(other)
