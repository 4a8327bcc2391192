"""Asks a source or the target on behalf of somebody who is waiting for the answer."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from indexfeed.model.errors import IndexfeedError, describe

T = TypeVar("T")

PATIENCE_SECONDS = 10
_MOST_OVERDUE = 8

_overdue: dict[str, list[threading.Thread]] = {}
"""By what they ask. A call that hangs cannot be ended, so their number is limited."""
_mutex = threading.Lock()


class NoAnswer(IndexfeedError):
    """The question failed, or took too long."""


def in_time(asked: str, question: Callable[[], T]) -> T:
    """The answer, if it comes soon enough. Raises NoAnswer. `asked` tells the source or target from all others."""
    with _mutex:
        _overdue[asked] = [thread for thread in _overdue.get(asked, ()) if thread.is_alive()]
        if len(_overdue[asked]) >= _MOST_OVERDUE:
            raise NoAnswer("it has yet to answer earlier questions")
    answer: Future[T] = Future()

    def ask() -> None:
        try:
            answer.set_result(question())
        except Exception as error:
            answer.set_exception(NoAnswer(describe(error)))

    # Not in an executor, whose threads would keep the process from ending.
    thread = threading.Thread(target=ask, name="indexfeed-question", daemon=True)
    thread.start()
    if not wait([answer], PATIENCE_SECONDS).done:
        with _mutex:
            _overdue[asked].append(thread)
        raise NoAnswer(f"it gave no answer within {PATIENCE_SECONDS} seconds")
    return answer.result()
