"""Reads single items again. A source's follower or run does that if it has one, and else a process that starts here."""

import logging
import threading
from typing import Literal

from msgspec import Struct

from indexfeed.job.components import Components
from indexfeed.job.file.job_file import JobFile
from indexfeed.service.runs.child import Child
from indexfeed.sync.control.options import Options

_GRACE_SECONDS = 5

log = logging.getLogger(__name__)


class Refreshed(Struct):
    status: Literal["stored", "indexed"]
    """`stored` means that the ids are durable, and that the index does not have their items' present state yet."""
    ids: int
    error: str | None = None
    """Why the source could not be read. The ids are kept, and read again later."""


class Refreshing:
    """Any thread may call `asked_for`. The other methods are for the scheduler's thread."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._waiting: set[str] = set()
        self._children: dict[str, Child] = {}

    def asked_for(self, components: Components, name: str) -> None:
        if not components.ledger.is_followed(f"sources.{name}"):
            with self._mutex:
                self._waiting.add(name)

    def step(self, file: JobFile) -> bool:
        """Returns whether a process has ended."""
        ended = [name for name, child in self._children.items() if child.ended.is_set()]
        for name in ended:
            if refusal := self._children.pop(name).refusal:
                log.warning("%s: the ids that were asked for could not be read: %s", name, refusal.error)
        with self._mutex:
            names = self._waiting - self._children.keys()
            self._waiting -= names
        for name in names & file.sources.keys():
            self._children[name] = Child("hints", file, Options((name,)))
        return bool(ended)

    def close(self) -> None:
        for child in self._children.values():
            child.stop_and_wait(_GRACE_SECONDS)
