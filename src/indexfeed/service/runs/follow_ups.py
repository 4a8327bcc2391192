"""Unscheduled runs: those that follow a push, a turn of OCR or a change of the job."""

import threading
import time

from indexfeed.job.file.job_file import JobFile
from indexfeed.service.live_job import LiveJob
from indexfeed.service.runs.pushing import push_sources
from indexfeed.service.runs.timetable import Due

_SETTLE_SECONDS = 3  # an editor may still be writing the file


class FollowUps:
    """Thread-safe. Nothing needs storing, because starting the service counts as a change of the job."""

    def __init__(self, job: LiveJob) -> None:
        self._job = job
        self._mutex = threading.Lock()
        self._waiting: dict[str, Due] = {}
        self._considered: JobFile | None = None

    def due(self) -> list[Due]:
        if (file := self._job.file) is not self._considered:
            self._consider(file)
        with self._mutex:
            return [one for one in self._waiting.values() if one.moment <= time.time()]

    def pushed_to(self, name: str, delay: float = 0) -> None:
        due = Due(time.time() + delay, name, True, "push")
        if name in push_sources(self._job.file):
            with self._mutex:
                other = self._waiting.get(name, due)
                self._waiting[name] = min(due, other) if other.delete else due

    def add(self, due: Due) -> None:
        """Unless a run of that source is waiting already."""
        with self._mutex:
            self._waiting.setdefault(due.name, due)

    def claim(self, due: Due) -> None:
        """Call this before the run starts, because a later push needs another run."""
        with self._mutex:
            if due.trigger not in ("schedule", "live"):
                self._waiting.pop(due.name, None)

    def _consider(self, file: JobFile) -> None:
        """Queues runs after a change of the job.

        A push source may have new permissions, and a removed source has deletes to hold.
        """
        with self._job.components() as components:
            summaries = {name: ledger.state.summary for name, ledger in components.ledger.sources().items()}
        removed = [name for name, one in summaries.items() if name not in file.sources and one.held < one.documents]
        with self._mutex:
            self._waiting = {name: Due(time.time() + _SETTLE_SECONDS, name, False, "removal") for name in removed}
        for name in push_sources(file, filled=True):
            self.pushed_to(name)
        self._considered = file
