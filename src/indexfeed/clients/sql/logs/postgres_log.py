"""PostgreSQL's log, by logical decoding.

The slot is temporary, and all that arrives is confirmed at once. So the server keeps no log for a follower that has
stopped or fallen behind, and it ends the connection of one that has frozen.
"""

import secrets
import selectors
import struct
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property

import psycopg
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn

from indexfeed.clients.sql.drivers.postgres import connect
from indexfeed.clients.sql.logs.log import ChangeLog
from indexfeed.clients.sql.logs.pgoutput import Decoder
from indexfeed.clients.sql.logs.postgres_catalog import PostgresCatalog
from indexfeed.clients.sql.logs.transaction import Transaction
from indexfeed.clients.sql.logs.watched import Wanted, Watched
from indexfeed.clients.sql.messages import driver_message, place_of
from indexfeed.clients.sql.session import Row, quote
from indexfeed.model.errors import SourceError

_CONFIRM_SECONDS = 1
_SILENT_SECONDS = 60
_KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 4, "tcp_user_timeout": 30_000}
_EPOCH = 946_684_800  # PostgreSQL's, in ours
_DATA, _KEEPALIVE = b"wk"
_header = struct.Struct(">QQq").unpack_from
_SETUP = [
    "SET DateStyle = ISO",
    "SET bytea_output = hex",
    "SET statement_timeout = 0",
    "SET lock_timeout = 0",
    f"SET wal_sender_timeout = '{_SILENT_SECONDS}s'",
]
_SETUP_SINCE_14 = ["SET logical_decoding_work_mem = '1MB'"]
_SPARE_SLOTS = 2
_ROOM = """
    SELECT current_setting('max_replication_slots')::int, current_setting('max_wal_senders')::int, count(*),
        (SELECT count(*) FROM pg_stat_replication), count(*) FILTER (WHERE slot_name ~ '^indexfeed_')
    FROM pg_replication_slots
"""
_opening: defaultdict[tuple[str | None, int | None], threading.Lock] = defaultdict(threading.Lock)
"""By server. Followers that counted the free slots at the same moment could take them all."""


