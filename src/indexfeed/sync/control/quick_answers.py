"""Makes Python's threads take turns often and pause briefly, while one of them must answer quickly."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from indexfeed.sync.control.collector import collecting_briefly

_SECONDS = 0.001
_mutex = threading.Lock()
_users = 0
_usual = sys.getswitchinterval()


@contextmanager
def answering_quickly() -> Iterator[None]:
    """A run lets each thread keep the interpreter for long. A hint, with its many short waits, would crawl."""
    global _users, _usual
    with _mutex:
        if not _users:
            _usual = sys.getswitchinterval()
            sys.setswitchinterval(min(_usual, _SECONDS))
        _users += 1
    try:
        with collecting_briefly():
            yield
    finally:
        with _mutex:
            _users -= 1
            if not _users:
                sys.setswitchinterval(_usual)
