"""Keeps the followers running in a process of their own, and asks for the runs that they want."""

import logging
import time
from collections.abc import Iterable

from indexfeed.job.components import Components
from indexfeed.job.file.job_file import JobFile
from indexfeed.operations.live.enrichment import more_scans
from indexfeed.service.runs.child import Child
from indexfeed.service.runs.timetable import Due
from indexfeed.sync.control.options import Options
from indexfeed.sync.live.pacing import PassPacing

_GRACE_SECONDS = 10
_STARTING_SECONDS = 10
_RESTART_SECONDS = 5
_SILENT_SECONDS = 120

log = logging.getLogger(__name__)


class FollowerProcess:
    """For the scheduler's thread. Any thread may read `is_starting`."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._started = 0.0
        self._has_died = False
        self._pacing = PassPacing()
        self._tokens: dict[str, str] = {}
        self._written: dict[str, int] = {}
        self._scans: dict[str, int] = {}

    @property
    def is_starting(self) -> bool:
        return not self._has_died and (not self._started or time.monotonic() - self._started < _STARTING_SECONDS)

    def step(self, file: JobFile) -> None:
        """The process reads a changed job file by itself."""
        is_wanted = bool(file.live_sections())
        if child := self._child:
            if not is_wanted or child.silence()[0] > _SILENT_SECONDS:
                child.stop(_GRACE_SECONDS)
            child.enforce()
            if not child.ended.is_set():
                return
            self._child, self._has_died = None, is_wanted
            if is_wanted:
                log.error("the followers have stopped, and are started again: %s", child.failure())
        if is_wanted and (not self._has_died or time.monotonic() - self._started >= _RESTART_SECONDS):
            self._started = time.monotonic()
            self._child = Child("follow", file, Options())

    def due(self, components: Components) -> list[Due]:
        wanted = self._pacing.due(components.ledger.live.wanted_passes())
        self._tokens = {name: one.token for name, one in wanted.items()}
        return [Due(one.since, name, False, "live") for name, one in wanted.items() if name in components.file.sources]

    def started(self, due: Due) -> None:
        if not due.changes and due.name in self._tokens:
            self._pacing.started(due.name, self._tokens[due.name])

    def run_ended(self, names: Iterable[str]) -> None:
        for name in names:
            self._pacing.ended(name)

    def has_written(self, components: Components) -> bool:
        """Whether a follower has, since the last call."""
        before, self._written = self._written, {p: one.written for p, one in components.ledger.live.states().items()}
        return any(count and count != before.get(place) for place, count in self._written.items())

    def with_new_scans(self, components: Components) -> list[str]:
        live = {section.name for section in components.file.live_sections()}
        return [name for name in more_scans(components, self._scans) if name in live]

    def close(self) -> None:
        if self._child:
            self._child.stop_and_wait(_GRACE_SECONDS)
