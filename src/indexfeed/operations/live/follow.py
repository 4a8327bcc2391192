"""`sync --follow`: the followers, and the runs that go with them, in one process."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from indexfeed.job.components import Components, open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.file.watched import WatchedJobFile
from indexfeed.model.errors import IndexfeedError, JobError, LedgerError, describe
from indexfeed.model.report import Report
from indexfeed.model.settings.schedule import Schedule
from indexfeed.operations.live.enrichment import Enrichment
from indexfeed.operations.live.followers import Followers
from indexfeed.query.runs import is_locked
from indexfeed.sync.control.options import Control, Options
from indexfeed.sync.control.quick_answers import answering_quickly
from indexfeed.sync.live.pacing import LIVE_UPKEEP, PassPacing
from indexfeed.sync.run import select

_TICK_SECONDS = 0.5
_STARTING_TICK_SECONDS = 0.05
_CONNECT_SECONDS = 10
_RETRY_SECONDS = 5
_REST = ""
"""In place of a name, for the one run of all the sources that are not live."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hooks:
    sync: Callable[[JobFile, Control, Options], Report]
    report: Callable[[Report, str | None], None] = lambda report, reason: None
    """Told of each run, and why it was made. The first runs have no reason."""
    ready: Callable[[list[str]], None] = lambda places: None
    """Told what is followed, once the first runs of those have ended."""


class FollowCommand:
    """Each live source has runs of its own, so that none waits for another."""

    def __init__(
        self, file: JobFile, names: tuple[str, ...], every: float | None, hooks: Hooks, stop: threading.Event
    ) -> None:
        self._watched = WatchedJobFile(file)
        self._names = names
        self._every = Schedule("", every) if every else None
        self._hooks = hooks
        self._stop = stop
        self._followers = Followers(names)
        self._pacing = PassPacing()
        self._runs: dict[str, threading.Thread] = {}
        self._last_start: dict[str, float] = {}
        self._rest_file: JobFile | None = None
        """Under which the sources that are not live were last synced."""
        self._enrichment = Enrichment(stop)

    def run(self) -> None:
        """Until it is stopped. Raises if following cannot begin."""
        file = self._watched.file
        with open_components(file, create=True) as components:
            select(components, Options(self._names))
        if not self._followers.sections(file):
            which = "none of those that are named has" if self._names else "no source has"
            raise JobError(f"--follow: {which} live = true. Set that, or sync at an interval with --every")
        with ExitStack() as stack:
            stack.enter_context(answering_quickly())
            stack.callback(self._close)
            self._begin(file)
            while not self._stop.is_set():
                try:
                    self._go_on()
                except LedgerError as error:
                    log.warning("%s", describe(error))
                    self._stop.wait(_RETRY_SECONDS)

    def _begin(self, file: JobFile) -> None:
        self._followers.apply(file)
        deadline = time.monotonic() + _CONNECT_SECONDS
        for follower in self._followers.all:
            while (
                not follower.has_tried.wait(_STARTING_TICK_SECONDS)
                and time.monotonic() < deadline
                and not self._stop.is_set()
            ):
                pass
            if not follower.has_tried.is_set() and not self._stop.is_set():
                place = follower.section.place
                log.warning(
                    "%s: its stream is not open yet, perhaps because of a long transaction; passes go on", place
                )
            if follower.is_busy:
                raise LedgerError(f"{follower.section.place} is being followed by another process already")
        live = self._live_sources(file)
        with open_components(file, create=True) as components:
            wanted = components.ledger.live.wanted_passes()
            self._start_rest(components, None)
            for name in live:
                if f"sources.{name}" in wanted:
                    self._pacing.started(name, wanted[f"sources.{name}"].token)
                self._start(name, (name,), None)
            while any(self._runs[name].is_alive() for name in live) and not self._stop.wait(_STARTING_TICK_SECONDS):
                self._step(components)
        for follower in self._followers.all:
            if follower.state.needs_setup:
                for thread in list(self._runs.values()):
                    thread.join()
                raise JobError(f"{follower.section.place} cannot be followed until the above has been set up")
        if not self._stop.wait(_TICK_SECONDS):  # in which the followers publish their state
            self._hooks.ready([follower.section.place for follower in self._followers.all])

    def _go_on(self) -> None:
        """For as long as the job file stays the same."""
        file = self._watched.file
        self._followers.apply(file)
        with open_components(file, create=True) as components:
            while self._watched.file is file and not self._stop.wait(_TICK_SECONDS):
                components.ledger.require_same_file()
                self._step(components)

    def _step(self, components: Components) -> None:
        file, live = components.file, self._live_sources(components.file)
        due = self._pacing.due(components.ledger.live.wanted_passes())
        for name in dict.fromkeys([*live, *(name for name in due if name in file.sources and not self._names)]):
            schedule = self._every or file.sources[name].settings.schedule or LIVE_UPKEEP
            is_due = name in due or self._is_time(name, schedule, file)
            if is_due and not self._is_running(name) and not is_locked(components, [name]):
                if name in due:
                    self._pacing.started(name, due[name].token)
                self._start(name, (name,), due[name].reason if name in due else "it was due")
        if self._watched.is_settled and not self._is_running(_REST):
            if file is not self._rest_file:  # a source may have left, or have a new acl
                self._start_rest(components, "the job file has changed")
            elif self._every and self._is_time(_REST, self._every, file):
                self._start_rest(components, "it was due")
        self._enrichment.step(components, sum(follower.state.written for follower in self._followers.all))

    def _live_sources(self, file: JobFile) -> list[str]:
        return [one.name for one in self._followers.sections(file) if one.place.startswith("sources.")]

    def _is_time(self, name: str, schedule: Schedule, file: JobFile) -> bool:
        last = self._last_start.setdefault(name, time.time())
        return time.time() >= schedule.after(last, file.settings.service.timezone)

    def _is_running(self, name: str) -> bool:
        return name in self._runs and self._runs[name].is_alive()

    def _start_rest(self, components: Components, reason: str | None) -> None:
        live = self._live_sources(components.file)
        known = dict.fromkeys([*components.file.sources, *components.ledger.sources(), *components.file.directories])
        chosen = [name for name in known if name in self._names or not self._names]
        rest = tuple(
            name for name in chosen if name not in live and (not live or name not in components.file.directories)
        )
        self._last_start[_REST], self._rest_file = time.time(), components.file
        if rest:
            self._start(_REST, rest, reason)

    def _start(self, key: str, names: tuple[str, ...], reason: str | None) -> None:
        def sync() -> None:
            try:
                self._hooks.report(self._hooks.sync(self._watched.file, Control(self._stop), Options(names)), reason)
            except IndexfeedError as error:
                log.warning("%s", describe(error))
                if key == _REST and isinstance(error, LedgerError) and not self._stop.wait(_RETRY_SECONDS):
                    self._rest_file = None  # another process had them, so it is tried again
            finally:
                self._pacing.ended(key)
                self._enrichment.run_ended()

        self._last_start[key] = time.time()
        self._runs[key] = threading.Thread(target=sync, daemon=True, name=f"indexfeed-run-{key}")
        self._runs[key].start()

    def _close(self) -> None:
        self._stop.set()
        self._followers.close()
        for thread in self._runs.values():
            thread.join()
        self._enrichment.close()
