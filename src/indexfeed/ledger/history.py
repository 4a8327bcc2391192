"""The history of runs."""

import time
from collections.abc import Sequence

import msgspec
from sqlalchemy import delete, func, insert, select, update

from indexfeed.ledger.database import Database
from indexfeed.ledger.tables import runs
from indexfeed.model.report import Report


class RunRecord(msgspec.Struct):
    number: int
    started: int
    ended: int | None
    sources: list[str]
    report: Report | None
    """None while it runs, and if its process died."""


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, sources: Sequence[str], keep: int) -> int:
        """Record a new run and forget all but the last `keep`."""
        values = {"started": int(time.time()), "sources": msgspec.json.encode(sources).decode()}
        newest = select(runs.c.number).order_by(runs.c.number.desc()).limit(keep).subquery()
        with self._database.write() as connection:
            key = connection.execute(insert(runs).values(values)).inserted_primary_key
            assert key
            oldest = connection.scalar(select(func.min(newest.c.number)))
            connection.execute(delete(runs).where(runs.c.number < oldest))
        return int(key[0])

    def end(self, number: int, report: Report) -> None:
        values = {"ended": int(time.time()), "report": msgspec.json.encode(report).decode()}
        with self._database.write() as connection:
            connection.execute(update(runs).where(runs.c.number == number).values(values))

    def latest(self, limit: int | None = None) -> list[RunRecord]:
        """Newest first."""
        with self._database.read() as connection:
            rows = connection.execute(select(runs).order_by(runs.c.number.desc()).limit(limit)).all()
        return [
            RunRecord(
                row.number,
                row.started,
                row.ended,
                msgspec.json.decode(row.sources),
                msgspec.json.decode(row.report, type=Report) if row.report else None,
            )
            for row in rows
        ]
