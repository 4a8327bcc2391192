"""Database values as ids and as field values."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal

from indexfeed.clients.sql_rows import Unreadable
from indexfeed.model.document import FieldValue, Scalar


def key_text(values: Sequence[object]) -> str:
    """A row's id. The parts of a composite key are joined by `|`, and escaped so that no two keys collide."""
    parts = list(map(_key_part, values))
    return parts[0] if len(parts) == 1 else "|".join(part.replace("%", "%25").replace("|", "%7C") for part in parts)


def _key_part(value: object) -> str:
    match value:
        case None:
            raise ValueError("is NULL")
        case Unreadable(text):
            return text
        case bytes():
            return value.hex()
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat()  # the same whatever the connection's time zone
        case date():
            return value.isoformat()
        case float() | Decimal():
            text = format(Decimal(str(value)), "f")
            return text.rstrip("0").removesuffix(".") if "." in text else text
    return str(value)


def field_value(value: object) -> FieldValue:
    """Raises ValueError for a value that cannot be a field."""
    if type(value) is Decimal and value.is_finite():  # common, and the last case below
        return value
    return list(_flatten(value)) if isinstance(value, list) else _scalar(value)


def _flatten(values: list[object]) -> Iterator[Scalar]:
    for value in values:
        if isinstance(value, list):
            yield from _flatten(value)
        elif value is not None:
            yield _scalar(value)


def _scalar(value: object) -> Scalar:
    match value:
        case bytes():
            raise ValueError("is binary")
        case Unreadable(text):
            raise ValueError(f"{text!r:.80} is out of range")
        case float() if not math.isfinite(value):
            raise ValueError(f"{value} is not a finite number")
        case Decimal() if not value.is_finite():
            raise ValueError(f"{value} is not a finite number")
        case str() | int() | float() | Decimal() | date():
            return value
    return str(value)
