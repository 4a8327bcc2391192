"""The `smb` source. What needs smbprotocol is imported on first use, so that this loads without it."""

import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from indexfeed.clients.smb.settings import SmbSettings, require_extra
from indexfeed.clients.smb.unc import parse_unc
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.live import LooksUp
from indexfeed.model.contracts.outcomes import Entry, FetchOutcome, Missing, Partition, ScanOutcome
from indexfeed.model.contracts.source import Absence, Proposal, Source
from indexfeed.model.errors import JobError
from indexfeed.sources.file_tree.locations import ids_of, places_of, why_no_file
from indexfeed.sources.file_tree.members import MemberExcludes
from indexfeed.sources.file_tree.selection import Selection
from indexfeed.sources.file_tree.settings import DEFAULT_EXCLUDES
from indexfeed.sources.file_tree.subtree import Subtree
from indexfeed.sources.file_tree.wanted import WantedFiles, look_up_files
from indexfeed.sources.smb.settings import SmbSourceSettings

if TYPE_CHECKING:
    from indexfeed.clients.smb.pool import SmbPool

# Only a URL has an account before an @. In a UNC path that is part of a folder's name.
_LOCATION = r"(smb://|[/\\]{2})(?:(?<=smb://)([^/:@]+)(?::[^/]*)?@)?([^/\\:]*)(?::(\d+))?(.*)"
_SYSTEM_FOLDERS = ["System Volume Information", "DfsrPrivate", "~snapshot"]


class SmbSource(Source[SmbSourceSettings], LooksUp):
    """One document for each file below some folders of Windows shares, with the permissions that it has there."""

    settings_model = SmbSourceSettings
    has_permissions = True

    def __init__(self, settings: SmbSourceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._member_excludes = MemberExcludes(settings)
        self._opened: SmbPool | None = None
        self._mutex = threading.Lock()

    def partitions(self) -> list[Partition]:
        require_extra(self.settings, self.context)
        return [Partition(root, root) for root in self.settings.path]

    def scan(self, partition: Partition, cursor: str | None) -> Iterator[ScanOutcome]:
        return self._walk(Subtree.of(partition), None)

    def look_up(self, ids: Sequence[str]) -> Iterator[ScanOutcome | Missing]:
        return look_up_files(self.settings, ids, lambda root, wanted: self._walk(Subtree(root), wanted))

    def fetch(self, entries: Sequence[Entry]) -> Iterator[FetchOutcome]:
        return self._fetch(entries, with_content=True)

    def peek(self, entries: Sequence[Entry]) -> Iterator[FetchOutcome]:
        return self._fetch(entries, with_content=False)

    def why_left_out(self, id: str) -> str | None:
        """Judges by the name alone: the server is not asked whether it exists, or for its date."""
        located = self.settings.locate(id)
        return self._selection(located[0]).why_not_path(located[1], None) if located else None

    def ids_for(self, location: str) -> list[str]:
        roots = {name: [root.written()] for name, root in self.settings.path.items()}
        return [id for root, names in places_of(location, roots) for id in ids_of(root, names)]

    def why_missing(self, id: str) -> Absence:
        return why_no_file(self.settings, id)

    def field_names(self) -> list[str]:
        return self.settings.field_names()

    def member_filter(self) -> str:
        return self._member_excludes.checksum

    def why_member_left_out(self, id: str) -> str | None:
        return self._member_excludes.why_left_out(id)

    def close(self) -> None:
        with self._mutex:
            pool, self._opened = self._opened, None
        if pool:
            pool.close()

    @classmethod
    def own_directory(cls, settings: SmbSourceSettings) -> Mapping[str, Any] | None:
        if settings.acl is not None:
            return None
        keys = [*SmbSettings.model_fields, "authority", "local_groups"]
        table = {key: value for key in keys if (value := getattr(settings, key)) is not None}
        return {**table, "type": "smb", "servers": settings.all_servers(), "timeout": f"{settings.timeout:f}s"}

    @classmethod
    def propose(cls, location: str, folder: Path) -> Sequence[Proposal] | None:
        found = re.fullmatch(_LOCATION, location, re.IGNORECASE)
        if not found:
            return None
        start, username, server, port, rest = found.groups()
        try:
            path = parse_unc(start + server + rest)
        except ValueError as error:
            raise JobError(f"the location {error}") from None
        settings: dict[str, Any] = {"path": str(path).replace("\\", "/"), **({"port": int(port)} if port else {})}
        settings |= {
            "username": username or "",
            "password": {"env": "SMB_PASSWORD"},
            "exclude": DEFAULT_EXCLUDES + _SYSTEM_FOLDERS,
        }
        comments = {"username": r"An account that may read every file, such as 'CORP\indexer'."}
        name = re.sub(r"\W+", "_", str(path).rpartition("\\")[2].lower()).strip("_")[:64] or "share"
        access = "Each file can be found by those who may open it. For a domain's users, add an ldap directory."
        return [Proposal(name, settings, comments, access if username else f"Fill in username. {access}")]

    def _fetch(self, entries: Sequence[Entry], with_content: bool) -> Iterator[FetchOutcome]:
        pool = self._pool()
        from indexfeed.sources.smb.file import Files

        return Files(pool, self.settings.extraction, self.context.why_unwanted).fetch(entries, with_content)

    def _walk(self, subtree: Subtree, wanted: WantedFiles | None) -> Iterator[ScanOutcome]:
        pool = self._pool()
        from indexfeed.sources.smb.walk import Walk

        return Walk(subtree, self.settings, self.context, self._selection(subtree.root), pool, wanted).run()

    def _selection(self, root: str) -> Selection:
        return Selection(self.settings.filters(root), time.time())

    def _pool(self) -> "SmbPool":
        with self._mutex:
            if self._opened is None:
                require_extra(self.settings, self.context)
                from indexfeed.clients.smb.pool import SmbPool

                self._opened = SmbPool(self.settings, self.context, self.settings.requests)
            return self._opened
