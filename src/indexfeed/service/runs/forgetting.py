"""Erases forgotten documents in a process of its own, also those that an earlier process has left unfinished."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from indexfeed.operations.erasing import Erased
from indexfeed.operations.forget import keep_out
from indexfeed.service.live_job import LiveJob
from indexfeed.service.runs.child import Child
from indexfeed.sync.control.options import Options

_GRACE_SECONDS = 5
_LOOK_SECONDS = 60

log = logging.getLogger(__name__)


class ForgetView(Struct):
    status: Literal["erasing", "erased"]
    """In both cases the documents are kept out of later syncs."""
    error: str | None = None
    """Why the last attempt to erase them failed. It is tried again each minute."""
    notes: list[str] = []
    """Where something of them is left, which indexfeed cannot reach or must keep."""


class Forgetting:
    """`step` and `close` are for the scheduler's thread. Any thread may call the rest."""

    def __init__(self, job: LiveJob) -> None:
        self._job = job
        self._mutex = threading.Lock()
        self._child: Child | None = None
        self._waiting: dict[str, list[str]] = {}
        self._given: dict[str, list[str]] = {}
        """What the process is erasing."""
        self._due = 0.0
        self._error: str | None = None
        self._notes: list[str] = []

    def ask(self, source: str, ids: Sequence[str], anyway: bool) -> None:
        with self._job.components() as components:
            notes = keep_out(components, source, ids, anyway)
        with self._mutex:
            self._waiting.setdefault(source, []).extend(ids)
            self._due, self._error, self._notes = 0, None, notes

    def view(self) -> ForgetView:
        with self._job.components() as components:
            is_unfinished = bool(components.ledger.forgotten.unfinished())
        with self._mutex:
            if is_unfinished or self._child or self._waiting:
                return ForgetView("erasing", self._error, self._notes)
            return ForgetView("erased", None, self._notes)

    def step(self) -> bool:
        """Returns whether documents have just been erased."""
        with self._mutex:
            if self._child:
                return self._child.ended.is_set() and self._settle(self._child)
            if time.monotonic() < self._due:
                return False
            self._due = time.monotonic() + _LOOK_SECONDS
            with self._job.components() as components:
                if self._waiting or components.ledger.forgotten.unfinished():
                    self._child = Child("forget", components.file, Options(), ids=self._waiting)
                    self._given, self._waiting = self._waiting, {}
        return False

    def close(self) -> None:
        if self._child:
            self._child.stop_and_wait(_GRACE_SECONDS)

    def _settle(self, child: Child) -> bool:
        erased, given = child.result(Erased), self._given
        self._child, self._given = None, {}
        if erased:
            self._error, self._notes = None, list(dict.fromkeys([*self._notes, *erased.notes]))
            return True
        self._error = child.failure()
        log.error("forgotten documents could not be erased: %s", self._error)
        for source, ids in given.items():
            self._waiting.setdefault(source, []).extend(ids)
        return False
