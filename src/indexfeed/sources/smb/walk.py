"""Lists one root, many folders at a time: first their names, then the descriptors of all their files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from indexfeed.clients.smb.channel import Channel, Task
from indexfeed.clients.smb.dfs import referrals
from indexfeed.clients.smb.errors import ACCESS_DENIED, PATH_NOT_COVERED, NoSuchShare, SmbAccessDenied, StatusError
from indexfeed.clients.smb.operations import FileState, FolderEntry, examine, list_folder
from indexfeed.clients.smb.pool import SmbPool
from indexfeed.clients.smb.unc import Share, Unc
from indexfeed.model.access.acl import Acl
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
    Unidentified,
)
from indexfeed.model.digest import digest
from indexfeed.model.errors import SourceError
from indexfeed.sources.file_tree.file import escape_name
from indexfeed.sources.file_tree.position import MAX_DEPTH, STATE_FOLDER, Position
from indexfeed.sources.file_tree.selection import Selection
from indexfeed.sources.file_tree.subtree import Subtree
from indexfeed.sources.file_tree.wanted import WantedFiles
from indexfeed.sources.smb.file import Files, SmbLocation, as_bytes
from indexfeed.sources.smb.permissions import Folders, ShareRule, file_acl, share_rule
from indexfeed.sources.smb.settings import SmbSourceSettings

_MAX_REFERRALS = 8
_UNKNOWN = "unknown"
_NOT_IN_A_NAME = frozenset("/\\:\0")  # asked for by such a name, the server would open something else

Examined = tuple[FileState, Acl | None] | None
"""None if the descriptor cannot be read."""


@dataclass(frozen=True)
class _Visit(Position):
    shown: Unc
    real: Unc
    top: str
    """The scope at which the walk came into this share."""
    ancestors: tuple[str, ...] = ()
    """What identifies each folder above it."""
    referrals: int = 0
    """How many DFS referrals led from `shown` to `real`, beyond those of the folder above."""
    replicas: tuple[Unc, ...] = ()
    """Other places with the same content."""

    def below(self, name: str, identity: str) -> "_Visit":
        inner = self.inner(name, escape_name(name, as_bytes))
        ancestors = (*self.ancestors, identity)
        return _Visit(inner.prefix, inner.relative, self.shown.below(name), self.real.below(name), self.top, ancestors)


class Walk:
    def __init__(
        self,
        subtree: Subtree,
        settings: SmbSourceSettings,
        context: Context,
        selection: Selection,
        pool: SmbPool,
        wanted: WantedFiles | None = None,
    ):
        """With `wanted`, it lists only those files."""
        self._wanted = wanted
        self._subtree = subtree
        self._root = root = subtree.root
        self._settings = settings
        self._context = context
        self._selection = selection
        self._pool = pool
        self._files = Files(pool, settings.extraction, context.why_unwanted)
        self._shares: dict[Share, Folders] = {}
        self._failures: dict[Share, SourceError] = {}
        """Shares that have failed. They are not asked again, so a server that hangs costs only one timeout."""
        self._unresponsive: set[Share] = set()
        """Likewise, shares that failed when asked for the permissions above a folder that could not be listed."""
        path = settings.path[root].path
        start = _Visit(f"{root}/" if root else "", "", path, path, root)
        for name, identity in zip(subtree.names, subtree.ancestors, strict=True):
            start = start.below(name, identity)
        if subtree.place:
            top, server, share, within = subtree.place
            start = replace(start, real=Unc(Share(server, share), within), top=top)
        self._ahead = [start]
        self._refused: set[str] = set()

    def run(self) -> Iterator[ScanOutcome]:
        while ahead := self._ahead:  # the deepest first, which keeps it short
            visits = [ahead.pop()]
            share = visits[0].real.share
            while ahead and len(visits) < self._settings.requests and ahead[-1].real.share == share:
                visits.append(ahead.pop())
            yield from self._folders(share, visits)

    def _folders(self, share: Share, visits: Sequence[_Visit]) -> Iterator[ScanOutcome]:
        try:
            if share in self._failures:
                raise self._failures[share].with_traceback(None)
            listings = self._pool.run(share, [partial(list_folder, path=visit.real.path) for visit in visits])
            chosen = [self._files_in(visit, listing) for visit, listing in zip(visits, listings, strict=True)]
            rules = self._rules(share, [visit.real.path for visit, files in zip(visits, chosen, strict=True) if files])
            pairs = [(visit, file) for visit, files in zip(visits, chosen, strict=True) for file in files]
            examined = iter(self._examine(share, rules, pairs))
        except SourceError as error:
            self._failures[share] = error
            for visit in visits:
                yield from self._unlisted(visit, error)
            return
        checksums = self._context.checksums([visit.files_scope for visit in visits])
        for visit, listing, files in zip(visits, listings, chosen, strict=True):
            if isinstance(listing, StatusError):
                yield from self._unlisted(visit, listing)
                continue
            found = zip(files, islice(examined, len(files)), strict=True)
            entries = [self._entry(visit, file, result, rules.get(visit.real.path)) for file, result in found]
            yield from self._own_files(visit, entries, checksums.get(visit.files_scope))
            yield from self._subfolders(visit, listing)

    def _files_in(self, visit: _Visit, listing: list[FolderEntry] | StatusError) -> list[FolderEntry]:
        if isinstance(listing, StatusError) or _identity(visit, listing) in visit.ancestors:
            return []
        files = [one for one in listing if not (one.state.is_folder or one.is_link) and _is_valid_name(one.name)]
        files = [one for one in files if self._is_wanted(visit, one.name)]
        if not self._selection.takes_all:
            why_not = self._selection.why_not_file
            files = [one for one in files if not why_not(visit.relative, one.name, one.state.modified)]
        return sorted({one.name: one for one in files}.values())  # a folder that changes may list a name twice

    def _is_wanted(self, visit: _Visit, name: str) -> bool:
        return self._wanted is None or escape_name(name, as_bytes) in self._wanted.names_in(visit.prefix)

    def _rules(self, share: Share, folders: Sequence[str]) -> dict[str, ShareRule]:
        """The rule for the files in each folder. Empty if the job sets an `acl`."""
        if self._settings.acl is not None or not folders:
            return {}
        return dict(zip(folders, self._folders_of(share).rules(folders), strict=True))

    def _folders_of(self, share: Share) -> Folders:
        if share not in self._shares:
            settings = self._settings
            rule = share_rule(self._pool, share, settings.port, settings.stated(self._root), self._context.naming)
            self._shares[share] = Folders(self._pool, share, rule)
        return self._shares[share]

    def _gates_above(self, place: Unc) -> Gates:
        """The gates of the share and the folders above a folder that cannot be listed, if the server reports them."""
        share = place.share
        if self._settings.acl is not None:
            return ()
        if share not in self._unresponsive:
            try:
                self._folders_of(share).read([place.path])
            except SmbAccessDenied:
                return ((),)  # nobody passes
            except SourceError:
                self._unresponsive.add(share)
        return self._shares[share].known_gates(place.path) if share in self._shares else ()

    def _examine(
        self, share: Share, rules: Mapping[str, ShareRule], pairs: list[tuple[_Visit, FolderEntry]]
    ) -> list[Examined]:
        """A new descriptor need not move any of a file's times, so every one is read on every scan."""
        if not rules:
            return [(file.state, None) for _, file in pairs]
        tasks = [partial(_read_acl, rules[visit.real.path], visit.real, file.name) for visit, file in pairs]
        results = self._pool.run(share, tasks)
        return [None if isinstance(result, StatusError) else result for result in results]

    def _entry(self, visit: _Visit, file: FolderEntry, examined: Examined, rule: ShareRule | None) -> Entry:
        """A file that cannot be examined is left to the fetch, so that it fails alone."""
        place = SmbLocation(
            visit.shown.below(file.name), visit.real.below(file.name), file.state.size, file.number, rule
        )
        entry = Entry(visit.prefix + escape_name(file.name, as_bytes), _UNKNOWN, None, place, visit.files_scope)
        if examined:
            state, entry.acl = examined
            entry.version = self._files.version(file.name, state, file.number)
        return entry

    def _own_files(self, visit: _Visit, entries: list[Entry], stored: str | None) -> Iterator[ScanOutcome]:
        whole = entries and not self._wanted and all(entry.version != _UNKNOWN for entry in entries)
        checksum = whole and digest([(entry.id, entry.version, entry.acl and entry.acl.digest) for entry in entries])
        if checksum and checksum == stored:
            yield ScopeUnchanged(visit.files_scope)
            return
        size = self._settings.batch_size
        yield from (entries[start : start + size] for start in range(0, len(entries), size))
        if checksum:
            yield ScopeListed(visit.files_scope, checksum)

    def _subfolders(self, visit: _Visit, listing: list[FolderEntry]) -> Iterator[ScanOutcome]:
        identity = _identity(visit, listing)
        if identity in visit.ancestors:
            return
        named = {one.name: one for one in listing if one.name not in (".", "..")}
        if not named and (not visit.ancestors or visit.referrals):
            yield ScopeEmptied(visit.scope)
        for name, one in named.items():
            if not self._is_wanted(visit, name):
                continue
            if not _is_valid_name(name):
                yield Unidentified(
                    f"{visit.shown} contains the name {name!a:.80}, which Windows cannot open", visit.scope
                )
            elif one.state.is_folder and not one.is_link and name != STATE_FOLDER:
                inner = visit.below(name, identity)
                if self._selection.why_not_folder(inner.relative):
                    continue
                if len(inner.ancestors) > MAX_DEPTH:
                    yield ScopeDenied(inner.scope, f"{inner.scope} is more than {MAX_DEPTH} folders deep")
                elif self._subtree.is_shallow(self._context.folder_depth) and not self._wanted:
                    yield self._subtree.below(
                        name, inner, inner.ancestors, [inner.top, *inner.real.share, inner.real.path]
                    )
                else:
                    self._ahead.append(inner)

    def _unlisted(self, visit: _Visit, error: SourceError | StatusError) -> Iterator[ScanOutcome]:
        status = error.status if isinstance(error, StatusError) else None
        reason = f"cannot list {visit.real}: {error}" if status else str(error)
        if isinstance(error, SmbAccessDenied):
            if visit.top not in self._refused:
                self._refused.add(visit.top)
                yield ScopeDenied(visit.top, reason)
            return
        if status == ACCESS_DENIED:
            yield ScopeDenied(visit.scope, reason)
            return
        targets, referred = visit.replicas, visit.referrals
        # A domain's controllers do not have its namespaces as shares, but know who does.
        is_elsewhere = status == PATH_NOT_COVERED or isinstance(error, NoSuchShare)
        if is_elsewhere and referred < _MAX_REFERRALS:
            try:
                targets, referred = (*self._targets(visit.real), *targets), referred + 1
            except SourceError as failure:
                reason = str(failure)
        if targets:
            self._ahead.append(
                replace(visit, real=targets[0], top=visit.scope, referrals=referred, replicas=targets[1:])
            )
            return
        # What lies behind a DFS link has the permissions of its own share.
        yield ScopeFailed(visit.scope, reason, () if is_elsewhere else self._gates_above(visit.real))
        if not visit.ancestors:
            raise SourceError(reason)

    def _targets(self, place: Unc) -> list[Unc]:
        """The DFS targets, in the job's order. The server's order is random, and file numbers differ by replica."""
        found = self._pool.ask(place.share.server, lambda ipc_tree: referrals(ipc_tree, place))
        allowed = [one for name in self._settings.all_servers() for one in sorted(found) if _server(one) == name]
        if found and not allowed:
            names = " or ".join(sorted({f'"{_server(one)}"' for one in found}))
            raise SourceError(f"DFS leads from {place} to {found[0]}; to log on there, add {names} to servers")
        return allowed


def _read_acl(rule: ShareRule, folder: Unc, name: str, channel: Channel) -> Task[Examined]:
    read = yield from examine(channel, folder.below(name).path)
    try:
        return read.state, file_acl(rule, read.descriptor or b"")  # NTFS's listings lag behind a file's true state
    except ValueError:
        return None


def _identity(visit: _Visit, listing: list[FolderEntry]) -> str:
    """Samba shows a link as the folder that it leads to. A number alone is not unique where a share spans volumes."""
    itself = next((one for one in listing if one.name == "." and one.number), None)
    names = sorted({one.name for one in listing})
    mark = (itself.number, itself.state.written, names) if itself else visit.real.path.lower()
    return digest(ascii((str(visit.real.share).lower(), mark)))


def _is_valid_name(name: str) -> bool:
    return bool(name) and _NOT_IN_A_NAME.isdisjoint(name)


def _server(place: Unc) -> str:
    return place.share.server.lower()
