"""The `sql` source."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from indexfeed.clients.sql.database import Database
from indexfeed.model.outcomes import Entry, FetchOutcome, Partition, ScanOutcome
from indexfeed.model.source import Proposal, Source
from indexfeed.sources.sql.mapper import RowMapper
from indexfeed.sources.sql.settings import SqlSettings

_BATCH_BYTES = 2 * 2**20


class SqlSource(Source[SqlSettings]):
    """One document for each row of a query. Changes are found by hashing rows, which needs nothing of the table."""

    settings_model = SqlSettings
    applies_rules = True
    _mapper: RowMapper

    def scan(self, partition: Partition, cursor: str | None) -> Iterator[ScanOutcome]:
        database = Database(self.settings, self.context)
        key, statement = database.statement(self.settings, "query")
        with closing(database), database.stream(key, statement.fill()) as rows:
            self._mapper = RowMapper(rows, self.settings, self.context)
            count = min(8, self.settings.batch_size)  # until we know how large the rows are
            while batch := rows.fetch(count):
                entries, unidentified, size = self._mapper.entries(batch)
                yield entries
                yield from unidentified
                count = max(1, min(self.settings.batch_size, count * 4, len(batch) * _BATCH_BYTES // size))

    def fetch(self, entries: Sequence[Entry]) -> Iterator[FetchOutcome]:
        return map(self._mapper.fetch, entries)

    @classmethod
    def propose(cls, location: str, folder: Path) -> Sequence[Proposal] | None:
        from indexfeed.sources.sql.propose import propose

        return propose(location, folder)
