"""Reads a source's queries, checks their placeholders, and asks the database for their columns."""

import threading
from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from indexfeed.clients.sql.database import Database
from indexfeed.clients.sql.session import Column, Outage
from indexfeed.clients.sql.statement import Keys, Statement
from indexfeed.model.contracts.context import Context
from indexfeed.model.errors import SourceError
from indexfeed.model.settings.base import Settings
from indexfeed.sources.sql.plan.layout import Layout
from indexfeed.sources.sql.plan.ranges import BOUNDS
from indexfeed.sources.sql.plan.table import Table, around
from indexfeed.sources.sql.plan.timestamps import EPOCH, STAMP, has_stamp, stamped
from indexfeed.sources.sql.settings import SqlSettings


class Queries:
    """A source's parsed queries, and the layout of their columns. Thread-safe."""

    def __init__(self, settings: SqlSettings, context: Context, database: Database) -> None:
        self._settings = settings
        self._context = context
        self._database = database
        self._lock = threading.Lock()
        self._layout: Layout | None = None
        single = settings.mode == "single"
        self.listing_key, self.listing = self._statement(settings, "query" if single else "ids_query", [])
        self.ranges = database.statement(settings.ranges, "ranges.query") if settings.ranges else None
        if self.ranges:
            self.listing = Statement(self.listing.text, database.backend, BOUNDS)
            if not self.listing.placeholders:
                raise context.error(self.listing_key, "must choose a range's rows, as in BETWEEN :min1 AND :max1")
        self._written = self.listing.text
        if settings.is_stamped:
            if not has_stamp(self._written):
                raise context.error("changes.cursor", f"{self.listing_key} contains neither {STAMP} nor %TIMESTAMPSEC%")
            self.listing = self.since(EPOCH)
        changes = settings.changes
        has_deletes = changes and (changes.deletes_query is not None or changes.deletes_query_file)
        self.deletes = (
            database.statement(changes, "changes.deletes_query", ["since"]) if changes and has_deletes else None
        )
        self._main = None if single else self._by_key(settings, "query", self._placeholders())
        self._children = [
            self._by_key(child, f"children.{name}.query", ["ids"]) for name, child in settings.children.items()
        ]
        if changes or settings.partitions > 1 or settings.change_detection == "checksum":
            if self.listing.is_call:
                raise context.error(self.listing_key, "changes, checksums and partitions need a SELECT, not a call")
            self.layout_by_wrapping()

    def since(self, moment: datetime) -> Statement:
        """The listing query, for the rows that have changed since then."""
        backend, zone = self._database.backend, self._settings.timezone
        return Statement(stamped(self._written, moment, ZoneInfo(zone) if zone else None, backend), backend)

    def layout(self, columns: Sequence[Column] | None = None) -> Layout:
        """What each column is for. Unless the listing query must be wrapped, its first run gives its `columns`."""
        with self._lock:
            if self._layout is None:
                assert columns is not None
                listing = Table(self.listing_key, self.listing, list(columns))
                for table in filter(None, (listing, self._main, *self._children)):
                    self._refuse_faulty_columns(table)
                self._layout = Layout(self._settings, self._context, listing, self._main, self._children)
        if columns is not None:
            self._layout.listing.expect(columns)
        return self._layout

    def layout_ahead(self) -> Layout:
        """The layout before any scan. It starts the listing query to get its columns, and reads none of its rows."""
        return self._layout or self.layout(self._database.columns(self.listing_key, self.listing.fill()))

    def layout_by_wrapping(self) -> Layout:
        """The same, without starting the listing query, which must be a SELECT."""
        if self.listing.is_call:
            raise self._context.error(self.listing_key, "is a call, which cannot be asked for single rows")
        return self._layout or self.layout(
            self._database.all(self.listing_key, around(self.listing.derived(), "*", ["1 = 0"]))[0]
        )

    def _refuse_faulty_columns(self, table: Table) -> None:
        for column in table.columns:
            if column.fault:
                raise self._context.error(table.setting, f'the column "{column.name}" {column.fault}')

    def _placeholders(self) -> list[str]:
        key = self._settings.key
        if self._settings.mode == "batched":
            return ["ids"]
        return [name.lower() for name in key] if len(key) > 1 else ["id"]

    def _by_key(self, table: Settings, setting: str, needed: list[str]) -> Table:
        key, statement = self._statement(table, setting, needed)
        nulls = {"ids": Keys([["NULL"] * len(self._settings.key)])}
        blank = statement.fill(nulls)
        try:
            return Table(key, statement, self._database.columns(key, blank), blank)
        except SourceError as error:
            if isinstance(error, Outage) or statement.is_call:
                raise
        blank = around(statement.derived(nulls), "*", ["1 = 0"])  # it may call a function that refuses NULL
        return Table(key, statement, self._database.columns(key, blank), blank)

    def _statement(self, table: Settings, setting: str, needed: list[str]) -> tuple[str, Statement]:
        key, statement = self._database.statement(table, setting, [*needed, "id", "ids", "since"])
        for name in statement.placeholders:
            if name not in needed:
                raise self._context.error(key, f"has the placeholder :{name}, {self._advice(name, needed)}")
        for name in needed:
            if name not in statement.placeholders:
                example = "IN (:ids)" if name == "ids" else f"= :{name}"
                raise self._context.error(key, f"must choose its rows by the placeholder :{name}, as in {example}")
        return key, statement

    def _advice(self, name: str, needed: list[str]) -> str:
        if name == "since":
            return "which only changes.deletes_query takes; name the column in changes.cursor instead"
        if needed:
            return f"but takes {', '.join(f':{one}' for one in needed)} here"
        if self._settings.mode == "single":
            return f'which needs mode = "{"row" if name == "id" else "batched"}" and an ids_query'
        return "but must list every id"
