"""Makes the vectors that the target lacks. It takes no source's lock, so no delete or revocation waits for it.

It keeps no queue: the target says which documents lack vectors. So it resumes after a kill by asking again.
"""

import logging
import threading
import time
from contextlib import suppress

from indexfeed.job.components import Components, open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.model.errors import IndexfeedError, describe
from indexfeed.model.report import Report, VectorReport
from indexfeed.sync.control.options import Control, Interrupted, Options

log = logging.getLogger(__name__)


def add_vectors(file: JobFile, report: Report, options: Options, control: Control) -> Report:
    """Makes the vectors after a sync, and adds that to its report."""
    if file.embedding is None or report.interrupted:
        return report
    started = time.monotonic()
    with open_components(file) as components:
        report.vectors = make_vectors(components, control, tidy=options.full or options.rebuild)
    report.interrupted = control.stop.is_set()
    report.seconds = round(report.seconds + time.monotonic() - started, 3)
    report.add_up()
    return report


def make_waiting_vectors(file: JobFile, report: Report, stop: threading.Event) -> None:
    """For `sync --every`."""
    if file.embedding and not report.interrupted:
        with open_components(file) as components:
            if note := make_vectors(components, Control(stop)).note:
                log.warning("%s", note)


def make_vectors(components: Components, control: Control, tidy: bool = False) -> VectorReport:
    """With `tidy`, the vectors of texts that are gone are dropped now, and so are damaged ones."""
    from indexfeed.operations.vector_fill import VectorFill  # it brings NumPy

    filling = VectorFill(components, control)
    report = filling.report
    try:
        with components.ledger.lock_vectors(1) as taken:
            if taken:
                filling.run(tidy)
            else:
                report.note = "another process is making the vectors, and goes on with these documents"
    except Interrupted:
        pass
    except IndexfeedError as error:
        report.status = "partial"
        report.note = f"documents without vectors are found by their words alone: {describe(error)}"
    if report.note or control.stop.is_set():
        with suppress(IndexfeedError):
            report.waiting = filling.embedding.count_unembedded()
    return report
