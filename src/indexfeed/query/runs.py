"""The runs in the history, each with its current status."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

from msgspec.structs import asdict

from indexfeed.job.components import Components
from indexfeed.job.serving import is_served
from indexfeed.ledger.history import RunRecord
from indexfeed.model.report import Report
from indexfeed.query.explain import when

RunStatus: TypeAlias = Literal["ok", "partial", "failed", "queued", "running", "paused", "stopped", "interrupted"]


class Run(Report, kw_only=True):
    status: RunStatus  # type: ignore[assignment]
    id: int
    started: str
    ended: str | None


def runs(components: Components, limit: int | None) -> list[Run]:
    """Newest first."""
    return list(with_status(components, components.ledger.history.latest(limit)))


def with_status(components: Components, records: Sequence[RunRecord]) -> Iterator[Run]:
    """Adds a status to the latest records, newest first.

    A run with no recorded end counts as running only if its lock is held, and no later run could be the holder. The
    service's runs have no lock while their processes start and end, so they count as running while it does.
    """
    superseded = {name for record in records if record.state == "running" for name in record.sources}
    for record in records:
        report = record.report or Report()
        status: RunStatus = record.state or ("interrupted" if report.interrupted else report.status)
        if record.state == "running" and is_served(components.file):
            status = "running"
        elif record.state == "running" or not (record.state or record.report):
            is_latest = record.state or superseded.isdisjoint(record.sources)
            is_rebuilding = components.ledger.rebuilding_run() == ("" if record.state else str(record.number))
            status = (
                "running" if is_rebuilding or (is_latest and is_locked(components, record.sources)) else "interrupted"
            )
        if record.state not in ("queued", "paused"):
            superseded.update(record.sources)
        values: dict[str, Any] = asdict(report) | {"status": status, "interrupted": status == "interrupted"}
        yield Run(
            **values, id=record.number, started=when(record.started), ended=when(record.ended) if record.ended else None
        )


def is_locked(components: Components, sources: Sequence[str]) -> bool:
    with components.ledger.lock_source(sources[0], 0) if sources else components.ledger.lock_directories(0) as taken:
        return not taken
