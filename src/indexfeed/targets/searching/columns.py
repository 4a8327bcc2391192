"""How values are stored in the columns that serve sorting, ranges and facets."""

import math
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

from indexfeed.targets.searching.analysis import unaccented

Kind = Literal["number", "date", "text"]

EXACT_INTEGERS = 2.0**53
_TEXT_LENGTH = 200
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)


def moment_key(value: date) -> float:
    """Seconds since 1970. tantivy's own date type is not used, because it ends in 2262.

    A time without a zone is UTC.
    """
    if not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return (value - (_EPOCH if value.tzinfo else _NAIVE_EPOCH)).total_seconds()


def text_key(text: str) -> str:
    """A key that sorts without regard to case and accents. It also holds the original text, for facets."""
    if len(text) > _TEXT_LENGTH or "\0" in text:
        text = text[:_TEXT_LENGTH].replace("\0", " ")
    plain = (text if text.isascii() else unaccented(text)).lower()
    return text if plain == text else f"{plain}\0{text}"


def label(kind: Kind, key: str | float) -> str:
    """A column's value as a facet shows it."""
    if isinstance(key, str):
        return key.rpartition("\0")[2]
    if kind == "number":
        return repr(key).removesuffix(".0")
    try:
        return (_EPOCH + timedelta(seconds=key)).isoformat().removesuffix("T00:00:00+00:00").replace("+00:00", "Z")
    except OverflowError:  # the last moment of the year 9999, rounded up
        return date.max.isoformat()


def keys_labelled(kind: Kind, text: str) -> list[float]:
    """The inverse of `label` for numbers and dates. It is empty if no key has that label."""
    try:
        keys = [float(text)] if kind == "number" else [moment_key(datetime.fromisoformat(text))]
    except ValueError:
        return []
    if kind == "date" and text == date.max.isoformat():
        keys.append(moment_key(datetime.max))
    return [key for key in keys if math.isfinite(key)]
