"""Follows a database's log for a source or a directory."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import TypeAlias

from indexfeed.clients.sql.database import Database
from indexfeed.clients.sql.logs.log import ChangeLog
from indexfeed.clients.sql.logs.transaction import ChangedKeys, Transaction
from indexfeed.clients.sql.logs.watched import Wanted, Watched
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.live import StreamCheck, Untraced, Unwatched
from indexfeed.model.errors import SourceError

LogEntry: TypeAlias = ChangedKeys | Untraced | Unwatched

_IDLE_SECONDS = 0.5
_GATHERING_SECONDS = 0.01
_SCHEMA_SECONDS = 5
_SCHEMA_SHARE = 0.01
_ROWS_DECODED_AT_ONCE = 500
_MOST_WAITING = 200_000
_MOST_LARGE = 200

logger = logging.getLogger(__name__)


class LogStream:
    def __init__(self, database: Database, context: Context, wanted: Callable[[], Wanted]) -> None:
        """`wanted` is asked again now and then, since a query's file may change."""
        self._log = _log_of(database, context)
        self._context = context
        self._wanted = wanted
        self._arrived: SimpleQueue[Transaction | Exception] = SimpleQueue()
        self._invisible: list[Transaction] = []
        self._large: deque[Iterator[LogEntry]] = deque()
        self._repeats: list[deque[tuple[float, LogEntry]]] = []
        self._next_look = 0.0
        self._is_busy = False

    def inspect(self, planned: set[str]) -> StreamCheck:
        with closing(self._log) as log:
            log.planned = planned
            watched = log.resolve(self._wanted())
            missing = watched.missing + log.try_to_open(watched)
        return StreamCheck(watched.notes(), missing, watched.unwatched)

    def follow(self, stop: threading.Event) -> Generator[list[LogEntry], None, None]:
        """As `Followable.follow`."""
        is_over = threading.Event()
        with closing(self._log) as log:
            try:
                log.watched = self._resolved()
                if log.watched.missing:
                    logger.warning("%s: this is missing: %s", self._context.name, " ".join(log.watched.missing))
                log.open(stop)
                threading.Thread(target=self._read, args=(is_over,), daemon=True, name="indexfeed-log").start()
                self._repeats = [deque() for _ in log.repeats]
                yield _unwatched(log.watched)
                while True:
                    found = self._next()
                    if self._has_schema_changed():
                        if (now := self._resolved()).unwatched is None and log.watched.unwatched:
                            return  # so that the follower stops falling back
                        log.watched = now
                        found += [Untraced("the schema or a query has changed"), *_unwatched(now)]
                    yield found
            finally:
                is_over.set()

    def _resolved(self) -> Watched:
        watched = self._log.resolve(self._wanted())
        if not watched.is_possible:
            raise self._context.error("live", f"needs this first: {' '.join(watched.missing)}")
        return watched

    def _has_schema_changed(self) -> bool:
        started, log = time.monotonic(), self._log
        if started < self._next_look and not log.schema_may_differ.is_set():
            return False
        log.schema_may_differ.clear()
        differs = log.resolve(self._wanted()) != log.watched
        self._next_look = started + max(_SCHEMA_SECONDS, (time.monotonic() - started) / _SCHEMA_SHARE)
        return differs

    def _read(self, stop: threading.Event) -> None:
        """It never waits for the consumer, or the database would have to keep its log."""
        try:
            for transaction in self._log.transactions(stop):
                if self._arrived.qsize() + len(self._invisible) > _MOST_WAITING or len(self._large) > _MOST_LARGE:
                    raise SourceError("its changes come faster than they can be stored")
                self._arrived.put(transaction)
        except Exception as error:
            self._arrived.put(error)

    def _next(self) -> list[LogEntry]:
        """All of the small transactions that have become visible, and a part of one large one."""
        found: list[LogEntry] = []
        for transaction in self._visible():
            if transaction.rows > _ROWS_DECODED_AT_ONCE:
                self._large.append(transaction.parts())
            else:
                found += transaction.parts()
        if self._large:
            if part := next(self._large[0], None):
                found.append(part)
                self._large.rotate(-1)
            else:
                self._large.popleft()
        return self._with_repeats(found)

    def _visible(self) -> list[Transaction]:
        # Under load this gathers many transactions, so that they share their statements.
        time.sleep(_GATHERING_SECONDS if self._invisible or self._is_busy else 0)
        waiting, self._invisible = self._invisible, []
        with suppress(Empty):
            is_first = not waiting and not self._large
            while True:
                one = self._arrived.get(timeout=_IDLE_SECONDS) if is_first else self._arrived.get_nowait()
                if isinstance(one, Exception):
                    raise one
                waiting.append(one)
                is_first = False
        self._is_busy = bool(waiting)
        verdicts = self._log.visible([one.token for one in waiting]) if waiting else []
        self._invisible = [one for one, is_visible in zip(waiting, verdicts, strict=True) if not is_visible]
        return [one for one, is_visible in zip(waiting, verdicts, strict=True) if is_visible]

    def _with_repeats(self, found: list[LogEntry]) -> list[LogEntry]:
        now, again = time.monotonic(), list[LogEntry]()
        for delay, waiting in zip(self._log.repeats, self._repeats, strict=True):
            waiting.extend((now + delay, one) for one in found)
            while waiting and waiting[0][0] <= now:
                again.append(waiting.popleft()[1])
        return found + again


def _unwatched(watched: Watched) -> list[LogEntry]:
    return [Unwatched(watched.unwatched)] if watched.unwatched else []


def _log_of(database: Database, context: Context) -> ChangeLog:
    if database.backend == "postgresql":
        from indexfeed.clients.sql.logs.postgres_log import PostgresLog

        return PostgresLog(database.url, context)
    from indexfeed.clients.sql.logs.mysql_log import MysqlLog

    return MysqlLog(database.url, context)
