"""Lists a subtree, depth first. A folder in which nothing has changed costs one stat for each file."""

import errno
import json
import os
import stat
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from xxhash import xxh3_128_hexdigest

from indexfeed.model.access.gates import Gates
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.outcomes import (
    Entry,
    ScanOutcome,
    ScopeDenied,
    ScopeEmptied,
    ScopeFailed,
    ScopeListed,
    ScopeUnchanged,
)
from indexfeed.model.errors import SourceError
from indexfeed.sources.file_tree.file import escape_name
from indexfeed.sources.file_tree.position import MAX_DEPTH, STATE_FOLDER, Position
from indexfeed.sources.file_tree.selection import Selection
from indexfeed.sources.file_tree.subtree import Subtree
from indexfeed.sources.file_tree.wanted import WantedFiles
from indexfeed.sources.files.file import FileLocation, Files, changed_ns, unsettled_for
from indexfeed.sources.files.folder import Folder
from indexfeed.sources.files.links import follow, is_junction
from indexfeed.sources.files.mounts import ask_for_acl
from indexfeed.sources.files.posix import Permissions
from indexfeed.sources.files.settings import FilesSettings

_MAX_LINK_PATHS = 10
_encode = msgspec.msgpack.Encoder().encode

Found = list[tuple[str, os.stat_result]]


@dataclass(frozen=True)
class _Visit(Position):
    """How a folder was reached."""

    above: Gates
    ancestors: tuple[tuple[int, int], ...] = ()
    linked: Counter[Path] | None = None
    """Below a followed link: how often links have led to each folder since the outermost one."""

    def below(self, name: str) -> "_Visit":
        return self.inner(name, escape_name(name))


class _UnreliableModes(Exception):
    """The file system's modes do not say who may read."""


