"""The `sql` source."""

import threading
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from indexfeed.clients.sql.database import Database
from indexfeed.clients.sql.logs.availability import require_log
from indexfeed.model.content.table import DocumentTable
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.live import Followable, Hint, LooksUp, StreamCheck
from indexfeed.model.contracts.outcomes import Entry, FetchOutcome, Missing, Partition, ScanOutcome
from indexfeed.model.contracts.source import Absence, ChangeFeed, Proposal, Source
from indexfeed.sources.sql.changes import typed_text
from indexfeed.sources.sql.changes.checksums import Checksums
from indexfeed.sources.sql.changes.feed import Feed
from indexfeed.sources.sql.plan import key_ranges, ranges
from indexfeed.sources.sql.plan.queries import Queries
from indexfeed.sources.sql.read.absence import why_no_row
from indexfeed.sources.sql.read.by_id import ById
from indexfeed.sources.sql.read.lister import Lister
from indexfeed.sources.sql.settings import SqlSettings

if TYPE_CHECKING:
    from indexfeed.sources.sql.changes.live import LiveChanges

# Scanning this partition yields the real ones. They are then stored, so a run that resumes has the same ranges.
_SPLIT = Partition("split")


class _Open(NamedTuple):
    database: Database
    queries: Queries
    lister: Lister


class SqlSource(Source[SqlSettings], ChangeFeed, LooksUp, Followable):
    """Documents from the rows of a query. By default, changes are found by hashing, which needs nothing of a table."""

    settings_model = SqlSettings
    applies_rules = True

    def __init__(self, settings: SqlSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._opening = threading.Lock()
        self._database: Database | None = None
        self._opened: _Open | None = None

    def partitions(self) -> list[Partition]:
        return [_SPLIT if self.settings.partitions > 1 else Partition()]

    def scan(self, partition: Partition, cursor: str | None) -> Iterator[ScanOutcome]:
        database, queries, lister = self._open()
        count = self.settings.partitions
        if self.settings.change_detection == "checksum":
            if partition == _SPLIT:
                yield from (Partition(str(share)) for share in range(count))
            else:
                yield from Checksums(database, queries.layout(), self.context, int(partition.key or 0), count).scan(
                    lister
                )
        elif partition == _SPLIT:
            yield from map(Partition, key_ranges.split(database, queries.layout().listing, count))
        elif partition.key:
            table = queries.layout().listing
            yield from lister.scan(table.rows(key_ranges.condition(table, partition.key)))
        elif queries.ranges and self.settings.ranges:
            setting, keys = queries.ranges
            if keys.is_call:
                raise self.context.error(setting, "must be a SELECT, since its keys have to be put in order")
            ordered = ranges.in_order(keys, queries.listing.placeholders)
            for first, last in database.read(setting, ordered, partial(ranges.cut, size=self.settings.ranges.size)):
                yield from lister.scan(queries.listing.fill(ranges.bounds(first, last)))
        else:
            yield from lister.scan(queries.listing.fill())

    def may_miss_entries(self) -> bool:
        # Even with row versions, since a NOLOCK hint or a table of another database may be behind any view.
        return self._open().database.is_sql_server

    def fetch(self, entries: Sequence[Entry]) -> Iterator[FetchOutcome]:
        return self._open().lister.fetch(entries)

    def fetch_table(self, entries: Sequence[Entry]) -> DocumentTable | None:
        return self._open().lister.fetch_table(entries)

    def field_names(self) -> Collection[str] | None:
        layout = self._open().queries.layout_ahead()
        if layout.pivot:
            return None
        names: set[str] = set()
        for roles in (layout.roles, *(child.roles for child in layout.children if child.roles)):
            names.update(roles.fields)
            if roles.content:
                names.add("content")
            if roles.template:
                names.add("url")
        return names

    @classmethod
    def has_feed(cls, settings: SqlSettings) -> bool:
        return settings.changes is not None

    def positions(self) -> Mapping[str, str]:
        position = self._feed().position()
        return {self.partitions()[0].key: position} if position else {}

    def changes(self, partition: Partition, cursor: str | None) -> Iterable[ScanOutcome]:
        return self._feed().changes(cursor)

    def find(self, locators: Mapping[str, str | None]) -> Iterable[ScanOutcome]:
        # An id alone does not tell its key's type. What is not found is left to a sweep, with its hold.
        keys = {id: typed_text.loads(locator) for id, locator in locators.items() if locator}
        width = len(self.settings.key)
        usable = {id: key for id, key in keys.items() if len(key) == width}
        return self._open().lister.look_up(usable, absent_is_gone=False)

    @classmethod
    def why_no_look_up(cls, settings: SqlSettings) -> str | None:
        return "its query takes ranges" if settings.ranges else None

    def look_up(self, ids: Sequence[str]) -> Iterable[ScanOutcome | Missing]:
        return self._by_id.look_up(ids)

    def why_missing(self, id: str) -> Absence | None:
        return None if self.settings.ranges else why_no_row(id, self.context, *self._open())

    def follow(self, stop: threading.Event) -> Generator[list[Hint], None, None]:
        return self._live().follow(stop)

    def inspect_stream(self, planned: set[str]) -> StreamCheck:
        return self._live().inspect(planned)

    def close(self) -> None:
        if self._database:
            self._database.close()

    @classmethod
    def propose(cls, location: str, folder: Path) -> Sequence[Proposal] | None:
        from indexfeed.sources.sql.propose import propose

        return propose(location, folder)

    @cached_property
    def _by_id(self) -> ById:
        return ById(self.context, *self._open())

    def _live(self) -> "LiveChanges":
        with self._opening:
            database = self._connected()
        require_log(database, self.context)
        from indexfeed.sources.sql.changes.live import LiveChanges  # its libraries are an extra

        return LiveChanges(self.settings, self.context, database)

    def _connected(self) -> Database:
        if self._database is None:
            needs_every_row = self.settings.needs_every_row(self.context.plugins_keep_out)
            self._database = Database(self.settings, self.context, needs_every_row)
        return self._database

    def _feed(self) -> Feed:
        return Feed(self.settings, self.context, *self._open())

    def _open(self) -> _Open:
        with self._opening:
            if self._opened is None:
                database = self._connected()
                queries = Queries(self.settings, self.context, database)
                self._opened = _Open(database, queries, Lister(self.settings, database, queries))
            return self._opened
