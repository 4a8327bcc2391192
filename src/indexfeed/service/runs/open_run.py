"""A run of the service, from its request to its end. Pauses and restarts spread it over several processes."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import msgspec

from indexfeed.job.file.job_file import JobFile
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
    stall: str | None = None
    """Why it seems to hang, as last recorded."""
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

    def has_yet_to_read(self, file: JobFile) -> bool:
        """Whether it is going to see all that has changed until now, under the settings of `file`."""
        if self.record.state not in ("queued", "running") or self.record.report:
            return False
        return self.child is None or (self.child.file is file and not self.child.has_spoken)

    @property
    def stands_aside(self) -> bool:
        """Whether a run that only narrows access can go on beside it."""
        if self.child is None:
            return self.record.state == "paused"
        return self.request.options.rebuild and self.record.state == "running"

    def overlaps(self, names: tuple[str, ...]) -> bool:
        return not (names and self.names and set(names).isdisjoint(self.names))

    def joined(self, later: Report) -> Report:
        """The report of the whole run, given that of its latest process. Each document counts once."""
        if earlier := self.record.report:
            options = self.request.options
            later.seconds = round(later.seconds + earlier.seconds, 3)
            for name, before in earlier.sources.items():
                after = later.sources.setdefault(
                    name, SourceReport(before.status, held=before.held, failed=before.failed)
                )
                if options.rebuild:
                    after.deleted += before.deleted  # the rest went into an index that was given up
                elif options.full:
                    _add_to_full(after, before)
                else:
                    _add(after, before)
        later.add_up()
        return later


def _add(after: SourceReport, before: SourceReport) -> None:
    """The later process has found unchanged what the earlier one wrote."""
    for count in _DURABLE:
        setattr(after, count, getattr(after, count) + getattr(before, count))
    after.unchanged = max(0, after.unchanged - before.added - before.updated - before.acl_updated)


def _add_to_full(after: SourceReport, before: SourceReport) -> None:
    """The later process has begun again, and so has updated what the earlier one wrote."""
    after.updated = max(before.updated, after.updated - before.added)
    after.acl_updated = max(before.acl_updated, after.acl_updated)
    after.added += before.added
    after.deleted += before.deleted


def failure(run: OpenRun, error: str) -> Report:
    """The report for a run whose process gave none."""
    return Report(error=error, sources={name: SourceReport("failed", error=error) for name in run.record.sources})
