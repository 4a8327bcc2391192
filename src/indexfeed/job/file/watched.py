"""A job file that is read again when it changes."""

import logging
import math
import threading
import time

from indexfeed.job.file.job_file import JobFile
from indexfeed.model.errors import JobError, describe

_SETTLE_SECONDS = 3

log = logging.getLogger(__name__)


class WatchedJobFile:
    """Thread-safe."""

    def __init__(self, file: JobFile) -> None:
        self.fault: str | None = None
        """Why the file cannot be applied. Meanwhile its last valid version stays in use."""
        self._file = file
        self._stamp: object = ()
        self._changed = -math.inf
        self._mutex = threading.Lock()

    @property
    def file(self) -> JobFile:
        with self._mutex:
            if (stamp := self._stat()) != self._stamp:
                self._stamp = stamp
                self._reload()
            return self._file

    @property
    def is_settled(self) -> bool:
        """False just after a change. An editor may still be writing the file, so a source may only seem to be gone."""
        return time.monotonic() - self._changed >= _SETTLE_SECONDS

    def _stat(self) -> object:
        try:
            stat = self._file.path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

    def _reload(self) -> None:
        try:
            new = self._file.with_text(None)
            for key in ("ledger", "name"):
                if getattr(new.settings, key) != getattr(self._file.settings, key):
                    raise new.error(key, "has changed, which needs a restart")
        except JobError as error:
            self.fault = describe(error)
            log.error("the job file cannot be applied, so its last valid version stays in use: %s", self.fault)
            return
        self.fault = None
        if new.text != self._file.text:
            self._file, self._changed = new, time.monotonic()
            log.info("the job file has changed, and applies from now on")
