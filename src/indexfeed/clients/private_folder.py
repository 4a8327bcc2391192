"""Folders and files that only their owner can read: they hold documents and names, untrimmed."""

import os
from pathlib import Path


def make_private_folder(folder: Path) -> None:
    """Create `folder` and any missing parents. One that exists keeps its mode."""
    for path in reversed([folder, *folder.parents]):
        if not path.is_dir():
            path.mkdir(mode=0o700, exist_ok=True)


def make_private_file(path: Path) -> None:
    """Create an empty file, unless it exists."""
    make_private_folder(path.parent)
    # Closing any descriptor of a file drops this process's POSIX locks on it, SQLite's included.
    if not path.exists():
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
