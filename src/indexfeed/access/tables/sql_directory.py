"""The `sql` directory."""

import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from indexfeed.access.tables.membership_table import MembershipTable
from indexfeed.access.tables.settings import TableSettings
from indexfeed.clients.sql.database import Database
from indexfeed.clients.sql.logs.availability import require_log
from indexfeed.clients.sql.session import Rows, damage_in, render
from indexfeed.clients.sql.settings import QuerySettings
from indexfeed.model.contracts.directory import Directory, EmptyGroup, Membership
from indexfeed.model.contracts.live import Followable, Hint, StreamCheck, Untraced, Unwatched
from indexfeed.model.errors import SourceError

if TYPE_CHECKING:
    from indexfeed.clients.sql.logs.stream import LogStream


class SqlDirectorySettings(QuerySettings, TableSettings):
    pass


class SqlDirectory(Directory[SqlDirectorySettings], Followable):
    """Memberships from a query that returns `group_name`, `member` and optionally `member_type`."""

    settings_model = SqlDirectorySettings

    def memberships(self) -> Iterator[Membership | EmptyGroup]:
        with closing(Database(self.settings, self.context, needs_every_row=True)) as database:
            key, statement = database.statement(self.settings, "query")
            with database.stream(key, statement.fill()) as rows:
                yield from self._read(key, rows)

    def follow(self, stop: threading.Event) -> Generator[list[Hint], None, None]:
        """No change is traced: the directory is always read whole."""
        with (
            closing(Database(self.settings, self.context)) as database,
            closing(self._log(database).follow(stop)) as stream,
        ):
            for found in stream:
                yield [one for one in found if isinstance(one, Untraced | Unwatched)]

    def inspect_stream(self, planned: set[str]) -> StreamCheck:
        with closing(Database(self.settings, self.context)) as database:
            return self._log(database).inspect(planned)

    def _log(self, database: Database) -> "LogStream":
        require_log(database, self.context)
        from indexfeed.clients.sql.logs.stream import LogStream  # its libraries are an extra
        from indexfeed.clients.sql.logs.watched import Reading, Wanted

        def wanted() -> Wanted:
            key, statement = database.statement(self.settings, "query")
            return Wanted([Reading(key, render(statement.fill(), "")[0])], {}, self.settings.publication)

        return LogStream(database, self.context, wanted)

    def _read(self, key: str, rows: Rows) -> Iterator[Membership | EmptyGroup]:
        headings = [column.name for column in rows.columns]
        try:
            table = MembershipTable(headings, self.context.naming, self.settings)
        except ValueError as error:
            raise self.context.error(key, str(error)) from None
        try:
            while batch := rows.fetch(5000):
                if damage := damage_in(batch, rows.columns):
                    raise ValueError(f"in one of its rows, {damage}")
                # An outer join gives a user who is in no group a row without one.
                yield from filter(None, (table.read(row) for row in batch if table.has_group(row)))
            table.finish()
        except ValueError as error:
            raise SourceError(str(error)) from None
