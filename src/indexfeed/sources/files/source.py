"""The `files` source."""

import os
import re
import stat
import sys
import threading
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from indexfeed.model.content.spelling import folded
from indexfeed.model.contracts.live import Followable, Hint, LooksUp, StreamCheck
from indexfeed.model.contracts.outcomes import Entry, FetchOutcome, Missing, Partition, ScanOutcome
from indexfeed.model.contracts.source import Absence, Proposal, Source
from indexfeed.sources.file_tree.locations import ids_of, places_of, why_no_file
from indexfeed.sources.file_tree.members import MemberExcludes
from indexfeed.sources.file_tree.position import STATE_FOLDER
from indexfeed.sources.file_tree.selection import Selection
from indexfeed.sources.file_tree.settings import DEFAULT_EXCLUDES
from indexfeed.sources.file_tree.subtree import Subtree
from indexfeed.sources.file_tree.wanted import WantedFiles, look_up_files
from indexfeed.sources.files.events import follow_folders, inspect_folders
from indexfeed.sources.files.file import Files
from indexfeed.sources.files.links import is_junction
from indexfeed.sources.files.mounts import Mounts, ask_for_acl
from indexfeed.sources.files.posix import Permissions
from indexfeed.sources.files.settings import FilesSettings
from indexfeed.sources.files.walk import Walk


class FilesSource(Source[FilesSettings], LooksUp, Followable):
    """One document for each file below some folders, with the permissions that the file system gives it."""

    settings_model = FilesSettings
    has_permissions = True

    def partitions(self) -> list[Partition]:
        return [Partition(root, root) for root in self.settings.path]

    def scan(self, partition: Partition, cursor: str | None) -> Iterator[ScanOutcome]:
        return self._walk(Subtree.of(partition), None)

    def look_up(self, ids: Sequence[str]) -> Iterator[ScanOutcome | Missing]:
        return look_up_files(self.settings, ids, lambda root, wanted: self._walk(Subtree(root), wanted))

    def follow(self, stop: threading.Event) -> Generator[list[Hint], None, None]:
        return follow_folders(self.settings, self.context)

    def inspect_stream(self, planned: set[str]) -> StreamCheck:
        return inspect_folders(self.settings, self.context)

    def fetch(self, entries: Sequence[Entry]) -> Iterator[FetchOutcome]:
        return map(self._files.fetch, entries)

    def peek(self, entries: Sequence[Entry]) -> Iterator[FetchOutcome]:
        return (self._files.fetch(entry, with_content=False) for entry in entries)

    def why_left_out(self, id: str) -> str | None:
        located = self.settings.locate(id)
        if not located:
            return None
        root, names = located
        if any(Path(name).name != name for name in names):  # on Windows, `..\x` or `C:x` would leave the root
            return None
        path = self.settings.path[root].path
        try:
            for name in names:
                path /= name
                if name == STATE_FOLDER or path.resolve() in [own.resolve() for own in self.context.own_files]:
                    return "it is one of the job's own files"
                if path.is_symlink() and not self.settings.follow_links:
                    return f"{name} is a symbolic link, and follow_links is false"
                if is_junction(path) and not self.settings.follow_links:
                    return f"{name} is a junction, and follow_links is false"
            status = path.stat()
        except (OSError, ValueError, RuntimeError):
            return None
        if not stat.S_ISREG(status.st_mode):
            return "it is a folder" if stat.S_ISDIR(status.st_mode) else "it is not a regular file"
        return self._selection(root).why_not_path(names, status.st_mtime)

    def ids_for(self, location: str) -> list[str]:
        roots = {
            name: [root.written(), Path(os.path.realpath(root.path)).as_posix()]
            for name, root in self.settings.path.items()
        }
        existing: list[str] = []
        others: list[str] = []
        for root, names in places_of(location, roots):
            if on_disk := self._as_on_disk(root, names):
                existing += ids_of(root, on_disk)
            others += ids_of(root, names)
        return existing + others

    def why_missing(self, id: str) -> Absence:
        return why_no_file(self.settings, id)

    def field_names(self) -> list[str]:
        return self.settings.field_names()

    def member_filter(self) -> str:
        return self._member_excludes.checksum

    def why_member_left_out(self, id: str) -> str | None:
        return self._member_excludes.why_left_out(id)

    @classmethod
    def own_directory(cls, settings: FilesSettings) -> Mapping[str, Any] | None:
        posix = settings.acl is None and sys.platform == "linux"
        return {"type": "system", "authority": settings.authority} if posix else None

    @classmethod
    def propose(cls, location: str, folder: Path) -> Sequence[Proposal] | None:
        path = Path(os.path.expanduser(location))  # noqa: PTH111 (Path's raises for an unknown user)
        if not location or not os.path.isdir(path):  # noqa: PTH112 (Path's raises for a name that is too long)
            return None
        if path.drive.startswith("\\\\"):  # on Windows; the smb source can read a share's permissions
            return None
        written = path.as_posix() if path.is_absolute() else Path(os.path.relpath(path, folder)).as_posix()
        name = re.sub(r"\W+", "_", path.resolve().name.lower()).strip("_")[:64] or "files"
        proposal = Proposal(
            name, {"path": written, "exclude": DEFAULT_EXCLUDES}, {"exclude": "Files and folders to leave out."}
        )
        if sys.platform == "linux" and not Mounts().of(path.stat()).why_modes_do_not_decide():
            proposal.access = "Each file can be found by those who may open it."
        else:
            proposal.settings["acl"] = {"allow": []}
            proposal.access = (
                "File modes do not decide who may read here, so nobody can find these files until you set acl."
            )
            proposal.comments["acl"] = 'Write "public", or name the readers: { allow = ["group:staff"] }.'
        return [proposal]

    def _walk(self, subtree: Subtree, wanted: WantedFiles | None) -> Iterator[ScanOutcome]:
        selection = self._selection(subtree.root)
        return Walk(subtree, self.settings, self.context, selection, self._files, self._permissions, wanted).run()

    def _as_on_disk(self, root: str, names: Sequence[str]) -> list[str] | None:
        """The names in the letter case that the folders list them in. None if there is no such file."""
        path, spelt = self.settings.path[root].path, []
        for name in names:
            try:
                with os.scandir(path) as listing:
                    alike = [entry.name for entry in listing if folded(entry.name) == folded(name)]
            except OSError:
                return None
            if name not in alike and len(alike) != 1:
                return None
            spelt.append(name if name in alike else alike[0])
            path /= spelt[-1]
            if not self.settings.follow_links and (os.path.islink(path) or is_junction(path)):  # noqa: PTH114
                break
        return [*spelt, *names[len(spelt) :]]

    def _selection(self, root: str) -> Selection:
        return Selection(self.settings.filters(root), time.time())

    @cached_property
    def _member_excludes(self) -> MemberExcludes:
        return MemberExcludes(self.settings)

    @cached_property
    def _permissions(self) -> Permissions | None:
        if self.settings.acl is not None:
            return None
        if sys.platform != "linux":
            system = "Windows" if sys.platform == "win32" else sys.platform
            raise self.context.error("acl", ask_for_acl(f"is required on {system}"))
        return Permissions(self.context)

    @cached_property
    def _files(self) -> Files:
        return Files(self.settings, self._permissions, self.context.why_unwanted)
