"""What a run is waiting for, and since when. Each answer of a partition is its heartbeat."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class Heartbeats:
    """Thread-safe."""

    def __init__(self) -> None:
        self.answers = 0
        """It grows for as long as the run gets further."""
        self._waits: dict[object, tuple[float, str]] = {}

    @contextmanager
    def awaiting(self, what: str) -> Iterator[None]:
        self._waits[key := object()] = time.monotonic(), what
        try:
            yield
        finally:
            del self._waits[key]
            self.answers += 1

    def of(self, what: str, answers: Callable[[], Iterable[T]]) -> Iterator[T]:
        """The answers. While the caller works on one, `what` is not waited for, so a slow target silences no scan."""
        key = object()
        try:
            self._waits[key] = time.monotonic(), what
            for answer in answers():
                del self._waits[key]
                self.answers += 1
                yield answer
                del answer  # a batch, which should not live until the next has been made
                self._waits[key] = time.monotonic(), what
        finally:
            self._waits.pop(key, None)

    def longest_silence(self) -> tuple[float, str]:
        """In seconds, and of what."""
        now = time.monotonic()
        since, what = min(self._waits.copy().values(), default=(now, ""))
        return now - since, what
