"""The public API: `Job`, and the classes that plug-ins and extensions are written with."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from indexfeed.cluster.entry import open_cluster, run_once
from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import DEFAULT_NAME, JobFile
from indexfeed.job.identity.reader import choose_reader, reader_or_everything
from indexfeed.model.access.acl import Acl
from indexfeed.model.access.ids import by_id
from indexfeed.model.content.document import Boundary, Document, Passage
from indexfeed.model.content.table import DocumentTable
from indexfeed.model.contracts.archive import ArchiveFormat, ArchiveMember
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.directory import (
    Account,
    Aliaser,
    AliaserSettings,
    Directory,
    DirectorySettings,
    EmptyGroup,
    Membership,
    PartialGroup,
    Unmappable,
)
from indexfeed.model.contracts.embedder import Embedder, EmbedderSettings
from indexfeed.model.contracts.forgetting import DropsAtOnce, KeepsTraces, StoresItems
from indexfeed.model.contracts.live import Changed, Followable, LiveSettings, LooksUp, StreamCheck, Untraced, Unwatched
from indexfeed.model.contracts.operations import Delete, SetAcl, Upsert
from indexfeed.model.contracts.outcomes import (
    Cursor,
    Entry,
    Failed,
    FeedStart,
    Fetched,
    Gone,
    Missing,
    Partition,
    Relist,
    Remark,
    ScopeDenied,
    ScopeEmptied,
    ScopeFailed,
    ScopeListed,
    ScopeUnchanged,
    Skipped,
    Unidentified,
)
from indexfeed.model.contracts.parser import Parsed, Parser, RawFile, Section
from indexfeed.model.contracts.request import Request
from indexfeed.model.contracts.search import Passages, Results
from indexfeed.model.contracts.source import ChangeFeed, DeadLink, LeadingFeed, Source, SourceSettings
from indexfeed.model.contracts.target import (
    Absent,
    Holding,
    Listable,
    Rejected,
    Repeated,
    Shareable,
    Target,
    Unconfirmed,
)
from indexfeed.model.errors import EmbedderError, IndexfeedError, JobError, SourceError, TargetError
from indexfeed.model.report import Report
from indexfeed.model.settings.base import JobPath, Secret, Settings
from indexfeed.operations.backup.restoring import Restoration, restore
from indexfeed.operations.backup.saving import Backup, backup
from indexfeed.operations.erasing import Erased
from indexfeed.operations.forget import forget
from indexfeed.operations.live.follow import FollowCommand, Hooks
from indexfeed.operations.live.refresh import refresh_and_enrich
from indexfeed.operations.ocr import sync_with_ocr
from indexfeed.operations.plan import plan
from indexfeed.operations.repair import repair as repair_index
from indexfeed.operations.vectors import add_vectors
from indexfeed.query.explain import Explanation, explain
from indexfeed.query.exposure.results import Exposure
from indexfeed.query.search import Mode, filter_for, retrieve, search
from indexfeed.sync.control.options import Control, Options
from indexfeed.sync.recover.verify import Verification, verify

__all__ = [
    "Absent", "Account", "Acl", "Aliaser", "AliaserSettings", "ArchiveFormat", "ArchiveMember", "Boundary",
    "ChangeFeed", "Changed", "Context", "Cursor", "DeadLink", "Delete", "Directory", "DirectorySettings", "Document",
    "DocumentTable", "DropsAtOnce", "Embedder", "EmbedderError", "EmbedderSettings", "EmptyGroup", "Entry", "Failed",
    "FeedStart", "Fetched", "Followable", "Gone", "Holding", "IndexfeedError", "Job", "JobError", "JobPath",
    "KeepsTraces", "LeadingFeed", "Listable", "LiveSettings", "LooksUp", "Membership", "Missing", "Parsed", "Parser",
    "PartialGroup", "Partition", "Passage", "RawFile", "Rejected", "Relist", "Remark", "Repeated", "Report", "Request",
    "ScopeDenied", "ScopeEmptied", "ScopeFailed", "ScopeListed", "ScopeUnchanged", "Secret", "Section", "SetAcl",
    "Settings", "Shareable", "Skipped", "Source", "SourceError", "SourceSettings", "StoresItems", "StreamCheck",
    "Target", "TargetError", "Unconfirmed", "Unidentified", "Unmappable", "Untraced", "Unwatched", "Upsert", "by_id",
]  # fmt: skip


class Job:
    """One job file. Each method does the same as the command of that name, and keeps nothing open afterwards."""

    def __init__(self, file: JobFile) -> None:
        self._file = file

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] = DEFAULT_NAME,
        *,
        resolve_placeholders: bool = False,
        defines: Mapping[str, str] | None = None,
    ) -> Self:
        """Raises JobError if the file is wrong."""
        return cls(JobFile(Path(path), defines, resolve_placeholders))

    def sync(
        self,
        *sources: str,
        full: bool = False,
        changes: bool = False,
        delete: bool = True,
        approve_deletes: bool = False,
        rebuild: bool = False,
    ) -> Report:
        """A source that fails shows in the report. This raises only if the run cannot begin."""
        options = Options(sources, full, changes, delete, approve_deletes, rebuild)
        report = sync_with_ocr(lambda each: run_once(self._file, Control(), each), self._file, options, Control())
        return add_vectors(self._file, report, options, Control())

    def refresh(self, source: str, *ids: str) -> Report:
        """Reads these items again now, as `sync SOURCE --id ID` does."""
        return refresh_and_enrich(self._file, source, ids, Control())

    def follow(self, *sources: str, stop: threading.Event, every: float | None = None) -> None:
        """Syncs, and then follows the live sources until `stop` is set. `every` is in seconds."""
        FollowCommand(self._file, sources, every, Hooks(run_once), stop).run()

    def plan(
        self,
        *sources: str,
        full: bool = False,
        changes: bool = False,
        delete: bool = True,
        approve_deletes: bool = False,
    ) -> Report:
        with open_components(self._file) as components:
            return plan(components, Options(sources, full, changes, delete, approve_deletes), Control())

    def search(
        self,
        query: str,
        *,
        user: str | None = None,
        everything: bool = False,
        limit: int = 10,
        offset: int = 0,
        sort: str | None = None,
        facets: Sequence[str] = (),
        mode: Mode = "all",
    ) -> Results:
        """Searches the documents that `user` may read.

        None is an anonymous user. Only `everything=True` ignores permissions.
        """
        with open_components(self._file) as components:
            reader = reader_or_everything(components, user, everything)
            return search(components, query, reader, limit, offset, sort, facets, mode=mode)

    def retrieve(
        self,
        question: str,
        *,
        user: str | None = None,
        everything: bool = False,
        limit: int = 10,
        per_document: int | None = None,
        filter: str | None = None,
    ) -> Passages:
        """The best passages for a question. `user` and `everything` are as in `search`."""
        with open_components(self._file) as components:
            reader = reader_or_everything(components, user, everything)
            return retrieve(components, question, reader, limit, per_document, filter)

    def filter(self, user: str | None) -> object:
        """The filter to add to the queries of `user`. None is an anonymous user."""
        with open_components(self._file) as components:
            reader = choose_reader(components, user, anonymous=user is None)
            assert reader
            return filter_for(components, reader)

    def verify(self, *sources: str, repair: bool = False) -> Verification:
        with open_components(self._file, create=repair) as components:
            if not repair:
                return verify(components, sources, Control())
            with open_cluster(components) as cluster:
                return repair_index(components, sources, Control(), cluster)

    def exposure(self, query: str = "", *, sources: Sequence[str] = (), limit: int = 20) -> Exposure:
        """The documents and folders that the most people can read. With a query, among all of its hits."""
        from indexfeed.query.exposure.report import exposure  # it brings NumPy

        with open_components(self._file) as components:
            return exposure(components, query, sources, limit)

    def forget(self, source: str, *ids: str, anyway: bool = False) -> Erased:
        """Erases these documents, and keeps them out. It waits for a run of the source to end."""
        return forget(self._file, source, ids, Control(), anyway)

    def backup(self, path: str | os.PathLike[str]) -> Backup:
        return backup(self._file, Path(path))

    def restore(self, path: str | os.PathLike[str]) -> Restoration:
        """Raises while the job's service, a run or a follower is active."""
        return restore(self._file, Path(path))

    def explain(self, source: str, id: str, *, user: str | None = None) -> Explanation:
        with open_components(self._file) as components:
            return explain(components, source, id, choose_reader(components, user, anonymous=False))
