"""Makes vectors in a process of its own, beside the runs."""

import logging
import math
import time

from indexfeed.job.file.job_file import JobFile
from indexfeed.model.report import VectorReport
from indexfeed.service.runs.child import Child
from indexfeed.sync.control.options import Options

_GRACE_SECONDS = 5
_RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class VectorTurns:
    """For the scheduler's thread."""

    def __init__(self) -> None:
        self.error: str | None = None
        """Why the last turn left documents without vectors."""
        self._due = 0.0
        """At the start too, to go on where an earlier service has stopped."""
        self._must_tidy = False
        self._child: Child | None = None
        self._settings: object = None

    def run_ended(self, options: Options) -> None:
        self._due = 0
        self._must_tidy = self._must_tidy or options.full or options.rebuild

    def step(self, file: JobFile) -> None:
        """Starts a turn if one is due and none is going on. A turn ends when its settings are changed."""
        settings = file.embedding, file.target
        if self._child:
            if settings != self._settings:
                self._child.stop(_GRACE_SECONDS)
            self._child.enforce()
            if not self._child.ended.is_set():
                return
            self._settle(self._child)
            self._child = None
        if file.embedding is None:
            self.error = None
        elif time.monotonic() >= self._due:
            self._child, self._settings = Child("vectors", file, Options(full=self._must_tidy)), settings
            self._due, self._must_tidy = math.inf, False

    def close(self) -> None:
        if self._child:
            self._child.stop_and_wait(_GRACE_SECONDS)

    def _settle(self, child: Child) -> None:
        report = child.result(VectorReport) or VectorReport("partial", note=f"embedding stopped: {child.failure()}")
        error = None if report.status == "ok" else report.note
        if error and error != self.error:
            log.warning("%s", error)
        if report.embedded:
            log.info("%d passages were embedded", report.embedded)
        self.error = error
        if error or report.waiting:
            self._due = min(self._due, time.monotonic() + _RETRY_SECONDS)
