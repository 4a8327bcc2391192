"""The row binlog of MySQL and MariaDB. The server keeps nothing for a reader, and drops one that stops reading."""

import logging
import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import pymysql
from pymysqlreplication import BinLogStreamReader
from pymysqlreplication.event import RowsQueryLogEvent, UserVarEvent

from indexfeed.clients.sql.drivers.mysql import MysqlSession
from indexfeed.clients.sql.logs.binlog_events import EventReader
from indexfeed.clients.sql.logs.log import ChangeLog
from indexfeed.clients.sql.logs.mysql_catalog import MysqlCatalog, grant, log_status, run
from indexfeed.clients.sql.logs.transaction import Transaction
from indexfeed.clients.sql.logs.watched import Wanted, Watched
from indexfeed.clients.sql.messages import driver_message, place_of
from indexfeed.model.errors import SourceError

_HEARTBEAT_SECONDS = 1
_SILENT_SECONDS = 30
_NOT_PERMITTED = (1045, 1227)
_REPEATS = (1, 15)
"""The second is for semi-synchronous replication, which by default holds a commit back for up to 10 seconds."""

logging.getLogger("pymysqlreplication").setLevel(logging.ERROR)  # it asks for settings that are not needed here


class _Position(NamedTuple):
    file: int
    offset: int
    gtid: str | None = None


class MysqlLog(ChangeLog):
    _views: Sequence[str] = ()
    _stream: Any

    def resolve(self, wanted: Wanted) -> Watched:
        with self._errors("its catalog cannot be read"):
            catalog = MysqlCatalog(self._connection, wanted, self._context)
            watched = catalog.resolve()
        self._views = sorted(catalog.views)
        return watched

    def try_to_open(self, watched: Watched) -> list[str]:
        if not watched.is_possible:
            return []
        with self._errors("its log cannot be opened"):
            try:
                self._opened().close()
            except pymysql.OperationalError as error:
                if error.args[0] not in _NOT_PERMITTED:
                    raise
                return [grant(self._connection)]
        return []

    def open(self, stop: threading.Event) -> None:
        if missing := self.try_to_open(self.watched):
            raise self._context.error("live", f"needs this first: {missing[0]}")
        with self._errors("its log cannot be opened"):
            self._stream = self._opened()
            if not self._is_mariadb:
                self._await_running_commits(stop)

    def transactions(self, stop: threading.Event) -> Iterator[Transaction]:
        reader = EventReader(self.schema_may_differ.set)
        with self._errors("its log broke off"), closing(self._stream) as stream:
            while not stop.is_set():
                if (event := stream.fetchone()) is None:
                    raise pymysql.OperationalError("the server has ended it")
                if transaction := reader.feed(event, self.watched, self._views):
                    transaction.token = _position(stream.log_file, stream.log_pos)._replace(gtid=reader.gtid)
                    yield transaction

    def visible(self, tokens: Sequence[_Position]) -> list[bool]:
        """The log is written before the engine commits."""
        with self._errors("its log broke off"):
            if self._is_mariadb:
                committed = _position(*self._committed())
                return [token[:2] <= committed[:2] for token in tokens]
            committing = self._committing()
        return [token.gtid not in committing for token in tokens]

    def close(self) -> None:
        if "_connection" in vars(self):
            with suppress(pymysql.Error):
                self._connection.close()

    def _opened(self) -> Any:
        """A stream from the present position, which the server has accepted."""
        status = self._committed() if self._is_mariadb else log_status(self._connection)
        assert status
        connections = iter([self._connect, self._connect])  # the library would connect again, and hide the gap

        def connect(cursorclass: type = pymysql.cursors.Cursor, **_: object) -> Any:
            if (make := next(connections, None)) is None:
                raise pymysql.OperationalError("the connection was lost")
            connection = make()
            connection.cursorclass = cursorclass
            return connection

        stream = BinLogStreamReader(
            {},
            server_id=2**31 + secrets.randbelow(2**31),
            log_file=status[0],
            log_pos=status[1],
            resume_stream=True,
            blocking=True,
            slave_heartbeat=_HEARTBEAT_SECONDS,
            only_tables=_WatchedNames(self),
            ignored_events=[RowsQueryLogEvent, UserVarEvent],  # it fails on some, and none is needed
            filter_non_implemented_events=False,
            pymysql_wrapper=connect,
            enable_logging=False,
        )
        try:
            stream.fetchone()  # it begins with the name of the file
        except BaseException:
            stream.close()
            raise
        return stream

    def _committed(self) -> tuple[str, int]:
        """How far MariaDB's engines have committed."""
        status: dict[str, str] = dict(run(self._connection, "SHOW STATUS LIKE 'binlog_snapshot_%'"))
        return status["Binlog_snapshot_file"], int(status["Binlog_snapshot_position"])

    def _committing(self) -> set[str]:
        """The GTIDs that MySQL has given out, and whose transactions have not ended."""
        [(owned,)] = run(self._connection, "SELECT @@global.gtid_owned")
        found: set[str] = set()
        for group in filter(None, "".join(owned.split()).split(",")):
            server, *numbers = group.split(":")
            found.update(f"{server}:{number.partition('#')[0]}" for number in numbers)
        return found

    def _await_running_commits(self, stop: threading.Event) -> None:
        """They may be in the log before the stream's start, and not yet visible to the pass that follows."""
        if run(self._connection, "SELECT @@global.gtid_mode") != [("ON",)]:
            self.repeats = _REPEATS
            stop.wait(_REPEATS[0])
        running = self._committing()
        while running and not stop.wait(0.05):
            running &= self._committing()

    @cached_property
    def _connection(self) -> Any:
        connection = self._connect()
        run(connection, "SET SESSION sql_mode = '', sql_quote_show_create = 1")
        return connection

    @cached_property
    def _is_mariadb(self) -> bool:
        return "MariaDB" in self._connection.get_server_info()

    def _connect(self) -> Any:
        connection = MysqlSession.connect(self._url)
        connection._read_timeout = _SILENT_SECONDS
        connection.autocommit(True)
        return connection

    @contextmanager
    def _errors(self, what: str) -> Iterator[None]:
        try:
            yield
        except (pymysql.Error, OSError) as error:
            raise SourceError(f"{place_of(self._url)}: {what}: {driver_message(error)}") from None


class _WatchedNames:
    """For the library's filter, which saves it from reading the events of other tables."""

    def __init__(self, log: ChangeLog) -> None:
        self._log = log

    def __contains__(self, table: str) -> bool:
        watched = self._log.watched
        return bool(watched.everything) or any(name.name == table for name in watched.tables)


def _position(file: str, offset: int) -> _Position:
    return _Position(int(file.rpartition(".")[2]), offset)
