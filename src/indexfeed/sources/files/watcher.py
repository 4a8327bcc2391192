"""Watches every folder of one root through inotify, and names the files that its events concern."""

import errno
import logging
import os
import stat
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from inotify_simple import Event, INotify, flags

from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.live import Changed, Hint, Untraced, Unwatched
from indexfeed.sources.file_tree.file import escape_name
from indexfeed.sources.file_tree.position import MAX_DEPTH, STATE_FOLDER, Position
from indexfeed.sources.file_tree.selection import Selection
from indexfeed.sources.files.mounts import Mounts, mounts_below
from indexfeed.sources.files.settings import FilesSettings
from indexfeed.sources.files.walk import own_names

_GONE = flags.DELETE | flags.MOVED_FROM
_SETTLED = flags.CLOSE_WRITE | flags.MOVED_TO | flags.ATTRIB
_BEGUN = flags.CREATE | flags.MODIFY
_MASK = _GONE | _SETTLED | _BEGUN | flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK
_QUIET_SECONDS = 1
"""A file that stays open is read once it has not been written to for this long."""
_LONGEST_WRITE_SECONDS = 60
_WALK_SECONDS = 0.02
_MOUNTS_SECONDS = 2
_RETRY_WATCHES_SECONDS = 600

log = logging.getLogger(__name__)


class _Folder(NamedTuple):
    path: str
    position: Position

    def id_of(self, name: str) -> str:
        return self.position.prefix + escape_name(name)

    def below(self, name: str) -> "_Folder":
        return _Folder(f"{self.path.rstrip('/')}/{name}", self.position.inner(name, escape_name(name)))


