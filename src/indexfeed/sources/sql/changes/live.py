"""`live = true`: turns the keys in a database's log into the ids of documents."""

import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import islice

from indexfeed.clients.sql.database import Database, each_row
from indexfeed.clients.sql.logs.stream import LogEntry, LogStream
from indexfeed.clients.sql.logs.tracing import KEY_MARK, Trace
from indexfeed.clients.sql.logs.transaction import ChangedKeys
from indexfeed.clients.sql.logs.watched import Reading, Wanted
from indexfeed.clients.sql.session import Row, render
from indexfeed.clients.sql.statement import Keys, Statement
from indexfeed.model.batches import batched
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.live import SMALL_CHANGE, Changed, Hint, StreamCheck, Untraced
from indexfeed.model.settings.base import Settings
from indexfeed.sources.sql.plan.ranges import BOUNDS
from indexfeed.sources.sql.plan.timestamps import EPOCH, stamped
from indexfeed.sources.sql.rows.plain import id_or_nothing
from indexfeed.sources.sql.settings import SqlSettings

_KEYS_AT_ONCE = 200
_MOST_IDS = 200_000


class LiveChanges:
    def __init__(self, settings: SqlSettings, context: Context, database: Database) -> None:
        self._settings = settings
        self._context = context
        self._database = database
        self._stream = LogStream(database, context, self._wanted)

    def inspect(self, planned: set[str]) -> StreamCheck:
        self._try_queries()
        return self._stream.inspect(planned)

    def follow(self, stop: threading.Event) -> Generator[list[Hint], None, None]:
        self._try_queries()
        with closing(self._stream.follow(stop)) as stream:
            for found in stream:
                yield self._hints(found)

    def _hints(self, found: Sequence[LogEntry]) -> list[Hint]:
        """Small changes are merged, so that they are stored and looked up together."""
        hints: list[Hint] = [one for one in found if not isinstance(one, ChangedKeys)]
        small: dict[tuple[bool, bool], list[Changed]] = {}
        for one in found:
            if not isinstance(one, ChangedKeys):
                continue
            keys = self._keys_through(one.trace.through, one.keys) if one.trace.through else one.keys
            if keys is None:
                hints.append(Untraced(f"a change of {one.trace.through} concerns more than {_MOST_IDS:,} documents"))
                continue
            ids = list(filter(None, map(id_or_nothing, keys)))
            is_loose = one.trace.is_compared and any(type(part) is str for key in keys for part in key)
            changed = Changed(ids, (), one.are_deletes, max(one.among, len(ids)), one.age, is_loose)
            (small.setdefault((one.are_deletes, is_loose), []) if changed.among < SMALL_CHANGE else hints).append(
                changed
            )
        for (are_deletes, is_loose), some in small.items():
            ids = list(dict.fromkeys(id for one in some for id in one.ids))
            hints.append(Changed(ids, (), are_deletes, 1, max(one.age for one in some), is_loose))
        return hints

    def _keys_through(self, table: str, values: Sequence[Row]) -> list[Row] | None:
        """The keys of the documents, by the table's `trace` query. None if they are too many."""
        setting, statement = self._trace_query(table)
        keys: list[Row] = []
        for some in batched(values, _KEYS_AT_ONCE):
            sql = statement.fill({"ids": Keys.bound(some)})
            keys += self._database.read(setting, sql, lambda rows: list(islice(each_row(rows), _MOST_IDS + 1)))
            if len(keys) > _MOST_IDS:
                return None
        return keys

    def _try_queries(self) -> None:
        for table, trace in self._settings.trace.items():
            if trace.has_query:
                setting, statement = self._trace_query(table)
                if not statement.placeholders:
                    raise self._context.error(setting, "must choose its rows by the placeholder :ids, as in IN (:ids)")
                columns = self._database.columns(
                    setting, statement.fill({"ids": Keys([["NULL"] * len(trace.columns)])})
                )
                if len(columns) != len(self._settings.key):
                    raise self._context.error(setting, f"must return just the id: {', '.join(self._settings.key)}")

    def _trace_query(self, table: str) -> tuple[str, Statement]:
        return self._database.statement(self._settings.trace[table], f"trace.{table}.query", ["ids"])

    def _wanted(self) -> Wanted:
        settings, key = self._settings, self._settings.key
        readings = [self._reading(settings, "query", key, is_own=True)]
        if settings.mode != "single":
            readings.append(self._reading(settings, "ids_query", key, is_own=True))
        if settings.ranges:
            readings.append(self._reading(settings.ranges, "ranges.query", (), is_own=False))
        for name, child in settings.children.items():
            readings.append(self._reading(child, f"children.{name}.query", child.parent, is_own=False))
        # A call cannot be asked for single rows, so then every change needs a pass.
        listing = self._database.statement(settings, "query" if settings.mode == "single" else "ids_query")[1]
        if listing.is_call or settings.ranges:
            return Wanted([reading._replace(key=()) for reading in readings], {}, settings.publication)
        traces = {
            table: Trace(
                tuple(trace.columns), is_compared=not trace.has_query, through=table if trace.has_query else ""
            )
            for table, trace in settings.trace.items()
        }
        return Wanted(readings, traces, settings.publication)

    def _reading(self, table: Settings, setting: str, key: Sequence[str], is_own: bool) -> Reading:
        settings = self._settings
        marks = [name.lower() for name in settings.key] if len(settings.key) > 1 else ["id"]
        setting, statement = self._database.statement(table, setting, [*marks, "ids", *BOUNDS])
        values = {mark: [f"{KEY_MARK}{part}"] for part, mark in enumerate(marks)}
        text, _ = render(statement.fill(values), "")
        if settings.is_stamped:
            text = stamped(text, EPOCH, None, self._database.backend)
        return Reading(setting, text, key, is_own)
