"""Asks the target whether it is there and has its index, without waiting through its retries."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from indexfeed.job.components import Components
from indexfeed.model.contracts.target import Searchable
from indexfeed.model.errors import LedgerError, describe

_PATIENCE_SECONDS = 3
_ASK_AGAIN_SECONDS = 2
_OUTDATED_SECONDS = 10


class TargetProbe:
    """Thread-safe. It asks on a thread of its own, and only while somebody wants to know."""

    def __init__(self, lend: Callable[[], AbstractContextManager[Components]]) -> None:
        self._lend = lend
        self._mutex = threading.Lock()
        self._thread: threading.Thread | None = None
        self._asked = self._answered = -math.inf
        self._fault: str | None = None

    def fault(self) -> str | None:
        """What is wrong with the target, if anything. It waits for a few seconds only if it has no recent answer."""
        with self._mutex:
            age = time.monotonic() - self._answered
            if self._thread is None or (age > _ASK_AGAIN_SECONDS and not self._thread.is_alive()):
                self._asked = time.monotonic()
                self._thread = threading.Thread(target=self._ask, name="indexfeed-target-probe", daemon=True)
                self._thread.start()
            thread, deadline = self._thread, self._asked + _PATIENCE_SECONDS
        if age > _OUTDATED_SECONDS:
            thread.join(max(0, deadline - time.monotonic()))
        if thread.is_alive() and time.monotonic() >= deadline:
            return self._fault or "it does not answer"
        return self._fault

    def invalidate(self) -> None:
        """After something that may have mended the target, or replaced it."""
        self._answered = -math.inf

    def _ask(self) -> None:
        try:
            with self._lend() as components:
                self._fault = _lost_index(components)
        except LedgerError:
            self._fault = None
        except Exception as error:
            self._fault = describe(error)
        self._answered = time.monotonic()


def _lost_index(components: Components) -> str | None:
    """Only targets that answer searches are asked. For the others, a question may cost a login or a quota."""
    if not issubclass(components.file.target.extension, Searchable):
        return None
    states = {name: ledger.state for name, ledger in components.ledger.sources().items()}
    markers = components.target.markers()
    lost = [name for name, state in states.items() if state.marker and state.summary.documents and name not in markers]
    if lost:
        return f"the index has lost the documents of {', '.join(lost)}; the next run sends them again"
    return None