class Walk:
    def __init__(
        self,
        subtree: Subtree,
        settings: FilesSettings,
        context: Context,
        selection: Selection,
        files: Files,
        permissions: Permissions | None,
        wanted: WantedFiles | None = None,
    ) -> None:
        """With `wanted`, it lists only those files."""
        self._wanted = wanted
        self._subtree = subtree
        self._root = root = subtree.root
        self._settings = settings
        self._context = context
        self._selection = selection
        self._files = files
        self._permissions = permissions
        self._path = Path(os.path.normpath(settings.path[root].path.absolute()))
        self._own = own_names(context)
        self._mounts = self._stored_mounts()

    def run(self) -> Iterator[ScanOutcome]:
        path = self._settings.path[self._root].path
        visit = _Visit(f"{self._root}/" if self._root else "", "", ())
        try:
            real = path.resolve(strict=True)
            above = self._permissions.along((), real.parents) if self._permissions else ()
            with Folder(str(real)) as folder:
                checksums = self._context.checksums([visit.files_scope])
                yield from self._folder(folder, replace(visit, above=above), checksums)
        except _UnreliableModes as error:
            raise self._context.error("acl", f"is required: {path} {error}") from None
        except OSError as error:
            yield from self._unlisted(replace(visit, above=self._gates_towards(path)), error)
        except RuntimeError as error:  # links that lead in a circle
            raise SourceError(f"cannot list {path}: {error}") from None
        finally:
            if self._permissions:
                self._permissions.store_unlisted()

    def _folder(self, folder: Folder, visit: _Visit, checksums: Mapping[str, str]) -> Iterator[ScanOutcome]:
        self._require_reliable_modes(folder.status)
        above = self._permissions.into(visit.above, folder.status, folder.itself) if self._permissions else ()
        if visit.ancestors and visit.ancestors[-1][0] != folder.status.st_dev and visit.scope not in self._mounts:
            self._mounts = [*self._stored_mounts(), visit.scope]  # other partitions add theirs
            self._context.store.put({f"mounts:{self._root}": json.dumps(self._mounts)})
        visit = replace(visit, above=above, ancestors=(*visit.ancestors, folder.identity))
        if ahead := self._subtree.names[len(visit.ancestors) - 1 :]:
            yield from self._descend_to_subtree(folder, visit, ahead[0])
            return
        only = self._wanted.names_in(visit.prefix) if self._wanted else None
        try:
            files, folders, links, damaged = self._list(folder, only)
        except OSError as error:
            yield from self._unlisted(visit, error)
            return
        is_bare = not (files or folders or links or damaged) and (not visit.relative or visit.scope in self._mounts)
        if is_bare and not (self._wanted and any(self._list(folder, None))):
            yield ScopeEmptied(visit.scope)
        if not self._selection.takes_all:
            why_not = self._selection.why_not_file
            files = [(name, status) for name, status in files if not why_not(visit.relative, name, status.st_mtime)]
            damaged = [name for name in damaged if not why_not(visit.relative, name, None)]
        if damaged:
            yield [self._entry(folder, name, None, visit, name, visit.files_scope) for name in damaged]
        is_whole = not damaged and not self._wanted
        yield from self._own_files(folder, visit, files, checksums.get(visit.files_scope), is_whole)
        del files
        inner = {name: visit.below(name) for name in folders}
        inner = {name: one for name, one in inner.items() if not self._selection.why_not_folder(one.relative)}
        if self._subtree.is_shallow(self._context.folder_depth) and visit.linked is None and not self._wanted:
            yield from (self._subtree.below(name, one) for name, one in inner.items())
            inner = {}
        checksums = self._context.checksums([one.files_scope for one in inner.values()]) if inner else {}
        for name, one in inner.items():
            yield from self._guarded(one, self._subfolder(folder.path_of(name), folder, one, checksums))
        if self._settings.follow_links:
            for name in links:
                yield from self._guarded(visit.below(name), self._link(folder, name, visit))

    def _descend_to_subtree(self, folder: Folder, visit: _Visit, name: str) -> Iterator[ScanOutcome]:
        """Descends towards the subtree, since each folder above it affects its permissions.

        A missing folder is an error, not an absence: it may be a mount that is down.
        """
        inner = visit.below(name)

        def enter() -> Iterator[ScanOutcome]:
            try:
                below = Folder(folder.path_of(name), folder)
            except OSError as error:
                yield from self._unopened(folder.path_of(name), inner, error)
                return
            with below:
                yield from self._folder(below, inner, self._context.checksums([inner.files_scope]))

        return self._guarded(inner, enter())

    def _stored_mounts(self) -> list[str]:
        return list(json.loads(self._context.store.get(f"mounts:{self._root}") or "[]"))

    def _list(self, folder: Folder, only: set[str] | None) -> tuple[Found, list[str], list[str], list[str]]:
        """Its files, folders and links, and the files whose status cannot be read."""
        files: Found = []
        folders, links, damaged = [], [], []
        own = self._own.get(folder.path, ())
        with os.scandir(folder.itself) as listing:
            for entry in listing:
                name = entry.name
                if name in own or (only is not None and escape_name(name) not in only):
                    continue
                if entry.is_file(follow_symlinks=False):
                    try:
                        files.append((name, folder.status_of(entry)))
                    except FileNotFoundError:
                        continue
                    except PermissionError:
                        raise
                    except OSError:
                        damaged.append(name)
                elif entry.is_symlink() or is_junction(entry):
                    links.append(name)
                elif entry.is_dir(follow_symlinks=False) and name != STATE_FOLDER:
                    folders.append(name)
        return files, sorted(folders), sorted(links), damaged

    def _own_files(
        self, folder: Folder, visit: _Visit, files: Found, stored: str | None, whole: bool
    ) -> Iterator[ScanOutcome]:
        if not files:
            return
        checksum = self._checksum(folder, visit, files) if whole and not self._settings.hash_content else None
        if checksum and checksum == stored:
            yield ScopeUnchanged(visit.files_scope)
            return
        size = self._settings.batch_size
        for start in range(0, len(files), size):
            some = files[start : start + size]
            yield [self._entry(folder, name, status, visit, name, visit.files_scope) for name, status in some]
        if checksum:
            yield ScopeListed(visit.files_scope, checksum)

    def _checksum(self, folder: Folder, visit: _Visit, files: Found) -> str | None:
        """Covers owners, modes and ACLs through the ctime. None if a ctime is too recent to show a further change."""
        changed = [changed_ns(status) for _, status in files]
        if unsettled_for(files[changed.index(max(changed))][1]):
            return None
        names = os.fsencode("/".join([name for name, _ in files]))
        # An inode on ReFS has 128 bits, which msgpack cannot hold.
        states = [(s.st_size, s.st_mtime, s.st_ino % 2**64, s.st_mode, s.st_uid, s.st_gid) for _, s in files]
        accounts = self._permissions and self._permissions.accounts.checksum
        file_system = self._permissions and self._permissions.mounts.of(folder.status).kind
        return xxh3_128_hexdigest(_encode((names, changed, states, visit.above, accounts, file_system)))

    def _entry(
        self, folder: Folder, name: str, status: os.stat_result | None, visit: _Visit, listed_as: str, scope: str
    ) -> Entry:
        """A file that cannot be examined is left to the fetch, so that it fails alone."""
        location = FileLocation(
            f"{self._path}/{visit.relative}{listed_as}", folder.path, folder.identity, name, visit.above
        )
        entry = Entry(visit.prefix + escape_name(listed_as), "unknown", None, location, scope)
        if status is not None:
            with suppress(OSError):
                if self._permissions:
                    entry.acl = self._permissions.of_file(visit.above, status, folder.place_of(name))
                content_hash = self._files.content_hash(folder, name) if self._settings.hash_content else ""
                entry.version = self._files.version(listed_as, status, content_hash)
        return entry

    def _subfolder(
        self, path: str, parent: Folder | None, visit: _Visit, checksums: Mapping[str, str]
    ) -> Iterator[ScanOutcome]:
        if len(visit.ancestors) > MAX_DEPTH:
            yield ScopeDenied(visit.scope, f"{visit.scope} is more than {MAX_DEPTH} folders deep")
            return
        try:
            folder = Folder(path, parent)
        except (FileNotFoundError, NotADirectoryError):
            return  # it has gone since it was listed
        except OSError as error:
            yield from self._unopened(path, visit, error)
            return
        with folder:
            if folder.identity not in visit.ancestors:
                yield from self._folder(folder, visit, checksums)

    def _link(self, parent: Folder, name: str, visit: _Visit) -> Iterator[ScanOutcome]:
        """A link is a scope of its own, since its folder's checksum says nothing about the link's target."""
        inner = visit.below(name)
        try:
            real, passed = follow(Path(parent.path_of(name)))
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise
            yield ScopeEmptied(inner.scope)  # perhaps into a share that is not mounted
            return
        if any(p.name == STATE_FOLDER or p.name in self._own.get(str(p.parent), ()) for p in (real, *real.parents)):
            return
        status = real.lstat()
        above = self._permissions.along(visit.above, passed) if self._permissions else ()
        if stat.S_ISDIR(status.st_mode):
            if (status.st_dev, status.st_ino) not in visit.ancestors and not self._selection.why_not_folder(
                inner.relative
            ):
                inner = replace(inner, above=above)
                yield from self._guarded(inner, self._linked_folder(real, inner))
        elif stat.S_ISREG(status.st_mode) and not self._selection.why_not_file(visit.relative, name, status.st_mtime):
            self._require_reliable_modes(status)
            with Folder(str(real.parent)) as folder:
                if self._permissions:  # again by its handle, in case the path has changed under us
                    above = self._permissions.into(above, folder.status, folder.itself)
                entry = self._entry(folder, real.name, status, replace(visit, above=above), name, inner.scope)
            yield [entry]

    def _linked_folder(self, real: Path, visit: _Visit) -> Iterator[ScanOutcome]:
        linked = Counter() if visit.linked is None else visit.linked
        linked[real] += 1
        if linked[real] > _MAX_LINK_PATHS:  # folders that link to one another have more paths than could ever be listed
            yield ScopeDenied(
                visit.scope, f"{visit.scope} is one of more than {_MAX_LINK_PATHS} paths through links to {real}"
            )
            return
        checksums = self._context.checksums([visit.files_scope])
        yield from self._subfolder(str(real), None, replace(visit, linked=linked), checksums)

    def _require_reliable_modes(self, status: os.stat_result) -> None:
        if self._permissions and (reason := self._permissions.mounts.of(status).why_modes_do_not_decide()):
            raise _UnreliableModes(ask_for_acl(reason))

    def _guarded(self, visit: _Visit, outcomes: Iterator[ScanOutcome]) -> Iterator[ScanOutcome]:
        try:
            yield from outcomes
        except _UnreliableModes as error:
            yield ScopeDenied(visit.scope, f"{visit.scope} {error}")
        except OSError as error:
            yield from self._unlisted(visit, error)

    def _unopened(self, path: str, visit: _Visit, error: OSError) -> Iterator[ScanOutcome]:
        """The mode of a folder that cannot be opened may still be readable."""
        if self._permissions:
            visit = replace(visit, above=self._permissions.along_readable(visit.above, [Path(path)]))
        return self._unlisted(visit, error)

    def _unlisted(self, visit: _Visit, error: OSError) -> Iterator[ScanOutcome]:
        is_root = not visit.relative
        location = self._settings.path[self._root].path if is_root else visit.scope
        reason = f"cannot list {location}: {error.strerror}"
        if isinstance(error, PermissionError):
            yield ScopeDenied(visit.scope, reason)
            return
        yield ScopeFailed(visit.scope, reason, visit.above)
        if is_root:
            raise SourceError(reason)

    def _gates_towards(self, root: Path) -> Gates:
        """The gates of a root that cannot be opened, and of the folders above it, where readable."""
        if not self._permissions:
            return ()
        real = Path(os.path.realpath(root))
        folders = [one for one in (real, *real.parents) if os.path.lexists(one)]
        if folders[0] != real and _is_empty(folders[0]):
            del folders[0]  # a bare mount point, whose mode is not that of what was mounted on it
        return self._permissions.along_readable((), folders)


def own_names(context: Context) -> dict[str, set[str]]:
    """The names of the job's own files, by the real path of their folder."""
    names: dict[str, set[str]] = {}
    for path in map(Path.resolve, context.own_files):
        names.setdefault(str(path.parent), set()).add(path.name)
    return names


def _is_empty(folder: Path) -> bool:
    try:
        with os.scandir(folder) as listing:
            return next(listing, None) is None
    except OSError:
        return False
