"""Calls Tika. Only this module and `temporary_folder` use iscc-tika."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from indexfeed.pipeline.extract.parsers.tika.cleaner import removing_copies_of
from indexfeed.pipeline.extract.parsers.tika.temporary_folder import use_own_temporary_folder
from indexfeed.pipeline.extract.tidy import MAX_TEXT_BYTES

_MAX_CHARACTERS = 2 * MAX_TEXT_BYTES
_BROKEN_PAIR = "\ufffd" * 6
"""What the library's strings have for a character beyond U+FFFF, such as an emoji."""


class Output(NamedTuple):
    xhtml: str
    metadata: dict[str, list[str]]


def extract(data: bytes, is_copied: bool = False) -> Output:
    """Raises ValueError if Tika fails. `is_copied` is for a format that Tika copies to the disk however it is given."""
    has_own_folder = use_own_temporary_folder()
    extractor = _extractor()
    with ExitStack() as stack:
        path = stack.enter_context(_in_memory(data))
        if not has_own_folder and (is_copied or not path):
            stack.enter_context(removing_copies_of(data))
        stack.enter_context(_confined())
        try:
            if path:
                xhtml, metadata = extractor.extract_file_to_string(path)
            else:
                xhtml, metadata = extractor.extract_bytes_to_string(bytearray(data))
        except TypeError as error:  # the library's only kind
            raise ValueError(f"it is cut off or damaged: {_cause(str(error))}") from None
        if _BROKEN_PAIR in xhtml and len(xhtml) < _MAX_CHARACTERS:
            # Its streams keep those characters. They are not the first choice, as they lose errors and some metadata.
            stream, _ = extractor.extract_file(path) if path else extractor.extract_bytes(bytearray(data))
            xhtml = b"".join(iter(lambda: bytes(stream.read(2**16)), b"")).decode(errors="replace")
    return Output(xhtml, metadata)


@contextmanager
def _in_memory(data: bytes) -> Iterator[str | None]:
    """The path of a file in memory, where the system has those. Given bytes, Tika copies them to the disk."""
    if not hasattr(os, "memfd_create"):
        yield None
        return
    with os.fdopen(os.memfd_create("document"), "wb") as file:
        file.write(data)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"


@cache
def _extractor() -> Any:
    from iscc_tika import Extractor, OfficeParserConfig, TesseractOcrConfig

    office = OfficeParserConfig().set_include_headers_and_footers(True).set_include_deleted_content(False)
    return (
        Extractor()
        .set_xml_output(True)
        .set_extract_string_max_length(_MAX_CHARACTERS)
        .set_office_config(office.set_concatenate_phonetic_runs(False))
        .set_ocr_config(TesseractOcrConfig().set_skip_ocr(True))
    )


@contextmanager
def _confined() -> Iterator[None]:
    """Tika starts programs that it finds on the path, on every call. Its temporary files are open to all users."""
    import iscc_tika

    path, mask = os.environ.get("PATH", ""), os.umask(0o077)
    os.environ["PATH"] = str(Path(iscc_tika.__file__).parent)  # where Windows looks for its libraries
    try:
        yield
    finally:
        os.environ["PATH"] = path
        os.umask(mask)


def _cause(error: str) -> str:
    """Without the wrapping, and without the address of a Java object, which differs each time."""
    return error.partition(" : ")[2].partition(" from org.apache")[0].rstrip('")') or error
