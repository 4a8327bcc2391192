"""Keeps Python's cycle collector from eating a third of a large run, and from holding up a hint."""

import gc
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

_mutex = threading.Lock()
_wanted: list[int] = []
"""The threshold of each block that is open. The lowest holds."""
_usual = gc.get_threshold()


def collecting_rarely() -> AbstractContextManager[None]:
    """A batch is many thousands of objects without cycles, which the usual threshold has inspected again and again."""
    return _threshold(200_000)


def collecting_briefly() -> AbstractContextManager[None]:
    """A rare collection finds so much that it stops every thread for up to a second."""
    return _threshold(10_000)


@contextmanager
def _threshold(objects: int) -> Iterator[None]:
    global _usual
    with _mutex:
        if not _wanted:
            _usual = gc.get_threshold()
        _wanted.append(objects)
        _apply()
    try:
        yield
    finally:
        with _mutex:
            _wanted.remove(objects)
            _apply()


def _apply() -> None:
    gc.set_threshold(_usual[0] and max(_usual[0], min(_wanted, default=0)), *_usual[1:])
