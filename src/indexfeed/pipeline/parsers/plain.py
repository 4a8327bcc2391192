"""Plain text, CSV and Markdown, and the decoding that all text formats share."""

import re
from contextlib import suppress
from typing import NamedTuple

from indexfeed.pipeline.parsers import types
from indexfeed.pipeline.parsers.parsed import Parsed, found

# Each rare code page that may be guessed makes the guess worse for the common ones.
_COMMON = [
    *("ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("iso8859_2", "koi8_r", "cp866", "cp932", "euc_jp", "iso2022_jp", "gb18030", "big5", "cp949"),
]
_BOMS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")
_HEADING = re.compile(r"(?s)\s*(?:---\s*\n.*?\n---\s*\n)?\s*# +([^\r\n]+)")


class Charset(NamedTuple):
    forced: str | None = None
    """From the job's settings: text that does not fit is an error."""
    declared: str | None = None
    """From the file or its sender, who may be wrong."""


def decode(data: bytes, charset: Charset) -> str | None:
    """None if the data is not text."""
    if charset.forced:
        try:
            return data.decode(charset.forced).removeprefix("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise ValueError(f"it is not {charset.forced} text: {error}") from None
    if charset.declared and not data.startswith(_BOMS):
        with suppress(UnicodeError, LookupError):
            # What is labelled Latin-1 is nearly always its Windows superset.
            return data.decode("cp1252" if charset.declared.lower() == "iso-8859-1" else charset.declared)
    from charset_normalizer import from_bytes

    # Not preemptive: a text that merely mentions "coding: latin-1" is not in it.
    best = from_bytes(data, cp_isolation=_COMMON, preemptive_behaviour=False).best()
    return None if best is None else str(best)


def decode_text(data: bytes, charset: Charset) -> str:
    if (text := decode(data, charset)) is None:
        raise ValueError("it is not text in any common encoding; if it is in a rare one, set `encoding`")
    return text


def read_plain(data: bytes, kind: str, charset: Charset) -> Parsed:
    if kind.startswith("text/"):
        text = decode_text(data, charset)
        heading = _HEADING.match(text[:10_000]) if kind == types.MARKDOWN else None
        return found(kind, text, heading and heading[1].rstrip("# "))
    with suppress(ValueError):
        # Binary data can be valid UTF-8, as a run of NULs is.
        if "\0" not in (text := decode_text(data, charset)):
            return Parsed(types.TEXT if kind == types.UNKNOWN else kind, text)
    return Parsed(kind, note=f"no parser reads {kind}")
