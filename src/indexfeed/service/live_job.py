"""The current job file, reloaded when it changes, and a pool of open components for short uses."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from indexfeed.job.components import Components, open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.file.watched import WatchedJobFile

# Components keep their connections and cache what they read. After this long they are reopened, so that a replaced
# ledger or alias table is seen.
_REUSE_SECONDS = 5


class _Open(NamedTuple):
    components: Components
    closer: ExitStack
    since: float


class LiveJob(WatchedJobFile):
    """Thread-safe."""

    def __init__(self, file: JobFile) -> None:
        super().__init__(file)
        self._idle: list[_Open] = []

    @contextmanager
    def components(self) -> Iterator[Components]:
        """Lends open components to one thread, which must not write to the target."""
        self.close_stale()
        with self._mutex:
            held = self._idle.pop() if self._idle else None
        if held is None:
            closer = ExitStack()
            held = _Open(closer.enter_context(open_components(self.file, create=True)), closer, time.monotonic())
        try:
            yield held.components
        except BaseException:
            _close(held)
            raise
        with self._mutex:
            self._idle.append(held)

    def close_stale(self, age: float = _REUSE_SECONDS) -> None:
        file, oldest = self.file, time.monotonic() - age
        with self._mutex:
            stale = [one for one in self._idle if one.components.file is not file or one.since <= oldest]
            self._idle = [one for one in self._idle if one not in stale]
        for one in stale:
            _close(one)


def _close(held: _Open) -> None:
    with suppress(Exception):  # they have written nothing that closing could lose
        held.closer.close()
