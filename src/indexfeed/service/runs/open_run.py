"""A run of the service, from its request to its end. Pauses and restarts spread it over several processes."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import msgspec

from indexfeed.ledger.history import RunRecord
from indexfeed.model.report import Count, Report, SourceReport
from indexfeed.service.runs.child import Child
from indexfeed.sync.control.options import Options

Trigger: TypeAlias = Literal["request", "schedule", "push", "removal", "pause", "ocr", "live"]
_DURABLE: tuple[Count, ...] = ("added", "updated", "acl_updated", "deleted")


class StoredRequest(msgspec.Struct):
    """What a run was asked to do. It is stored in the ledger, so that the run survives a restart of the service."""

    options: Options
    trigger: Trigger
    setbacks: list[str] = []
    """The reason for each restart of the run."""


@dataclass(eq=False)
class OpenRun:
    record: RunRecord
    request: StoredRequest
    child: Child | None = None
    is_halted: bool = False
    """The run's process was told to end because of a pause, a stop or the service's exit."""
    setback: str | None = None
    """Set if the process was told to end because it was silent for too long."""
    waits_for: str | None = None
    not_before: float = 0
    narrow_at: float | None = None
    """While the run is paused: when the next narrowing run of its sources is due."""

    @classmethod
    def of(cls, record: RunRecord) -> "OpenRun":
        return cls(record, msgspec.json.decode(record.request or "", type=StoredRequest))

    @property
    def number(self) -> int:
        return self.record.number

    @property
    def names(self) -> tuple[str, ...]:
        """The run's sources and directories. Empty means all."""
        return self.request.options.sources

    @property
    def stands_aside(self) -> bool:
        """Whether a run that only narrows access can go on beside it."""
        if self.child is None:
            return self.record.state == "paused"
        return self.request.options.rebuild and self.record.state == "running"

    def overlaps(self, names: tuple[str, ...]) -> bool:
        return not (names and self.names and set(names).isdisjoint(self.names))


def joined(earlier: Report | None, later: Report) -> Report:
    """Joins the reports of a resumed run.

    The later report counts as unchanged what the earlier one wrote, so that is subtracted.
    """
    if earlier:
        later.seconds = round(later.seconds + earlier.seconds, 3)
        for name, before in earlier.sources.items():
            after = later.sources.setdefault(name, SourceReport(before.status, held=before.held, failed=before.failed))
            for count in _DURABLE:
                setattr(after, count, getattr(after, count) + getattr(before, count))
            after.unchanged = max(0, after.unchanged - before.added - before.updated - before.acl_updated)
    later.add_up()
    return later


def failure(run: OpenRun, error: str) -> Report:
    """The report for a run whose process gave none."""
    return Report(error=error, sources={name: SourceReport("failed", error=error) for name in run.record.sources})