class PostgresLog(ChangeLog):
    _publication = ""
    _replication: psycopg.Connection[Row]

    def resolve(self, wanted: Wanted) -> Watched:
        self._publication = wanted.publication
        with self._errors("its catalog cannot be read"):
            return PostgresCatalog(self._connection, wanted, self._context, self.planned).resolve()

    def try_to_open(self, watched: Watched) -> list[str]:
        assert self.planned is not None
        mark = f"slot on {self._url.host}:{self._url.port} "
        followers = 1 + sum(one.startswith(mark) for one in self.planned)
        self.planned.add(f"{mark}{followers}")
        with self._errors("its log cannot be opened"):
            missing = self._lack_of_room(followers, besides_ours=True)
            if watched.is_possible and not missing:
                self._connect(replication="database").close()
        return missing

    def open(self, stop: threading.Event) -> None:
        slot, names = f"indexfeed_{secrets.token_hex(8)}", quote(self._publication).replace("'", "''")
        with (
            self._errors("its log cannot be opened"),
            ExitStack() as on_error,
            _opening[self._url.host, self._url.port],
        ):
            if missing := self._lack_of_room(1, besides_ours=False):
                raise psycopg.OperationalError(f"it would leave too few slots for others; {' '.join(missing)}")
            connection = self._replication = on_error.enter_context(closing(self._connect(replication="database")))
            streams = connection.info.server_version >= 140000
            for statement in _SETUP + (_SETUP_SINCE_14 if streams else []):
                connection.execute(statement.encode())
            with suppress(psycopg.Error):  # so that the server notices if we are killed. Not every one can
                connection.execute("SET client_connection_check_interval = '2s'")
            _create_slot(connection, slot, stop)
            version = "proto_version '2', streaming 'on'" if streams else "proto_version '1'"
            start = f"START_REPLICATION SLOT {slot} LOGICAL 0/0 ({version}, publication_names '{names}')"
            result = connection.pgconn.exec_(start.encode())
            if result.status != ExecStatus.COPY_BOTH:
                raise psycopg.OperationalError(result.get_error_message())
            on_error.pop_all()

    def transactions(self, stop: threading.Event) -> Iterator[Transaction]:
        with self._errors("its log broke off"), closing(self._replication), selectors.DefaultSelector() as selector:
            server, decoder = self._replication.pgconn, Decoder()
            selector.register(server.socket, selectors.EVENT_READ)
            position, heard, confirmed = 0, time.monotonic(), 0.0
            while not stop.is_set():
                size, data = server.get_copy_data(1)
                now = time.monotonic()
                if size < 0:
                    result = server.get_result()
                    is_error = result and result.status == ExecStatus.FATAL_ERROR
                    raise psycopg.OperationalError(
                        result.get_error_message() if result and is_error else "it has ended"
                    )
                if size and data[0] == _DATA:
                    start, _, sent = _header(data, 1)
                    position, heard = max(position, start), now
                    if transaction := decoder.feed(bytes(data[25:]), sent, self.watched):
                        yield transaction
                elif size and data[0] == _KEEPALIVE:
                    position, heard = max(position, int.from_bytes(data[1:9])), now
                    confirmed = 0 if data[17] else confirmed
                elif selector.select(_CONFIRM_SECONDS):
                    server.consume_input()
                elif now - heard > _SILENT_SECONDS:
                    raise psycopg.OperationalError(f"the server has been silent for {_SILENT_SECONDS}s")
                if now - confirmed >= _CONFIRM_SECONDS:
                    confirmed = now
                    _confirm(server, position, wants_answer=now - heard > _SILENT_SECONDS / 6)

    def visible(self, tokens: Sequence[int]) -> list[bool]:
        """A commit is in the log before its transaction ends, and for long if it waits for a synchronous standby."""
        with self._errors("its log broke off"):
            [(snapshot,)] = self._connection.execute("SELECT txid_current_snapshot()::text").fetchall()
        _, end, running = snapshot.split(":")
        unfinished = {int(one) % 2**32 for one in running.split(",") if one}
        # The log gives only the low 32 bits of a transaction's number.
        return [0 < (int(end) - token) % 2**32 < 2**31 and token not in unfinished for token in tokens]

    def close(self) -> None:
        if "_connection" in vars(self):
            self._connection.close()

    def _lack_of_room(self, followers: int, besides_ours: bool) -> list[str]:
        """The statements that would make room for that many more, and leave some for standbys and backups."""
        [(slots, senders, used_slots, used_senders, ours)] = self._connection.execute(_ROOM).fetchall()
        limits = [("max_replication_slots", slots, used_slots), ("max_wal_senders", senders, used_senders)]
        return [
            f"ALTER SYSTEM SET {name} = {most + followers + 10}; /* and restart the server */"
            for name, most, used in limits
            if used - (ours if besides_ours else 0) + followers > most - min(_SPARE_SLOTS, most // 5)
        ]

    @cached_property
    def _connection(self) -> psycopg.Connection[Row]:
        connection = self._connect()
        connection.execute("SET jit = off; SET default_transaction_read_only = on")
        return connection

    def _connect(self, **more: object) -> psycopg.Connection[Row]:
        return connect(
            self._url, **{key: value for key, value in _KEEPALIVES.items() if key not in self._url.query}, **more
        )

    @contextmanager
    def _errors(self, what: str) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise SourceError(f"{place_of(self._url)}: {what}: {driver_message(error)}") from None


def _create_slot(connection: psycopg.Connection[Row], slot: str, stop: threading.Event) -> None:
    """The server waits for the transactions that are running, and meanwhile would not notice that we have left."""
    statement = f"CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT"
    with ThreadPoolExecutor(1) as pool:
        creating = pool.submit(connection.execute, statement.encode())
        while wait([creating], timeout=0.1).not_done:
            if stop.is_set():
                connection.cancel_safe()
        creating.result()


def _confirm(server: PGconn, position: int, wants_answer: bool) -> None:
    clock = int((time.time() - _EPOCH) * 1e6)
    server.put_copy_data(struct.pack(">cQQQq?", b"r", position, position, position, clock, wants_answer))
    server.flush()
