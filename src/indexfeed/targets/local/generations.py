"""Generations of the local index. A rebuilt index lives in a subfolder of the first one.

A small pointer file names the current folder, and is replaced atomically.
"""

import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from indexfeed.clients.files_in_use import retry_while_in_use
from indexfeed.clients.private_folder import replace_file
from indexfeed.targets.local.integrity import SEGMENT_SUFFIXES

LOCK = "rebuilding.lock"
_POINTER = "CURRENT"
_PREFIX = "rebuilt-"
_INDEX_FILES = ("meta.json", ".managed.json", "*.del", *(f"*.{suffix}" for suffix in SEGMENT_SUFFIXES))


def current(root: Path) -> Path:
    try:
        return root / retry_while_in_use(lambda: (root / _POINTER).read_text(encoding="ascii")).strip()
    except (FileNotFoundError, NotADirectoryError):
        return root


def fresh(root: Path) -> Path:
    """A new folder to rebuild in.

    The caller holds the rebuild lock, so all folders but the current one are abandoned.
    """
    remove_all_but(root, current(root))
    return root / f"{_PREFIX}{secrets.token_hex(4)}"


def remove_abandoned(root: Path) -> None:
    """What a rebuild that died has left, unless one is under way."""
    with suppress(Timeout), FileLock(root / LOCK, timeout=0, thread_local=False):
        remove_all_but(root, current(root))


def switch(root: Path, folder: Path) -> None:
    replace_file(root / _POINTER, folder.name.encode())


def remove_all_but(root: Path, kept: Path) -> None:
    """On Windows, files that a search still has open cannot be removed. They stay until the next call."""
    for folder in root.glob(f"{_PREFIX}*"):
        if folder != kept:
            shutil.rmtree(folder, ignore_errors=True)
    if kept == root:
        return
    for pattern in _INDEX_FILES:
        for file in root.glob(pattern):
            with suppress(OSError):
                file.unlink()
