"""For `sync --follow`: OCR and vectors for what has been written, on threads that hold up no hint."""

import logging
import threading
import time
from collections.abc import Callable

from indexfeed.clients import tesseract
from indexfeed.job.components import Components, open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.model.errors import IndexfeedError, describe
from indexfeed.model.report import Report
from indexfeed.operations.ocr import read_scans
from indexfeed.operations.vectors import make_waiting_vectors
from indexfeed.sync.control.options import Control, Options

_LOOK_FOR_SCANS_SECONDS = 2

log = logging.getLogger(__name__)


class Enrichment:
    """`run_ended` may be called from any thread."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._threads: dict[str, threading.Thread] = {}
        self._runs = 0
        self._embedded: tuple[int, int] | None = None
        """How many runs and writes there had been when the vectors were last started."""
        self._scans: dict[str, int] = {}
        """How many documents of each source needed OCR when that was last started."""
        self._next_look = 0.0

    def run_ended(self) -> None:
        self._runs += 1

    def step(self, components: Components, written: int) -> None:
        """`written` grows with each write of a follower."""
        file = components.file
        if file.embedding and (self._runs, written) != self._embedded and self._is_free("vectors"):
            self._embedded = self._runs, written
            self._start("vectors", lambda: make_waiting_vectors(file, Report(), self._stop))
        if time.monotonic() >= self._next_look and self._is_free("ocr"):
            self._next_look = time.monotonic() + _LOOK_FOR_SCANS_SECONDS
            if names := more_scans(components, self._scans):
                self._start("ocr", lambda: self._read_scans(file, names))

    def close(self) -> None:
        for thread in self._threads.values():
            thread.join()

    def _read_scans(self, file: JobFile, names: list[str]) -> None:
        while names and not self._stop.is_set():
            with open_components(file) as components:
                turn = read_scans(components, Options(tuple(names), changes=True), Control(self._stop))
                for name in turn.read:
                    components.ledger.live.want_pass(f"sources.{name}", "OCR has read some scans")
            for name, error in turn.errors.items():
                log.warning("%s: %s", name, error)
            names = turn.unfinished

    def _is_free(self, kind: str) -> bool:
        return kind not in self._threads or not self._threads[kind].is_alive()

    def _start(self, kind: str, work: Callable[[], None]) -> None:
        def logged() -> None:
            try:
                work()
            except IndexfeedError as error:
                log.warning("%s", describe(error))

        self._threads[kind] = threading.Thread(target=logged, daemon=True, name=f"indexfeed-{kind}")
        self._threads[kind].start()


def more_scans(components: Components, known: dict[str, int]) -> list[str]:
    """The sources in which more documents need OCR than `known` says. It brings `known` up to date."""
    counts = {name: one.state.summary.no_text.get("needs_ocr", 0) for name, one in components.ledger.sources().items()}
    names = [name for name, count in counts.items() if count > known.get(name, 0) and name in components.file.sources]
    known.update(counts)
    return names if names and tesseract.program() else []
