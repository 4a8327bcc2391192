"""What the built-in formats share: reading in chunks, and timestamps that may be junk."""

from collections.abc import Iterator
from datetime import UTC, datetime
from io import BufferedIOBase
from typing import IO

CHUNK = 1 << 20


def chunks(stream: IO[bytes] | BufferedIOBase) -> Iterator[bytes]:
    with stream:
        while chunk := stream.read(CHUNK):
            yield chunk


def moment(seconds: float | None) -> datetime | None:
    try:
        return datetime.fromtimestamp(seconds, UTC) if seconds else None
    except (ValueError, OverflowError, OSError):
        return None
