"""A private temporary folder for each fenced child, so that whatever the child leaves can be removed.

The parent removes it when the child ends. The child removes it if the parent dies. If both die, the next parent does.
"""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

_LOCKED = ".locked"
_ATTEMPTS = 3


class ScratchFolder:
    """Its owner holds a lock on it, where the system allows that. The lock dies with the owner."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="indexfeed-fence-"))
        self._lock = _lock(self.path)
        if self._lock is not None:  # it gets this name only now, or another process could take it for abandoned
            self.path = self.path.rename(self.path.with_suffix(_LOCKED))

    def environment(self) -> dict[str, str]:
        """For a process that must keep its temporary files here."""
        return {**os.environ, **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.path))}

    def close(self) -> None:
        remove_folder(self.path)
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)


def remove_folder(folder: Path) -> None:
    for _ in range(_ATTEMPTS):  # the child, or a program that it started, may still be adding files
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return


def remove_abandoned_folders() -> None:
    """Those of this user whose owner has died."""
    for folder in Path(tempfile.gettempdir()).glob(f"indexfeed-fence-*{_LOCKED}"):
        lock = _lock(folder)
        if lock is not None:
            remove_folder(folder)
            os.close(lock)


def _lock(folder: Path) -> int | None:
    """A descriptor that holds the lock. None if the folder is locked, is another user's, or cannot be locked."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            with suppress(OSError):
                if os.fstat(handle).st_uid == os.geteuid():
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return handle
            os.close(handle)
    return None
