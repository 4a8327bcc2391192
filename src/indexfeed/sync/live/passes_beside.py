"""A run holds the locks of all its sources. So it makes the passes that their followers want meanwhile."""

import logging
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from indexfeed.job.components import Components, open_components
from indexfeed.model.errors import IndexfeedError, describe
from indexfeed.model.report import SourceReport
from indexfeed.sync.access.principals import keep_principals
from indexfeed.sync.control.options import Control, Interrupted, Options
from indexfeed.sync.live.pacing import PassPacing
from indexfeed.sync.source_turn import sync_source

_LOOK_SECONDS = 0.25

log = logging.getLogger(__name__)


@contextmanager
def passes_beside(run: Components, names: Collection[str]) -> Iterator[Callable[[str], None]]:
    """For the block, each of the sources `names` has a thread for that. Gives a function to tell where the run is.

    A pass that the block's end cuts short stays wanted.
    """
    file, control, current = run.file, Control(), [""]

    def note_current(name: str) -> None:
        current[0] = name

    def watch(name: str) -> None:
        pacing = PassPacing()
        with suppress(Interrupted), _logging_errors(name), open_components(file) as outer:
            while not control.stop.wait(_LOOK_SECONDS):
                wanted = pacing.due(outer.ledger.live.wanted_passes()).get(name)
                if wanted and name != current[0] and outer.ledger.live.is_for(f"sources.{name}", file.digest):
                    pacing.started(name, wanted.token)
                    with _logging_errors(name), Components(file, outer.ledger) as components:
                        sync_source(components, name, Options((name,)), control, None, SourceReport())
                        keep_principals(components, compare=False)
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
