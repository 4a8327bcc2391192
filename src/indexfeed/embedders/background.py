"""Lets a search stop waiting for a slow server."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

HURRY_SECONDS = 10.0
"""The longest that a search waits for a server."""


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike a thread of an executor, this one does not keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True, name="indexfeed-embed").start()
    return future
