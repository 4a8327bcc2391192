"""Unscheduled runs: those that follow a push, a turn of OCR or a change of the job."""

import threading
import time

from indexfeed.job.components import Components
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

        A push source may have new permissions, and a removed source or directory has deletes to hold.
        """
        with self._job.components() as components:
            removed = _left_behind(components)
        with self._mutex:
            self._waiting = {name: Due(time.time() + _SETTLE_SECONDS, name, False, "removal") for name in removed}
        for name in push_sources(file, filled=True):
            self.pushed_to(name)
        self._considered = file


def _left_behind(components: Components) -> list[str]:
    """The removed sources and directories that a run would drop, hold, or clear of a failure."""
    file, ledger = components.file, components.ledger
    failed = {place for place, outcome in ledger.history.outcomes().items() if outcome.error}
    names = []
    for name, source in ledger.sources().items():
        summary = source.state.summary
        is_settled = 0 < summary.documents <= summary.held and f"sources.{name}" not in failed
        if name not in file.sources and not is_settled:
            names.append(name)
    for name, state in ledger.memberships.states().items():
        is_settled = state.held > 0 and not state.count and f"directories.{name}" not in failed
        if name not in file.directories and not is_settled:
            names.append(name)
    return names
