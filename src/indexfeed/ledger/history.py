"""The history of runs, including those that the service has not finished."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeAlias

import msgspec
from sqlalchemy import delete, func, insert, null, select, update

from indexfeed.ledger.db.database import Database, Query, chunks
from indexfeed.ledger.db.key_values import KeyValueStore
from indexfeed.ledger.db.tables import runs
from indexfeed.ledger.outcomes import Outcome, Outcomes
from indexfeed.model.report import Report, RunKind

RunState: TypeAlias = Literal["queued", "running", "paused", "stopped"]
_c = runs.c
_UNFINISHED = _c.state.is_not(None) & _c.ended.is_(None)


class RunRecord(msgspec.Struct):
    number: int
    started: int
    ended: int | None
    sources: list[str]
    report: Report | None
    """None while the run is active, or if its process died. A paused run has the report of its work so far."""
    state: RunState | None = None
    """Set only for runs of the service. It is None again once the run has ended without being stopped."""
    request: str | None = None
    """The service's `StoredRequest`, as JSON. Its column is called `errand`."""

    @property
    def asked_for(self) -> list[str]:
        """The sources and directories that its request names."""
        return list(msgspec.json.decode(self.request)["options"].get("sources", ())) if self.request else []


class History:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.by_kind = Outcomes(database)
        self._stalls = KeyValueStore(database, "job", "stall")

    def begin(self, sources: Sequence[str], keep: int, request: str | None = None) -> int:
        """Records a new run, as queued if it has a `request`.

        Deletes finished runs older than the last `keep`, except those whose failure still stands.
        """
        values = {"started": int(time.time()), "sources": _encode(sources)}
        values |= {"state": "queued", "errand": request} if request else {}
        newest = select(_c.number).order_by(_c.number.desc()).limit(keep).subquery()
        with self._database.write() as connection:
            key = connection.execute(insert(runs).values(values)).inserted_primary_key
            assert key
            oldest = connection.scalar(select(func.min(newest.c.number)))
            old = set(connection.scalars(select(_c.number).where(_c.number < oldest, ~_UNFINISHED)))
            for chunk in chunks(sorted(old and old - self.by_kind.unmended_runs())):
                connection.execute(delete(runs).where(_c.number.in_(chunk)))
        return int(key[0])

    def move(self, record: RunRecord) -> None:
        """Stores the state of an unfinished run of the service."""
        values = {"started": record.started, "state": record.state, "errand": record.request}
        self._update(record.number, values | ({"report": _encode(record.report)} if record.report else {}))

    def end(self, number: int, report: Report, kind: RunKind = "complete", stopped: bool = False) -> None:
        values = {"ended": int(time.time()), "report": _encode(report), "state": "stopped" if stopped else null()}
        with self._database.write():
            self._update(number, values)
            self.by_kind.end(number, report, kind)
            self.note_stall(number, None)

    def edit_reports(self, edit: Callable[[Report], None]) -> None:
        """`edit` changes each stored report in place."""
        with self._database.write():
            for record in self.latest():
                if record.report:
                    before = _encode(record.report)
                    edit(record.report)
                    if (after := _encode(record.report)) != before:
                        self._update(record.number, {"report": after})

    def note_stall(self, number: int, reason: str | None) -> None:
        """Records why an active run of the service seems to hang, or that it does not."""
        if reason:
            self._stalls.put({str(number): reason})
        else:
            self._stalls.remove([str(number)])

    def stalls(self) -> dict[int, str]:
        return {int(number): reason for number, reason in self._stalls.all().items()}

    def latest(self, limit: int | None = None, up_to: int | None = None) -> list[RunRecord]:
        """Newest first."""
        query = select(runs) if up_to is None else select(runs).where(_c.number <= up_to)
        return self._read(query.order_by(_c.number.desc()).limit(limit))

    def unfinished(self) -> list[RunRecord]:
        """The service's unfinished runs, oldest first."""
        return self._read(select(runs).where(_UNFINISHED).order_by(_c.number))

    def outcomes(self) -> dict[str, Outcome]:
        """The worst standing outcome of each source and directory, by its place in the job file."""
        return {place: some[0] for place, some in self.by_kind.by_place().items()}

    def _update(self, number: int, values: Mapping[str, object]) -> None:
        with self._database.write() as connection:
            connection.execute(update(runs).where(_c.number == number).values(values))

    def _read(self, query: Query) -> list[RunRecord]:
        with self._database.read() as connection:
            rows = connection.execute(query).all()
        return [
            RunRecord(
                row.number,
                row.started,
                row.ended,
                msgspec.json.decode(row.sources),
                msgspec.json.decode(row.report, type=Report) if row.report else None,
                row.state,
                row.errand,
            )
            for row in rows
        ]


def _encode(value: object) -> str:
    return msgspec.json.encode(value).decode()
