"""Reports the documents that wait for OCR, and what to install if they wait in vain."""

from indexfeed.clients import tesseract
from indexfeed.ledger.items.summary import Summary
from indexfeed.model.counting import counted
from indexfeed.model.report import SourceReport, worst
from indexfeed.model.settings.extraction import ExtractionSettings


def note_waiting_scans(report: SourceReport, summary: Summary, settings: ExtractionSettings) -> None:
    """A job that merely has scans is not unwell without Tesseract. One that asks for OCR or for a language is."""
    waiting = summary.no_text.get("needs_ocr")
    if not waiting or settings.ocr is False:
        return
    report.needs_ocr = waiting
    if remedy := tesseract.why_unusable(settings.ocr_languages):
        report.notes.append(f"{counted(waiting, 'file needs', 'files need')} OCR; {remedy}")
        if settings.asks_for_ocr:
            report.status = worst([report.status, "partial"])
