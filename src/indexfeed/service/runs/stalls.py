"""Tells whether a run seems to hang."""

import time

from indexfeed.job.file.job_file import JobFile
from indexfeed.job.patience import patience
from indexfeed.query.explain import when
from indexfeed.service.runs.child import Child
from indexfeed.service.runs.open_run import OpenRun


def stall_of(run: OpenRun, child: Child, file: JobFile) -> str | None:
    """What is wrong, as the rest of a sentence about the run."""
    limit = patience(file, run.record.sources or run.names)
    if time.time() - child.progressed >= limit:
        stall = f"has got no further since {when(int(child.progressed))}"
        silence, what = child.silence()
        return f"{stall}, and waits for {what}" if silence >= limit / 2 else stall
    if run.request.setbacks:
        return f"was restarted because {run.request.setbacks[-1]}"
    return None
