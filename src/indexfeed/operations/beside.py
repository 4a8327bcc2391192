"""Slow work beside the syncs of `sync --every`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from indexfeed.job.file.job_file import JobFile
from indexfeed.model.report import Report

AfterRun = Callable[[JobFile, Report], None]


@contextmanager
def beside(work: Callable[[JobFile, Report, threading.Event], None], stop: threading.Event) -> Iterator[AfterRun]:
    """Gives a function to call after each run. It starts `work` on a thread, unless that is still going on."""
    threads: list[threading.Thread] = []

    def after_run(file: JobFile, report: Report) -> None:
        if not any(thread.is_alive() for thread in threads):
            threads[:] = [threading.Thread(target=work, args=(file, report, stop), daemon=True)]
            threads[0].start()

    try:
        yield after_run
    finally:
        stop.set()
        for thread in threads:
            thread.join()
