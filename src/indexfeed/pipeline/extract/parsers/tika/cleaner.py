"""Removes Tika's temporary copy of a file, if the parser is killed before Tika has removed it.

This is for systems where Tika's folder cannot be chosen. Its names are random, so a second process finds the copy by
its content. That process runs this file as a script, and so it imports only the standard library.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_DONE = b"."
_CS_DARWIN_USER_TEMP_DIR = 65537


@contextmanager
def removing_copies_of(data: bytes) -> Iterator[None]:
    # In a session of its own, it is not killed with the parser.
    command = [sys.executable, "-I", "-S", __file__, str(len(data))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True) as cleaner:
        assert cleaner.stdin
        cleaner.stdin.write(data)
        cleaner.stdin.flush()
        try:
            yield
        finally:
            cleaner.stdin.write(_DONE)


def _wait_and_clean(size: int) -> None:
    data = sys.stdin.buffer.read(size)
    if sys.stdin.buffer.read(1) == _DONE or len(data) < size:
        return
    for path in _tikas_folder().glob("apache-tika-*.tmp"):
        with suppress(OSError):
            stat = path.lstat()
            is_ours = not hasattr(os, "getuid") or stat.st_uid == os.getuid()
            # The parser may have been killed while it was copying.
            if is_ours and 0 < stat.st_size <= size and data.startswith(path.read_bytes()):
                path.unlink()


def _tikas_folder() -> Path:
    if sys.platform == "linux":
        folder = "/tmp"
    elif sys.platform == "darwin":  # the user's folder, whatever TMPDIR says
        folder = os.confstr(_CS_DARWIN_USER_TEMP_DIR) or "/tmp"
    else:
        folder = tempfile.gettempdir()
    return Path(folder)


if __name__ == "__main__":
    _wait_and_clean(int(sys.argv[1]))
