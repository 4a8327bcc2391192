"""The queue of runs: starts them within the limits, watches them, and records how they end."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from indexfeed.ledger.history import RunRecord, RunState
from indexfeed.model.errors import describe
from indexfeed.model.report import Report, SourceReport
from indexfeed.query.runs import is_locked
from indexfeed.service.live_job import LiveJob
from indexfeed.service.refusals import Conflict, TooMany
from indexfeed.service.runs.child import Child
from indexfeed.service.runs.open_run import OpenRun, StoredRequest, Trigger, failure
from indexfeed.service.runs.stalls import stall_of
from indexfeed.sync.control.options import Options
from indexfeed.sync.run import select

_MAX_ATTEMPTS = 3
_GRACE_SECONDS = 20
_SILENT_GRACE_SECONDS = 2
_LOOK_AGAIN_SECONDS = 1
_FIRST_NARROWING_SECONDS = 60
_NARROWING_SECONDS = 900

log = logging.getLogger(__name__)


class Dispatcher:
    """Thread-safe. Each change is stored in the ledger before it takes effect, so a failed one can be retried."""

    def __init__(self, job: LiveJob, on_end: Callable[[OpenRun, Report], None]) -> None:
        self.wake = threading.Event()
        """Set when `step` has something to do."""
        self.runs: tuple[OpenRun, ...] = ()
        """The unfinished runs, oldest first. The tuple is replaced and never changed, so reading it needs no lock."""
        self._job = job
        self._on_end = on_end
        self._mutex = threading.RLock()
        self._is_closing = False
        self._is_refusing = False

    def recover(self) -> None:
        """Takes over the runs that the previous service process left unfinished."""
        with self._mutex, self._job.components() as components:
            self.runs = tuple(map(OpenRun.of, components.ledger.history.unfinished()))
            for run in self.runs:
                components.ledger.history.note_stall(run.number, None)
                if run.record.state == "stopped":
                    self._end(run, Report(interrupted=True))
                elif run.record.state != "paused" or components.settings.service.resume_on_start:
                    self._move(run, "queued")

    def submit(self, options: Options, trigger: Trigger, or_queued: bool = False) -> int:
        """Returns the run's number. With `or_queued`, a run that was asked the same and has yet to begin will do."""
        with self._mutex, self._job.components() as components:
            if self._is_refusing:
                raise Conflict("a backup is being restored; try again when that has ended")
            sources = select(components, options)
            paused = [run for run in self._in("paused") if run.overlaps(options.sources)]
            if paused and trigger == "request":
                raise Conflict(f"run {paused[0].number} is paused; resume or stop it first")
            if self._must_narrow(options.sources) and not (options.full or options.rebuild):
                options = replace(options, narrow_only=True)
            for run in self.runs:
                if or_queued and run.request.options == options and run.has_yet_to_read(components.file):
                    return run.number
            if trigger == "request":
                self._require_room(options.sources)
            request = StoredRequest(options, trigger)
            number = components.ledger.history.begin(sources, components.settings.history, _encode(request))
            self.runs += (OpenRun(RunRecord(number, int(time.time()), None, sources, None, "queued"), request),)
            self._start_next()
            return number

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Takes no run during the block. Raises Conflict if one is open."""
        with self._mutex:
            if self.runs:
                run = self.runs[0]
                raise Conflict(f"run {run.number} is {run.record.state}; wait for it, or stop it")
            self._is_refusing = True
        try:
            yield
        finally:
            self._is_refusing = False

    def has_room_for(self, names: tuple[str, ...]) -> bool:
        """Whether a run of `names` would start at once.

        Beside a paused run or a rebuild, it would only narrow access.
        """
        if self._must_narrow(names):
            return not self._is_closing and self._blocker_of_narrowing(names, self.runs) is None
        is_free = not self._is_closing and not any(run.overlaps(names) for run in self.runs)
        return is_free and self._running() < self._job.file.settings.service.concurrent_runs

    def pause(self, number: int) -> None:
        self._halt(number, "paused")

    def stop(self, number: int) -> None:
        self._halt(number, "stopped")

    def resume(self, number: int) -> None:
        with self._mutex:
            run = self._find(number)
            if run.record.state != "paused":
                raise Conflict(f"run {number} is not paused")
            self._move(run, "queued")
            self._start_next()

    def step(self) -> None:
        with self._mutex:
            for run in self.runs:
                if run.child and not run.child.ended.is_set():
                    self._watch(run, run.child)
            for run in self.runs:
                if run.child and run.child.ended.is_set():
                    self._settle(run, run.child)
            for run in self.runs:
                self._narrow_beside(run)
            self._start_next()

    def close(self) -> None:
        """Stops the active runs. They commit their started work, and stay in the ledger for the next start."""
        with self._mutex:
            self._is_closing = True
            children = [run.child for run in self.runs if run.child]
            for run in self.runs:
                if run.child:
                    run.is_halted = True
                    run.child.stop(_GRACE_SECONDS)
        for child in children:
            while not child.ended.wait(0.1):
                child.enforce()
        self.step()

    def _must_narrow(self, names: tuple[str, ...]) -> bool:
        return any(run.stands_aside and run.overlaps(names) for run in self.runs)

    def _blocker_of_narrowing(self, names: tuple[str, ...], runs: Iterable[OpenRun]) -> OpenRun | None:
        """The run that blocks a narrowing run of `names`, if any.

        Ordinary queued runs do not block it, because they may be waiting for the same paused run.
        """
        for run in runs:
            if run.overlaps(names) and not run.stands_aside and (run.child or run.request.options.narrow_only):
                return run
        return None

    def _narrow_beside(self, run: OpenRun) -> None:
        """Starts narrowing runs beside a paused run. Deletes and losses of access must not wait for it."""
        if run.record.state != "paused" or run.child or run.request.options.narrow_only:
            run.narrow_at = None
        elif run.narrow_at is None:
            run.narrow_at = time.monotonic() + _FIRST_NARROWING_SECONDS
        elif time.monotonic() >= run.narrow_at and self.has_room_for(run.names):
            run.narrow_at = time.monotonic() + _NARROWING_SECONDS
            options = run.request.options
            self.submit(Options(run.names, changes=options.changes, delete=options.delete), "pause")

    def _require_room(self, names: tuple[str, ...]) -> None:
        size = self._job.file.settings.service.queue_size
        if len(self._in("queued")) + len(self._in("paused")) >= size and not self.has_room_for(names):
            raise TooMany(f"{size:,} runs are waiting already, which is the limit (service.queue_size)")

    def _halt(self, number: int, state: RunState) -> None:
        with self._mutex:
            run = self._find(number)
            if run.record.state == "stopped":
                raise Conflict(f"run {number} is being stopped")
            self._move(run, state)
            if run.child:
                run.is_halted = True
                run.child.stop(_GRACE_SECONDS)
            elif state == "stopped":
                self._end(run, Report(interrupted=True))

    def _start_next(self) -> None:
        if self._is_closing:
            return
        ahead = [run for run in self.runs if run.child or run.record.state == "paused"]
        waiting = [run for run in self._in("queued") if not run.child]
        for run in waiting:
            is_narrowing = run.request.options.narrow_only
            if is_narrowing:
                other = self._blocker_of_narrowing(run.names, ahead)
            else:
                other = next((other for other in ahead if other.overlaps(run.names)), None)
            if other:
                run.waits_for = f"run {other.number}, which is {other.record.state}"
            elif not is_narrowing and self._running() >= self._job.file.settings.service.concurrent_runs:
                run.waits_for = "a free slot (service.concurrent_runs)"
            elif time.monotonic() >= run.not_before:
                self._start(run)
            ahead.append(run)

    def _start(self, run: OpenRun) -> None:
        with self._job.components() as components:
            if any(is_locked(components, [name]) for name in run.record.sources):
                self._postpone(run)
                return
        if not run.record.report:
            run.record.started = int(time.time())
        self._move(run, "running")
        run.is_halted, run.setback = False, None
        try:
            run.child = Child("sync", self._job.file, run.request.options, run=run.number, on_end=self.wake.set)
        except OSError as error:
            self._end(run, failure(run, f"its process could not be started: {describe(error)}"))
        else:
            log.info("run %d started", run.number, extra=_about(run))

    def _postpone(self, run: OpenRun) -> None:
        run.waits_for, run.not_before = "a sync outside the service", time.monotonic() + _LOOK_AGAIN_SECONDS

    def _watch(self, run: OpenRun, child: Child) -> None:
        limit = self._job.file.settings.service.heartbeat_timeout
        silence, what = child.silence()
        if limit and silence > limit and not run.setback:
            run.setback = f"{what} was silent for more than {limit:g}s (service.heartbeat_timeout)"
            child.stop(_SILENT_GRACE_SECONDS)
        child.enforce()
        self._note_stall(run, child)

    def _note_stall(self, run: OpenRun, child: Child) -> None:
        """Long before its restart, a run that hangs stops counting as healthy."""
        stall = stall_of(run, child, self._job.file)
        if stall != run.stall:
            with self._job.components() as components:
                components.ledger.history.note_stall(run.number, stall)
            run.stall = stall

    def _settle(self, run: OpenRun, child: Child) -> None:
        report, refusal = child.result(Report), child.refusal
        if report and not report.interrupted:
            self._end(run, report)
        elif run.record.state == "stopped":
            unfinished = {name: SourceReport("failed") for name in run.record.sources}
            self._end(run, report or Report(interrupted=True, sources=unfinished))
        elif refusal and not refusal.is_busy and not report:
            self._end(run, failure(run, refusal.error))
        elif run.is_halted or (refusal and refusal.is_busy):
            self._requeue(run, report, None)
        else:
            setback = run.setback or ("its process was told to stop" if report else child.failure())
            if len(run.request.setbacks) + 1 < _MAX_ATTEMPTS:
                self._requeue(run, report, setback)
                log.warning("run %d is restarted because %s", run.number, setback, extra=_about(run))
            else:
                run.record.report = run.joined(report) if report else run.record.report
                self._end(run, failure(run, f"it was given up after {_MAX_ATTEMPTS} attempts: {setback}"))

    def _requeue(self, run: OpenRun, report: Report | None, setback: str | None) -> None:
        record = msgspec.structs.replace(run.record, report=run.joined(report or Report()))
        request = msgspec.structs.replace(run.request, setbacks=[*run.request.setbacks, *filter(None, [setback])])
        self._move(OpenRun(record, request), "paused" if record.state == "paused" else "queued")
        run.record, run.request, run.child = record, request, None

    def _move(self, run: OpenRun, state: RunState) -> None:
        with self._job.components() as components:
            components.ledger.history.move(
                msgspec.structs.replace(run.record, state=state, request=_encode(run.request))
            )
        run.record.state, run.waits_for = state, None

    def _end(self, run: OpenRun, report: Report) -> None:
        report = run.joined(report)
        with self._job.components() as components:
            components.ledger.history.end(run.number, report, run.request.options.kind, stopped=report.interrupted)
        self.runs = tuple(other for other in self.runs if other is not run)
        self._on_end(run, report)

    def _find(self, number: int) -> OpenRun:
        for run in self.runs:
            if run.number == number:
                return run
        raise Conflict(f"run {number} has ended, or was not started by the service")

    def _in(self, state: RunState) -> list[OpenRun]:
        return [run for run in self.runs if run.record.state == state]

    def _running(self) -> int:
        return sum(run.child is not None for run in self.runs)


def _encode(request: StoredRequest) -> str:
    return msgspec.json.encode(request).decode()


def _about(run: OpenRun) -> dict[str, object]:
    return {"fields": {"run": run.number, "sources": run.names, "trigger": run.request.trigger}}
