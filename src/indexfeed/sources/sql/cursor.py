"""Arithmetic on the value of a cursor column. It keeps the type, the digits and the zone that the database gave it."""

import math
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal

_TIME, _COUNT = timedelta(minutes=5), 1000
_FURTHEST_ZONE = timedelta(hours=14)
_HOURS = timedelta(hours=2)


def moved_back(value: object, overlap: timedelta | int | None, zone: tzinfo | None) -> object:
    """Raises ValueError if the overlap is of another kind than the cursor."""
    if moment := _moment(value):
        if isinstance(overlap, int) and overlap:
            raise ValueError('the cursor is a time, so write a duration, such as "5m"')
        with suppress(OverflowError):
            return _like(value, _before(moment, _TIME if overlap is None else overlap or timedelta(), zone))
        return value
    if isinstance(overlap, timedelta) and overlap:
        raise ValueError("the cursor is not a time, so write a number, such as 1000")
    count = _COUNT if overlap is None else overlap if isinstance(overlap, int) else 0
    if isinstance(value, int | float | Decimal):
        return type(value)(math.floor(value) - count)  # as integers, since Decimal would round to 28 digits
    if isinstance(value, bytes):  # SQL Server's rowversion
        return max(0, int.from_bytes(value) - count).to_bytes(len(value))
    if overlap:
        raise ValueError(f"nothing can be taken from the cursor {value!a:.80}; leave overlap out")
    return value


def horizon(value: object) -> object | None:
    """The latest value that is not in the future, if `value` is. One such row would stop the feed until then."""
    if (moment := _moment(value)) is None:
        return None
    now = datetime.now(UTC)
    if not isinstance(moment, datetime):
        today = (now + _FURTHEST_ZONE).date()
        return _like(value, today) if moment > today else None
    now = now if moment.tzinfo else (now + _FURTHEST_ZONE).replace(tzinfo=None)
    return _like(value, now) if moment > now else None


def _moment(value: object) -> date | None:
    if isinstance(value, str) and value[4:5] == "-":
        with suppress(ValueError):
            return (datetime if len(value) > 10 else date).fromisoformat(value)
    return value if isinstance(value, date) else None


def _before(moment: date, overlap: timedelta, zone: tzinfo | None) -> date:
    if not isinstance(moment, datetime):
        return moment - timedelta(days=math.ceil(overlap / timedelta(days=1)))
    if zone and not moment.tzinfo:  # around a change of the clocks, later rows can have earlier times
        before, after = zone.utcoffset(moment - _HOURS), zone.utcoffset(moment + _HOURS)
        overlap += abs((before or timedelta()) - (after or timedelta()))
    return moment - overlap


def _like(value: object, moment: date) -> object:
    """Text is compared as text, where a space comes before a T."""
    if not isinstance(value, str):
        return moment
    return str(moment.replace(tzinfo=None, microsecond=0) if isinstance(moment, datetime) else moment)
