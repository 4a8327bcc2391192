"""How long a run may stand still before it seems to hang."""

from collections.abc import Iterable

from indexfeed.job.file.job_file import JobFile

_USUAL_SECONDS = 60
_SHORTEST_SECONDS = 5


def patience(file: JobFile, names: Iterable[str]) -> float:
    """In seconds. It is less for a source or directory that is meant to be read more often than that."""
    limits = [_USUAL_SECONDS, file.settings.service.heartbeat_timeout / 2 or _USUAL_SECONDS]
    for name in names:
        if section := file.sources.get(name) or file.directories.get(name):
            schedules = section.settings.schedule, getattr(section.settings, "changes_schedule", None)
            limits += [schedule.interval for schedule in schedules if schedule and schedule.interval]
    return max(_SHORTEST_SECONDS, min(limits))
