"""Database values as ids and as field values."""

import math
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal

from indexfeed.clients.sql.session import Unreadable
from indexfeed.model.document import FieldValue, Scalar
from indexfeed.model.keys import key_text


def row_key(values: Sequence[object]) -> str:
    return key_text([value.text if isinstance(value, Unreadable) else value for value in values])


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
