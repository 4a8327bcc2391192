"""Tells which schedules are due.

A run that cannot start stays due once, so runs do not pile up behind a slow run or an outage.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

from indexfeed.job.file.job_file import JobFile
from indexfeed.model.settings.schedule import Schedule, parse_schedule
from indexfeed.service.live_job import LiveJob
from indexfeed.service.runs.open_run import Trigger
from indexfeed.service.runs.pushing import push_sources
from indexfeed.sync.control.options import Options
from indexfeed.sync.live.pacing import LIVE_UPKEEP

# Between pushes, this schedule retries failures, reads the directories and refills a lost index.
_UPKEEP = parse_schedule("every 15m")


class Slot(NamedTuple):
    name: str
    changes: bool
    schedule: Schedule

    @property
    def key(self) -> str:
        """The key of the last start. It includes the cron line, or a changed line could seem to have missed a run."""
        return f"{self.name} {'changes' if self.changes else 'complete'} {self.schedule.cron}"


class Due(NamedTuple):
    moment: float
    name: str
    changes: bool
    trigger: Trigger
    delete: bool = True

    def options(self, file: JobFile) -> Options:
        skip_directories = (name for name, section in file.directories.items() if section.settings.schedule)
        return Options((self.name,), changes=self.changes, delete=self.delete, skip_directories=tuple(skip_directories))


class Timetable:
    """Any thread may call `upcoming`. The other methods are for the scheduler's thread."""

    def __init__(self, job: LiveJob) -> None:
        self._job = job
        with job.components() as components:
            self._last = {
                key: float(moment) for key, moment in components.ledger.marks("service", "start").all().items()
            }

    def upcoming(self) -> list[Due]:
        """The next start of each schedule, soonest first."""
        file, now = self._job.file, time.time()
        zone, found = file.settings.service.timezone, []
        for slot in _slots(file):
            last = self._last.get(slot.key)
            first = now if slot.schedule.interval else slot.schedule.after(now, zone)
            # A clock that was set back must not delay a run.
            moment = first if last is None else slot.schedule.after(min(last, now), zone)
            found.append(Due(moment, slot.name, slot.changes, "schedule"))
        return sorted(found, key=lambda due: due.moment)

    def due(self) -> list[Due]:
        """Longest overdue first, except that a source's complete run comes before its changes."""
        file, now = self._job.file, time.time()
        slots = {slot.key: slot for slot in _slots(file)}
        afresh = [key for key, slot in slots.items() if self._last.get(key, now + 1 if slot.schedule.cron else 0) > now]
        self._note(afresh, now, forget=[key for key in self._last if key not in slots])
        due = [one for one in self.upcoming() if one.moment <= time.time()]
        complete = {one.name for one in due if not one.changes}
        return [one for one in due if not (one.changes and one.name in complete)]

    def started(self, due: Due) -> None:
        own = [slot for slot in _slots(self._job.file) if slot.name == due.name]
        self._note([slot.key for slot in own if slot.changes or not due.changes], time.time(), [])

    def _note(self, keys: list[str], moment: float, forget: list[str]) -> None:
        if keys or forget:
            with self._job.components() as components:
                marks = components.ledger.marks("service", "start")
                marks.put(dict.fromkeys(keys, repr(moment)))
                if forget:
                    marks.remove(forget)
            self._last = {key: last for key, last in self._last.items() if key not in forget} | dict.fromkeys(
                keys, moment
            )


def _slots(file: JobFile) -> Iterator[Slot]:
    for name, section in [*file.directories.items(), *file.sources.items()]:
        if schedule := section.settings.schedule:
            yield Slot(name, False, schedule)
        elif section.is_live and name in file.sources:
            yield Slot(name, False, LIVE_UPKEEP)
        if schedule := getattr(section.settings, "changes_schedule", None):
            yield Slot(name, True, schedule)
    for name in push_sources(file, filled=True):
        if not (file.sources[name].settings.schedule or file.sources[name].settings.changes_schedule):
            yield Slot(name, True, _UPKEEP)
