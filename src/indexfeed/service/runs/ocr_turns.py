"""Runs OCR in a process of its own beside the runs, and asks for the runs that index its texts."""

import logging
import time
from collections.abc import Collection

from indexfeed.clients import tesseract
from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.contracts.source import has_feed
from indexfeed.model.report import Report
from indexfeed.operations.ocr import OcrReport, sources_with_scans
from indexfeed.service.runs.child import Child
from indexfeed.service.runs.open_run import StoredRequest
from indexfeed.service.runs.timetable import Due
from indexfeed.sync.control.options import Options

_GRACE_SECONDS = 5

log = logging.getLogger(__name__)


class OcrTurns:
    """For the scheduler's thread."""

    def __init__(self) -> None:
        self._waiting: dict[str, None] = {}
        """The sources that are due a turn, in order."""
        self._turn: tuple[str, Child] | None = None
        self._may_delete: set[str] = set()
        """The sources whose last run was allowed to. The run that indexes their texts must delete no more than it."""

    def resume(self, ledger: Ledger) -> None:
        """Goes on where an earlier service has stopped."""
        if tesseract.program():
            waiting = (name for name, one in ledger.sources().items() if "needs_ocr" in one.state.summary.no_text)
            self._waiting |= dict.fromkeys(waiting)

    def add(self, names: Collection[str]) -> None:
        """For scans that a follower has found."""
        self._waiting |= dict.fromkeys(names)
        self._may_delete.update(names)

    def run_ended(self, request: StoredRequest, report: Report) -> None:
        if request.options.delete:
            self._may_delete.update(report.sources)
        else:
            self._may_delete.difference_update(report.sources)
        # A file whose bytes differ each time that it is fetched would otherwise be read without end.
        if request.trigger != "ocr" or report.added:
            self._waiting |= dict.fromkeys(sources_with_scans(report))

    def step(self, file: JobFile, paused: Collection[str]) -> list[Due]:
        """Starts the next turn if none is going on. Returns the runs that would index new texts."""
        read = []
        if self._turn:
            name, child = self._turn
            if name in paused:
                child.stop(_GRACE_SECONDS)
            child.enforce()
            if not child.ended.is_set():
                return []
            self._turn = None
            read = self._settle(name, child)
        if name := next((one for one in self._waiting if one not in paused), ""):
            del self._waiting[name]
            self._turn = name, Child("ocr", file, Options((name,), changes=True))
        sections = {name: file.sources[name] for name in read if name in file.sources}
        return [
            Due(time.time(), name, has_feed(one.extension, one.settings), "ocr", name in self._may_delete)
            for name, one in sections.items()
        ]

    def close(self) -> None:
        if self._turn:
            _, child = self._turn
            child.stop_and_wait(_GRACE_SECONDS)

    def _settle(self, name: str, child: Child) -> list[str]:
        report = child.result(OcrReport) or OcrReport(errors={name: f"OCR could not go on: {child.failure()}"})
        for error in report.errors.values():
            log.warning("%s: %s", name, error)
        if report.read:
            log.info("OCR has read %d documents of %s", report.read[name], name)
        self._waiting |= dict.fromkeys(report.unfinished)
        return list(report.read)
