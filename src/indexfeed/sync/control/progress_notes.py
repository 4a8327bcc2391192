"""A run outside the service notes in the ledger that it gets further, so that others can tell when it hangs."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from indexfeed.job.components import Components
from indexfeed.job.patience import patience
from indexfeed.model.errors import LedgerError
from indexfeed.model.report import Count
from indexfeed.sync.control.options import Control, Options

_NOTES_WITHIN_PATIENCE = 4


@contextmanager
def noting_progress(
    components: Components, number: int, names: Sequence[str], options: Options, control: Control
) -> Iterator[Control]:
    """Gives the control that run `number` must use during the block."""
    listed_by_source, commits, ended = dict[str, int](), Counter[str](), threading.Event()

    def progress(source: str, listed: int, expected: int) -> None:
        listed_by_source[source] = listed
        control.progress(source, listed, expected)

    def landed(source: str, counts: Mapping[Count | None, int]) -> None:
        commits[source] += 1
        control.landed(source, counts)

    def note() -> None:
        if options.rebuild:  # it gives up its sources' locks, so it has not begun on any of them
            components.ledger.facts.put({"rebuild_progressed": str(time.time())})
        else:
            components.ledger.history.by_kind.note_progress(number)

    def watch() -> None:
        noted, seconds = None, patience(components.file, names) / _NOTES_WITHIN_PATIENCE
        while not ended.wait(seconds):
            reached = control.heartbeats.answers, dict(listed_by_source), dict(commits)
            if reached != noted:
                with suppress(LedgerError):  # the run's own writes report that
                    note()
                    noted = reached

    note()
    thread = threading.Thread(target=watch, daemon=True, name="indexfeed-progress")
    thread.start()
    try:
        yield replace(control, progress=progress, landed=landed)
    finally:
        ended.set()
        thread.join()
