"""One running service: its state, and the loop that starts the runs that are due."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from indexfeed.job.file.job_file import JobFile
from indexfeed.model.errors import IndexfeedError, describe
from indexfeed.model.report import COUNTS, Report
from indexfeed.query.target_probe import TargetProbe
from indexfeed.service.auth.logins import Logins
from indexfeed.service.auth.tokens import Tokens
from indexfeed.service.editing.editor import Editor
from indexfeed.service.live_job import LiveJob
from indexfeed.service.observe.webhook import Webhook
from indexfeed.service.runs.dispatcher import Dispatcher
from indexfeed.service.runs.follow_ups import FollowUps
from indexfeed.service.runs.follower_process import FollowerProcess
from indexfeed.service.runs.forgetting import Forgetting
from indexfeed.service.runs.ocr_turns import OcrTurns
from indexfeed.service.runs.open_run import OpenRun
from indexfeed.service.runs.planner import Planner
from indexfeed.service.runs.refreshing import Refreshing
from indexfeed.service.runs.timetable import Due, Timetable
from indexfeed.service.runs.vector_turns import VectorTurns
from indexfeed.service.views.exposure import ExposureCache
from indexfeed.sync.control.options import Options

_TICK_SECONDS = 0.25
_PUSH_RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class Service:
    def __init__(self, file: JobFile) -> None:
        self.job = LiveJob(file)
        with self.job.components() as components:
            self.name = components.job
        self.tokens = Tokens(self.job)
        self.logins = Logins()
        self.editor = Editor(self.job)
        self.dispatcher = Dispatcher(self.job, self._ended)
        self.ended_runs: Counter[str] = Counter()
        """How many runs have ended, by status."""
        self.error: str | None = None
        """Why runs cannot be started or recorded now."""
        self.closing = threading.Event()
        self._stepping = threading.Lock()
        self._webhook = Webhook(self.name)
        self._make_helpers()

    @contextmanager
    def scheduling(self) -> Iterator[None]:
        self.dispatcher.recover()
        loop = threading.Thread(target=self._loop, name="indexfeed-scheduler", daemon=True)
        loop.start()
        try:
            yield
        finally:
            self.closing.set()
            loop.join()
            self.job.close_stale(age=0)

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Nothing of the service writes to the job's state during the block. Raises Conflict while runs are open."""
        with self._stepping, self.dispatcher.refusing():
            self._stop_helpers()
            self.job.close_stale(age=0)
            try:
                yield
            finally:
                self.job.close_stale(age=0)
                self._make_helpers()

    def _make_helpers(self) -> None:
        """Makes the parts that remember something of the job's state."""
        self.planner = Planner(self.job)
        self.timetable = Timetable(self.job)
        self.vectors = VectorTurns()
        self.following = FollowerProcess()
        self.refreshing = Refreshing()
        self.exposure = ExposureCache(self.job)
        self.forgetting = Forgetting(self.job)
        self.target_probe = TargetProbe(self.job.components)
        self._follow_ups = FollowUps(self.job)
        self._ocr = OcrTurns()
        with self.job.components() as components:
            self._ocr.resume(components.ledger)

    def _stop_helpers(self) -> None:
        self.following.close()
        self.refreshing.close()
        self.planner.stop()
        self._ocr.close()
        self.vectors.close()
        self.exposure.close()
        self.forgetting.close()

    def pushed_to(self, name: str) -> None:
        self._follow_ups.pushed_to(name)
        self.dispatcher.wake.set()

    def _loop(self) -> None:
        while not self.closing.is_set():
            with self._stepping, self._logging_errors():
                self.job.close_stale()
                self.dispatcher.step()
                self._step_ocr()
                self._step_forgetting()
                self.vectors.step(self.job.file)
                self._start_due(self._step_live())
            self.dispatcher.wake.wait(_TICK_SECONDS)
            self.dispatcher.wake.clear()
        with self._logging_errors():
            self.dispatcher.close()
        self._stop_helpers()

    def _step_ocr(self) -> None:
        runs = self.dispatcher.runs
        paused = {name for run in runs if run.record.state == "paused" for name in run.record.sources}
        for due in self._ocr.step(self.job.file, paused):
            self._follow_ups.add(due)

    def _step_forgetting(self) -> None:
        if self.forgetting.step():  # the plan and the exposure report may name what was erased
            self.planner.stop()
            self.exposure.close()
            self.planner, self.exposure = Planner(self.job), ExposureCache(self.job)

    def _step_live(self) -> list[Due]:
        """Returns the passes that followers want."""
        file = self.job.file
        self.following.step(file)
        if self.refreshing.step(file):
            self.vectors.run_ended(Options())
        if not file.live_sections():
            return []
        with self.job.components() as components:
            if file.embedding and self.following.has_written(components):
                self.vectors.run_ended(Options())
            self._ocr.add(self.following.with_new_scans(components))
            return self.following.due(components)

    def _start_due(self, wanted: list[Due]) -> None:
        for due in sorted([*self.timetable.due(), *self._follow_ups.due(), *wanted], key=lambda due: due.moment):
            if self.dispatcher.has_room_for((due.name,)):
                self._follow_ups.claim(due)
                try:
                    self.dispatcher.submit(due.options(self.job.file), due.trigger)
                except Exception:
                    self._follow_ups.pushed_to(due.name)
                    raise
                self.timetable.started(due)
                self.following.started(due)

    @contextmanager
    def _logging_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if describe(error) != self.error:
                log.error(
                    "runs cannot be started or recorded: %s",
                    describe(error),
                    exc_info=not isinstance(error, IndexfeedError),
                )
            self.error = describe(error)
        else:
            self.error = None

    def _ended(self, run: OpenRun, report: Report) -> None:
        status = "stopped" if report.interrupted else report.status
        self.ended_runs[status] += 1
        fields = {"run": run.number, "status": status, "error": report.first_error(), "seconds": report.seconds}
        fields |= {count: getattr(report, count) for count in COUNTS}
        level = {"failed": logging.ERROR, "partial": logging.WARNING}.get(status, logging.INFO)
        why = f": {fields['error']}" if fields["error"] else ""
        log.log(level, "run %d ended as %s%s", run.number, status, why, extra={"fields": fields})
        is_unfinished = status in ("failed", "stopped") or report.narrowed_only
        if run.request.trigger == "push" and is_unfinished:  # the pushes were acknowledged, so retry them
            self._follow_ups.pushed_to(run.names[0], _PUSH_RETRY_SECONDS)
        self.target_probe.invalidate()
        self.following.run_ended(run.record.sources)
        self._ocr.run_ended(run.request, report)
        self.vectors.run_ended(run.request.options)
        self._webhook.tell(self.job.file, run.number, report)
