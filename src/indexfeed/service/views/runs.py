"""Runs from the history, with the dispatcher's live state for those that are active."""

from typing import Literal, TypeAlias

from msgspec import field
from msgspec.structs import asdict

from indexfeed.ledger.history import RunRecord
from indexfeed.query.runs import Run, with_status
from indexfeed.service.refusals import NotFound
from indexfeed.service.runs.messages import Progress
from indexfeed.service.runs.open_run import OpenRun, Trigger
from indexfeed.service.service import Service
from indexfeed.sync.control.options import Options

Kind: TypeAlias = Literal["complete", "changes", "full", "rebuild", "approval"]


class RunView(Run, kw_only=True):
    names: list[str]
    """The run's sources, or the directories that it was asked to sync."""
    trigger: Trigger | Literal["command line"] = "command line"
    kind: Kind = "complete"
    progress: dict[str, Progress] = field(default_factory=dict)
    """Progress by source, while the run is active."""
    waits_for: str | None = None
    halting: Literal["pause", "stop"] | None = None
    """Set while the run commits its started work before it pauses or stops."""
    setbacks: list[str] = field(default_factory=list)
    """The reason for each restart of the run."""
    stall: str | None = None
    """Set while the run seems to hang."""


def latest_runs(service: Service, limit: int) -> list[RunView]:
    """Newest first, and then any older ones that are unfinished or whose failure still stands."""
    open_runs = service.dispatcher.runs
    with service.job.components() as components:
        history = components.ledger.history
        records = history.latest(limit)
        if len(records) == limit:
            older = {run.number: run.record for run in open_runs if run.number < records[-1].number}
            for number in history.by_kind.unmended_runs():
                if number < records[-1].number:
                    older |= {one.number: one for one in history.latest(1, up_to=number) if one.number == number}
            records += [older[number] for number in sorted(older, reverse=True)]
        return [_view(service, *pair) for pair in zip(records, with_status(components, records), strict=True)]


def one_run(service: Service, number: int) -> RunView:
    with service.job.components() as components:
        records = components.ledger.history.latest(1, up_to=number)
        if not records or records[0].number != number:
            raise NotFound(f"there is no run {number}; the history keeps the last {components.settings.history:,}")
        if not (records[0].ended or records[0].state):  # only later runs show whether this one is still alive
            records = [record for record in components.ledger.history.latest() if record.number >= number]
        return _view(service, records[-1], list(with_status(components, records))[-1])


def steer(service: Service, number: int, action: Literal["pause", "resume", "stop"]) -> RunView:
    one_run(service, number)
    getattr(service.dispatcher, action)(number)
    return one_run(service, number)


def _view(service: Service, record: RunRecord, run: Run) -> RunView:
    view = RunView(**asdict(run), names=record.sources)
    if record.request:
        request = OpenRun.of(record).request
        options = request.options
        view.trigger, view.setbacks, view.names = (
            request.trigger,
            request.setbacks,
            record.sources or [*options.sources],
        )
        view.kind = _kind(options)
    if record.state and not record.ended:
        view.status, view.interrupted = record.state, False
        if live := next((one for one in service.dispatcher.runs if one.number == record.number), None):
            view.waits_for = live.waits_for
            if child := live.child:
                view.progress, view.stall = child.beat.progress, live.stall
                if record.state in ("paused", "stopped"):
                    view.status, view.halting = "running", "pause" if record.state == "paused" else "stop"
    return view


def _kind(options: Options) -> Kind:
    if options.approve_deletes:
        return "approval"
    if options.rebuild:
        return "rebuild"
    if options.full:
        return "full"
    if options.changes:
        return "changes"
    return "complete"
