"""Microsoft Office and RTF. This is the only module that uses kreuzberg."""

import zipfile
from io import BytesIO
from typing import Any

from indexfeed.model import media_types as types
from indexfeed.pipeline.archives.limits import check_ratio
from indexfeed.pipeline.parsers import ole, rtf
from indexfeed.pipeline.parsers.parsed import ENCRYPTED, Parsed, found


def extract(data: bytes, kind: str) -> tuple[str, dict[str, Any]]:
    """Text and raw metadata. Everything that could make kreuzberg download or store something is off."""
    import kreuzberg

    options: dict[str, Any] = {"use_cache": False, "enable_quality_processing": False, "disable_ocr": True}
    result = kreuzberg.extract_bytes_sync(data, kind, kreuzberg.ExtractionConfig(**options))
    return result.content, dict(result.metadata)


def open_package(data: bytes) -> zipfile.ZipFile:
    """The ZIP that a modern document is, unless it is a bomb."""
    package = zipfile.ZipFile(BytesIO(data))
    check_ratio(sum(info.file_size for info in package.infolist()), len(data))
    return package


def read_office(data: bytes, kind: str) -> Parsed:
    if kind == types.RTF:
        text, meta = extract(rtf.checked(data), kind)
        meta = rtf.unescaped(meta, data)
    elif data.startswith(b"PK"):
        open_package(data)
        text, meta = extract(data, kind)
    else:
        file = ole.open_ole(data)
        if ole.is_encrypted(file):
            return Parsed(kind, note=ENCRYPTED)
        return found(kind, extract(data, kind)[0], **ole.summary(file))
    return found(
        kind,
        text,
        meta.get("title"),
        author=meta.get("created_by") or meta.get("authors"),
        keywords=meta.get("keywords"),
        languages=meta.get("language"),
        created=meta.get("created_at"),
        modified=meta.get("modified_at"),
    )
