"""Runs OCR beside the syncs, so that it holds up no other document, no delete and no change of permissions.

A sync indexes a scan without its text. A turn of OCR then passes over the source with a copy of the ledger and no
target, so it needs no source's lock, and keeps the texts that it finds. The next sync fetches those files again.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from msgspec import Struct

from indexfeed.clients import tesseract
from indexfeed.job.components import Components, open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.contracts.operations import Operation
from indexfeed.model.contracts.source import has_feed
from indexfeed.model.contracts.target import Fault, Target
from indexfeed.model.counting import counted
from indexfeed.model.errors import IndexfeedError, describe
from indexfeed.model.report import Report, SourceReport, Status, worst
from indexfeed.pipeline.extract.extractor import Ocr
from indexfeed.pipeline.extract.ocr import OcrSession
from indexfeed.sync.control.locking import SourceBusy
from indexfeed.sync.control.options import Control, Interrupted, Options
from indexfeed.sync.source_run import SourceRun

_TURN_SECONDS = 300
"""How long OCR goes on before its texts are indexed."""
_TURN_TO_LISTING = 5
"""A turn also lasts this many times as long as it took to get to the scans, or a large source would only be listed."""

log = logging.getLogger(__name__)


class OcrReport(Struct):
    status: Status = "ok"
    read: dict[str, int] = {}
    """How many documents of each source are ready for the next sync."""
    errors: dict[str, str] = {}
    unfinished: list[str] = []
    """The sources whose turn ended before all of their scans were read."""


def sync_with_ocr(sync: Callable[[Options], Report], file: JobFile, options: Options, control: Control) -> Report:
    """Syncs, and then takes turns at OCR and at indexing its texts. `sync` must keep nothing open afterwards."""
    started, report = time.monotonic(), sync(options)
    names = sources_with_scans(report)
    if not names:
        return report
    while names:
        with open_components(file) as components:
            turn = read_scans(components, replace(options, sources=tuple(names)), control)
        for name, error in turn.errors.items():
            report.sources[name].notes.append(error)
            report.sources[name].status = worst([report.sources[name].status, "partial"])
        report.interrupted = control.stop.is_set()
        if report.interrupted:
            break
        if turn.read:
            with suppress(SourceBusy):  # then the other process's next run indexes them
                plain = replace(options, full=False, rebuild=False, approve_deletes=False)
                _add(report, sync(replace(plain, sources=tuple(turn.read))), turn.read)
        names = turn.unfinished
    for name, source in report.sources.items():
        if source.needs_ocr and not tesseract.why_unusable(file.sources[name].settings.extraction.ocr_languages):
            files = counted(source.needs_ocr, "file still needs", "files still need")
            source.notes.append(f"{files} OCR; a later sync goes on from there")
    report.seconds = round(time.monotonic() - started, 3)
    report.add_up()
    return report


def read_waiting_scans(file: JobFile, report: Report, stop: threading.Event) -> None:
    """For `sync --every`, whose next run indexes the texts."""
    names = sources_with_scans(report)
    while names and not stop.is_set():
        with open_components(file) as components:
            turn = read_scans(components, Options(tuple(names), changes=True), Control(stop))
        for name, error in turn.errors.items():
            log.warning("%s: %s", name, error)
        names = turn.unfinished


def sources_with_scans(report: Report) -> list[str]:
    """Those for which OCR is due after this run."""
    if report.interrupted or report.narrowed_only:
        return []
    names = [name for name, source in report.sources.items() if source.needs_ocr and source.status != "failed"]
    return names if names and tesseract.program() else []


def read_scans(components: Components, options: Options, control: Control) -> OcrReport:
    """One turn for each of `options.sources`. It does nothing while another process runs OCR for the job."""
    report = OcrReport()
    with components.ledger.lock_ocr(1) as taken:
        if not taken:
            return report
        for name in options.sources:
            try:
                _take_turn(components, name, options.changes, control, report)
            except IndexfeedError as error:
                report.errors[name] = f"OCR could not go on: {describe(error)}"
    return report


def _take_turn(components: Components, name: str, changes: bool, control: Control, report: OcrReport) -> None:
    """Adds what it has done to `report`, also if it raises."""
    section = components.file.sources.get(name)
    if section is None or section.settings.extraction.ocr is False:
        return
    try:
        session = OcrSession(tesseract.Tesseract.find(section.settings.extraction.ocr_languages), threading.Event())
    except ValueError:  # the sync has said what to install
        return
    options = Options((name,), changes=changes and has_feed(section.extension, section.settings), delete=False)
    own_control = Control(session.end, lambda source, *counts: control.progress(f"{source} (OCR)", *counts))
    with (
        _ending_in_time(session, control.stop),
        components.ledger.copy() as copy,
        Components(components.file, copy) as rehearsal,
    ):
        entry_ids = {item.id: item.parent or item.id for page in copy.source(name).pages("needs_ocr") for item in page}
        if not entry_ids:
            return
        copy.source(name).fetch_again(list(set(entry_ids.values())))
        rehearsal.target, rehearsal.translating = _Nowhere(components.target, copy), None
        rehearsal.ocr, rehearsal.is_rehearsal = Ocr(components.ledger.ocr_texts, session), True
        try:
            with suppress(Interrupted):
                SourceRun(rehearsal, name, options, own_control, None, SourceReport()).run()
        finally:
            items = copy.source(name).get(list(entry_ids)).values()
            done = [item.id for item in items if item.no_text != "needs_ocr" or item.state == "failed"]
            components.ledger.source(name).ocr_done.put({entry_ids[id]: "" for id in done})
            if done:
                report.read[name] = len(done)
    if session.failures:
        example = next(iter(session.failures.values()))
        report.errors[name] = f"OCR failed on {counted(len(session.failures), 'page')}. For one, {example}"
    if session.end.is_set() and len(done) < len(entry_ids):
        report.unfinished.append(name)


@contextmanager
def _ending_in_time(session: OcrSession, stop: threading.Event) -> Iterator[None]:
    """Ends the session once it has had its share of time, or `stop` is set."""
    started, is_left = time.monotonic(), threading.Event()

    def watch() -> None:
        while not is_left.wait(0.05):
            listing_seconds = time.monotonic() - started - session.seconds
            if stop.is_set() or session.seconds > max(_TURN_SECONDS, _TURN_TO_LISTING * listing_seconds):
                session.end.set()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        is_left.set()


def _add(report: Report, later: Report, read: Mapping[str, int]) -> None:
    """Adds the run that has indexed what OCR `read`. A document that both runs have written counts once."""
    report.interrupted, report.error = later.interrupted, report.error or later.error
    for name, after in later.sources.items():
        before = report.sources[name]
        updated = after.updated - min(after.updated, read[name], before.added + before.updated)
        before.unchanged = max(0, before.unchanged - updated - after.acl_updated - after.deleted)
        before.skipped = max(0, before.skipped - after.added)
        before.added += after.added
        before.updated += updated
        before.acl_updated += after.acl_updated
        before.deleted += after.deleted
        before.failed, before.held, before.needs_ocr = after.failed, after.held, after.needs_ocr
        before.status, before.error = worst([before.status, after.status]), after.error
        before.notes += [note for note in after.notes if note not in before.notes]


class _Nowhere(Target[Any]):
    """It agrees with the ledger, and keeps nothing."""

    def __init__(self, real: Target[Any], ledger: Ledger) -> None:
        super().__init__(real.settings, real.context)
        self.layout = real.layout
        self._markers = {name: one.state.marker for name, one in ledger.sources().items() if one.state.marker}

    def markers(self) -> Mapping[str, str]:
        return self._markers

    def write(self, source: str, operations: Sequence[Operation]) -> Sequence[Fault | None]:
        return [None] * len(operations)

    def commit(self, source: str, marker: str | None) -> None:
        if marker:
            self._markers[source] = marker
