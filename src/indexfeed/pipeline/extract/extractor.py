"""Turns binary content into text and archives into members, in a pool of fenced processes."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from indexfeed.clients.fence.parent import FenceFailure, FenceLimits, FencePool, cores
from indexfeed.model.batches import batched_by_bytes
from indexfeed.model.content.document import Document
from indexfeed.model.content.media_types import Trust, is_media
from indexfeed.model.content.no_text import MEDIA, NEEDS_OCR, no_text
from indexfeed.model.contracts.store import Store
from indexfeed.model.installed import installed_entry_points
from indexfeed.model.settings.extraction import ExtractionSettings
from indexfeed.model.stopwatch import Stopwatch
from indexfeed.pipeline.archives.limits import Limits
from indexfeed.pipeline.extract.child import Refusal, build
from indexfeed.pipeline.extract.ocr import OcrSession
from indexfeed.pipeline.extract.scans import ScannedFiles
from indexfeed.pipeline.extract.tidy import Extracted

if TYPE_CHECKING:
    from indexfeed.pipeline.archives.unpack import Member

VERSION = 4
"""Raise it when the same bytes would give other text whatever their parser, so that all documents are made again."""
_BATCH_BYTES = 2**19
_BATCH_DOCUMENTS = 32


class Container(Struct, gc=False):
    """An archive, or a mail or a PDF with attachments."""

    data: bytes
    name: str
    mime_type: str


class Ocr(NamedTuple):
    store: Store
    """The texts that OCR has read."""
    session: OcrSession | None = None


class Extractor:
    """For one source. Thread-safe."""

    def __init__(self, settings: ExtractionSettings, stopwatch: Stopwatch, ocr: Ocr) -> None:
        self._stopwatch = stopwatch
        self._settings = settings
        self._pool = FencePool(build, FenceLimits(settings.timeout, settings.memory), cores())
        self._scanned = ScannedFiles(settings, ocr.store, ocr.session, self._pool)

    def checksum(self) -> object:
        """It leaves out the parsers' versions: the ledger keeps those with each document."""
        settings = self._settings.model_dump(exclude={"timeout", "memory"}) | {"ocr": self._settings.ocr is not False}
        extensions = [sorted(installed_entry_points(f"indexfeed.{kind}").names) for kind in ("archives", "parsers")]
        return [VERSION, settings, extensions]

    def close(self) -> None:
        self._pool.close()

    def parse(self, documents: Sequence[Document], trust: Trust | None) -> list[Extracted | Refusal]:
        """Each document must have `data`."""
        results = self._parse(documents, trust, [None] * len(documents))
        scanned = {at: one for at, one in enumerate(results) if isinstance(one, Extracted) and one.scanned_pages}
        if self._settings.ocr is False:
            for one in scanned.values():
                one.missing = MEDIA if is_media(one.mime_type) else f"{NEEDS_OCR}, and extraction.ocr is false"
        elif scanned:
            for at, result in self._with_ocr(documents, scanned, trust).items():
                results[at] = result
        return results

    def merge(self, document: Document, extracted: Extracted) -> None:
        """Give the document what the parser found."""
        if ";" in (stated := _text(document, "mime_type")):  # its charset was for the parser
            document.fields["mime_type"] = stated.partition(";")[0].strip()
        found = {"mime_type": extracted.mime_type, **extracted.fields}
        if self._settings.metadata == "parser":
            document.title = extracted.title or document.title
            document.fields |= found
        else:
            document.title = document.title or extracted.title
            document.fields |= {name: value for name, value in found.items() if document.fields.get(name) is None}
        if extracted.text:
            before = f"{document.content}\n\n" if document.content else ""
            document.content = before + extracted.text
            document.outline = extracted.outline
            if before:
                document.outline = tuple(replace(one, offset=one.offset + len(before)) for one in extracted.outline)
        if extracted.missing:
            document.notes += (no_text(extracted.missing),)
        if extracted.note and extracted.text:
            document.notes += (f"content: {extracted.note}",)
        elif extracted.note and not extracted.missing:
            document.notes += (no_text(extracted.note),)

    def unpack_in_memory(
        self, ids: Sequence[str], containers: Sequence[Container], limits: Sequence[Limits]
    ) -> list[tuple["list[Member]", IO[bytes]] | None]:
        """For each, its members and their bytes. None if it is damaged or past its limits."""
        requests = [
            ("unpack_to_memory", one.data, one.name, one.mime_type, own)
            for one, own in zip(containers, limits, strict=True)
        ]
        results = self._ask(ids, requests)
        return [None if isinstance(one, FenceFailure | Refusal) else (one[0], BytesIO(one[1])) for one in results]

    @contextmanager
    def unpack_to_file(
        self, id: str, container: Container, limits: Limits, is_outermost: bool
    ) -> Iterator[tuple["list[Member] | Refusal", IO[bytes]]]:
        """The members, and the nameless file that holds their bytes."""
        handle, path = tempfile.mkstemp(prefix="indexfeed-")
        try:
            with os.fdopen(handle, "rb") as spool:
                request = (
                    "unpack_to_file",
                    container.data,
                    container.name,
                    container.mime_type,
                    path,
                    limits,
                    is_outermost,
                )
                [result] = self._ask([id], [request])
                del container, request
                _remove(path)  # at once, so that a crash leaves no content behind
                yield Refusal(f"unpacking it {result.reason}") if isinstance(result, FenceFailure) else result, spool
        finally:
            _remove(path)

    def _parse(
        self, documents: Sequence[Document], trust: Trust | None, ocr_texts: Sequence[dict[int, str] | None]
    ) -> list[Extracted | Refusal]:
        choices = trust, self._settings.encoding, self._settings.selector
        requests = [
            ("parse", one.data, file_name(one), _text(one, "mime_type") or None, *choices, texts)
            for one, texts in zip(documents, ocr_texts, strict=True)
        ]
        results = self._ask([one.id for one in documents], requests)
        return [Refusal(f"the parser {one.reason}") if isinstance(one, FenceFailure) else one for one in results]

    def _with_ocr(
        self, documents: Sequence[Document], scanned: dict[int, Extracted], trust: Trust | None
    ) -> dict[int, Extracted | Refusal]:
        """A file of which OCR has read any page is parsed again, with those texts. All is by position."""
        files = {at: self._scanned.describe(documents[at].data or b"", one) for at, one in scanned.items()}
        found = self._scanned.recognised(list(files.values()))
        texts = {}
        for at, file in files.items():
            if read := {page: one.text for page, one in found[file.key].items() if one.text and page in file.pages}:
                texts[at] = read
        again = self._parse([documents[at] for at in texts], trust, list(texts.values()))
        results = scanned | dict(zip(texts, again, strict=True))
        for at, one in results.items():
            if isinstance(one, Extracted):
                one.ocr_key = files[at].key
                one.missing = self._scanned.missing_text(one, found[one.ocr_key])
                read_pages = {page for page, result in found[one.ocr_key].items() if result.text is not None}
                one.has_unread_pages = not read_pages.issuperset(files[at].pages)
        return results

    def _ask(self, ids: Sequence[str], requests: Sequence[tuple[Any, ...]]) -> list[Any]:
        """A request is the name of a function in `child.py`, the document's bytes, and further arguments."""
        batches = batched_by_bytes(requests, lambda request: len(request[1]), _BATCH_BYTES, _BATCH_DOCUMENTS)
        with self._stopwatch.timing("extract"):
            results, seconds = self._pool.timed_map(list(batches))
        self._stopwatch.note_documents("extract", ids, seconds)
        return results


def _remove(path: str) -> None:
    try:
        Path(path).unlink(missing_ok=True)
    except PermissionError:  # Windows, while it is open
        return


def file_name(document: Document) -> str:
    """A file name that tells the format."""
    name, extension = _text(document, "name"), _text(document, "extension").rpartition(".")[2].strip().lower()
    # A row's `name` is no file name unless its extension says so: "Acme Ltd.doc" need not be Word.
    return name if extension and name.lower().endswith(f".{extension}") else extension and f".{extension}"


def _text(document: Document, field: str) -> str:
    return value if isinstance(value := document.fields.get(field), str) else ""
