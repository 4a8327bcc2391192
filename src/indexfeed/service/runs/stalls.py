"""Tells whether a run seems to hang."""

import time
from collections.abc import Iterable

from indexfeed.job.file.job_file import JobFile
from indexfeed.query.explain import when
from indexfeed.service.runs.child import Child
from indexfeed.service.runs.open_run import OpenRun

_USUAL_SECONDS = 60
_SHORTEST_SECONDS = 5


def stall_of(run: OpenRun, child: Child, file: JobFile) -> str | None:
    """What is wrong, as the rest of a sentence about the run."""
    limit = _patience(file, run.record.sources or run.names)
    if time.time() - child.progressed >= limit:
        stall = f"has got no further since {when(int(child.progressed))}"
        silence, what = child.silence()
        return f"{stall}, and waits for {what}" if silence >= limit / 2 else stall
    if run.request.setbacks:
        return f"was restarted because {run.request.setbacks[-1]}"
    return None


def _patience(file: JobFile, names: Iterable[str]) -> float:
    """How long a run may stand still. It is less for a source that is meant to be read more often than that."""
    limits = [_USUAL_SECONDS, file.settings.service.heartbeat_timeout / 2 or _USUAL_SECONDS]
    for name in names:
        if section := file.sources.get(name) or file.directories.get(name):
            schedules = section.settings.schedule, getattr(section.settings, "changes_schedule", None)
            limits += [schedule.interval for schedule in schedules if schedule and schedule.interval]
    return max(_SHORTEST_SECONDS, min(limits))
