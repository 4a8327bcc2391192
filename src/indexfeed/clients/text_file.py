"""Reads a small file that a person typed or saved."""

import codecs
import io
from pathlib import Path

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def read_bytes(path: Path, limit_mb: int) -> bytes:
    """Raises ValueError with a reason that can follow the file's name."""
    try:
        with path.open("rb") as file:
            data = file.read((limit_mb << 20) + 1)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    if len(data) > limit_mb << 20:
        raise ValueError(f"is larger than the limit of {limit_mb} MB")
    return data


def read_text(path: Path, limit_mb: int, encoding: str | None = None) -> str:
    """The file's text, with `\\n` line ends. Raises ValueError in the same way."""
    return decoded(read_bytes(path, limit_mb), encoding)


def decoded(data: bytes, encoding: str | None = None) -> str:
    """A byte-order mark beats `encoding`, which may date from before the file was last saved."""
    import chardet

    if data.startswith(_MARKS):
        encoding = None
    # Code pages are not guessed: a wrong guess would change a name, and with it who is allowed or denied.
    found = encoding or chardet.detect(data, include_encodings=_UNICODE, no_match_encoding="utf-8")["encoding"]
    try:
        text = data.decode(found or "utf-8").removeprefix("\ufeff")
    except UnicodeError:
        reason = f"is not {encoding} text" if encoding else "is not UTF-8 or UTF-16 text; save it as UTF-8"
        raise ValueError(reason) from None
    return io.StringIO(text, newline=None).read()