class RootWatcher:
    def __init__(self, root: str, settings: FilesSettings, context: Context) -> None:
        self._shown = settings.path[root].path
        self._real = Path(os.path.realpath(self._shown))
        self._top = _Folder(str(self._real), Position(f"{root}/" if root else "", ""))
        self._follows_links = settings.follow_links
        self._selection = Selection(settings.filters(root), time.time())
        self._own = own_names(context)
        self._mounts = Mounts()
        self._inotify: INotify | None = None
        self._folders: dict[int, _Folder] = {}
        """By the number of their watch."""
        self._unwalked: deque[_Folder] = deque()
        self._walked = 0
        """How many files the present walk has found."""
        self._writing: dict[str, tuple[float, float]] = {}
        """When each file that is still open was first and last written to."""
        self._found: list[Hint] = []
        self._unwatched: str | None = None
        self._identity, self._gates = _identity(self._shown), _gates(self._real)
        self._mounted, self._mounts_seen = mounts_below(self._real), time.monotonic()
        self._retry_at = float("inf")
        self._is_outdated = False

    def start(self) -> bool:
        """Watches every folder. Returns False if there will be no events at all."""
        try:
            self._inotify = INotify()
        except OSError as error:
            self._lacks_watches(f"inotify cannot be used ({error.strerror}; see fs.inotify.max_user_instances)")
            return False
        if self._identity is None:
            self._note_unwatched(f"{self._shown} is missing")
        self._unwalked.append(self._top)
        while self._unwalked:
            self._watch(self._unwalked.pop())
        return True

    def fileno(self) -> int:
        assert self._inotify
        return int(self._inotify.fileno())

    @property
    def is_walking(self) -> bool:
        return bool(self._unwalked)

    def hints(self) -> list[Hint]:
        """For what has happened since the last call. It does not wait."""
        changed: dict[str, None] = {}
        gone: dict[str, None] = {}
        for event in self._inotify.read(0) if self._inotify else ():
            self._take(event, changed, gone)
        if (gates := _gates(self._real)) != self._gates:
            self._gates = gates
            self._read_again(self._top)
        changed.update(dict.fromkeys(self._quiet_files()))
        found, self._found = self._found, []
        found += [Changed(list(ids), are_deletes=ids is gone) for ids in (changed, gone) if ids]
        return found + self._walk_on()

    def must_start_again(self) -> bool:
        """Whether its watches may no longer be those of the root's folders."""
        now = time.monotonic()
        if self._is_outdated or now > self._retry_at or _identity(self._shown) != self._identity:
            return True
        if now - self._mounts_seen < _MOUNTS_SECONDS:
            return False
        self._mounts_seen = now
        return mounts_below(self._real) != self._mounted

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()

    def _take(self, event: Event, changed: dict[str, None], gone: dict[str, None]) -> None:
        if event.mask & flags.Q_OVERFLOW:
            self._is_outdated = True
            log.warning("%s: more events came than fs.inotify.max_queued_events, so a pass is made", self._shown)
        folder = self._folders.get(event.wd)
        if folder is None or event.name in self._own.get(folder.path, ()):
            return
        if event.mask & flags.IGNORED:
            del self._folders[event.wd]
            self._is_outdated |= folder is self._top  # its inode's number may be used again at once
        elif not event.name:
            if folder is self._top and event.mask & flags.ATTRIB:  # any other folder's parent tells of that
                self._read_again(folder)
        elif event.mask & flags.ISDIR:
            self._take_folder(event, folder.below(event.name))
        elif not self._selection.why_not_file(folder.position.relative, event.name, None):
            self._take_file(event, folder, changed, gone)

    def _take_file(self, event: Event, folder: _Folder, changed: dict[str, None], gone: dict[str, None]) -> None:
        id = folder.id_of(event.name)
        if event.mask & _BEGUN:
            now = time.monotonic()
            self._writing[id] = self._writing.get(id, (now, now))[0], now
        else:
            self._writing.pop(id, None)
            (gone if event.mask & _GONE else changed)[id] = None
        if event.mask & (flags.CREATE | _SETTLED):
            with suppress(OSError):
                status = os.lstat(folder.below(event.name).path)
                if stat.S_ISLNK(status.st_mode):
                    self._note_link(id)
                elif status.st_nlink > 1 and event.mask & (flags.ATTRIB | flags.CLOSE_WRITE):
                    self._found.append(Untraced(f"{id} has other names, for which no event comes"))

    def _take_folder(self, event: Event, folder: _Folder) -> None:
        prefix = folder.position.prefix
        if not self._is_wanted(folder):
            return
        if event.mask & flags.MOVED_FROM:
            assert self._inotify
            for number in [number for number, one in self._folders.items() if one.position.prefix.startswith(prefix)]:
                del self._folders[number]
                with suppress(OSError):
                    self._inotify.rm_watch(number)
        if event.mask & _GONE:
            self._found.append(Changed(prefixes=[prefix], are_deletes=True))
        elif event.mask & flags.ATTRIB:
            self._read_again(folder)
        else:
            self._unwalked.append(folder)

    def _read_again(self, folder: _Folder) -> None:
        """Its mode decides who may read all that is below it, and whether we may."""
        self._found.append(Changed(prefixes=[folder.position.prefix]))
        if folder not in self._unwalked:
            self._unwalked.append(folder)

    def _walk_on(self) -> list[Hint]:
        """A large folder that was moved in is walked a little at a time, so that other events do not wait."""
        ids: list[str] = []
        deadline = time.monotonic() + _WALK_SECONDS
        while self._unwalked and time.monotonic() < deadline:
            folder = self._unwalked.pop()
            names = self._watch(folder)
            ids += [
                folder.id_of(name)
                for name in names
                if not self._selection.why_not_file(folder.position.relative, name, None)
            ]
        among = self._walked + len(ids)
        self._walked = among if self._unwalked else 0
        return [Changed(ids, among=among)] if ids else []

    def _watch(self, folder: _Folder) -> list[str]:
        """Returns the names of its files. It is watched before it is listed, so that none can slip between."""
        assert self._inotify
        names = []
        try:
            self._add_watch(folder)
            if not (mount := self._mounts.of(os.lstat(folder.path))).gives_events:
                self._note_unwatched(
                    f"{folder.path} is on a {mount.kind} mount, which gives no events for others' changes"
                )
                return []
            with os.scandir(folder.path) as listing:
                for entry in listing:
                    if entry.name in self._own.get(folder.path, ()):
                        continue
                    if entry.is_symlink():
                        self._note_link(folder.id_of(entry.name))
                    if not entry.is_dir(follow_symlinks=False):
                        names.append(entry.name)
                    elif self._is_wanted(inner := folder.below(entry.name)):
                        self._unwalked.append(inner)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass  # its parent's events tell when that changes
        except OSError as error:
            self._lacks_watches(f"{folder.path} cannot be watched ({error.strerror})")
        return names

    def _add_watch(self, folder: _Folder) -> None:
        assert self._inotify
        try:
            number = self._inotify.add_watch(folder.path, _MASK)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            self._lacks_watches("it has more folders than may be watched (raise fs.inotify.max_user_watches)")
            return
        known = self._folders.get(number, folder)
        with suppress(OSError):  # the known path is gone if the folder has just been moved
            if known != folder and os.path.samestat(os.lstat(known.path), os.lstat(folder.path)):
                self._note_unwatched(f"{folder.path} is also mounted at {known.path}, and events name only one of them")
        self._folders[number] = folder

    def _is_wanted(self, folder: _Folder) -> bool:
        relative = folder.position.relative
        is_state = folder.path.endswith(f"/{STATE_FOLDER}")
        return not (is_state or relative.count("/") > MAX_DEPTH or self._selection.why_not_folder(relative))

    def _quiet_files(self) -> list[str]:
        now = time.monotonic()
        ids = [
            id
            for id, (first, last) in self._writing.items()
            if now - last >= _QUIET_SECONDS or now - first >= _LONGEST_WRITE_SECONDS
        ]
        for id in ids:
            del self._writing[id]
        return ids

    def _note_link(self, id: str) -> None:
        if self._follows_links:
            self._note_unwatched(f"what links such as {id} lead to is not watched")

    def _lacks_watches(self, reason: str) -> None:
        self._retry_at = min(self._retry_at, time.monotonic() + _RETRY_WATCHES_SECONDS)
        self._note_unwatched(reason)

    def _note_unwatched(self, reason: str) -> None:
        if not self._unwatched:
            self._unwatched = reason
            self._found.append(Unwatched(reason))


def _identity(path: Path) -> tuple[str, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return os.path.realpath(path), status.st_dev, status.st_ino


def _gates(root: Path) -> list[object]:
    """Changes with the permissions of the root, which may be unreadable, and of the folders above it."""
    found: list[object] = []
    for folder in (root, *root.parents):
        with suppress(OSError):
            status = folder.stat()
            found.append((status.st_mode, status.st_uid, status.st_gid))
            found.append(os.getxattr(folder, "system.posix_acl_access"))
    return found
