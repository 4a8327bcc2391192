"""A run holds the locks of all its sources. So it makes the passes that their followers want meanwhile."""

import logging
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.model.errors import IndexfeedError, describe
from indexfeed.model.report import Report
from indexfeed.sync.control.options import Control, Options
from indexfeed.sync.live.pacing import PassPacing

_LOOK_SECONDS = 0.25

log = logging.getLogger(__name__)


@contextmanager
def passes_beside(
    file: JobFile, names: Collection[str], sync: Callable[[Options, Control], Report]
) -> Iterator[Callable[[str], None]]:
    """For the block, each of the sources `names` has a thread for that. Gives a function to tell where the run is.

    A pass that the block's end cuts short stays wanted.
    """
    control, current = Control(), [""]

    def note_current(name: str) -> None:
        current[0] = name

    def watch(name: str) -> None:
        pacing = PassPacing()
        with _logging_errors(name), open_components(file) as components:
            while not control.stop.wait(_LOOK_SECONDS):
                wanted = pacing.due(components.ledger.live.wanted_passes()).get(name)
                if wanted and name != current[0]:
                    pacing.started(name, wanted.token)
                    with _logging_errors(name):
                        if error := sync(Options((name,)), control).first_error():
                            raise IndexfeedError(error)
                    pacing.ended(name)

    threads = [threading.Thread(target=watch, args=(name,), daemon=True, name=f"indexfeed-{name}") for name in names]
    for thread in threads:
        thread.start()
    try:
        yield note_current
    finally:
        control.stop.set()
        for thread in threads:
            thread.join()


@contextmanager
def _logging_errors(name: str) -> Iterator[None]:
    try:
        yield
    except IndexfeedError as error:
        log.warning("%s: a pass for its follower failed: %s", name, describe(error))
