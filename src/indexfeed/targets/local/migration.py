"""Copies an index of an earlier format into a new one, from its stored records. No source is read."""

import logging
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from indexfeed.targets.local import generations
from indexfeed.targets.local.layout import build_schema
from indexfeed.targets.local.settings import LocalSettings
from indexfeed.targets.local.store import Snapshot, open_index
from indexfeed.targets.local.writer import Writer

log = logging.getLogger(__name__)


def migrate(root: Path, job: str, settings: LocalSettings, embeds: bool) -> None:
    """Does nothing to an index of this format. The old one serves until the new one is whole."""
    if _old_index(root) is None:
        return
    with FileLock(root / generations.LOCK, thread_local=False):
        old = _old_index(root)  # another process may have done it meanwhile
        if old is None:
            return
        log.warning("copying the local index into a newer format; searches go on meanwhile")
        folder = generations.fresh(root)
        with closing(Writer(folder, job, settings, embeds)) as writer:
            writer.copy_from(old)
        generations.switch(root, folder)
        del old  # Windows removes no file that is open
        generations.remove_all_but(root, folder)


def _old_index(root: Path) -> Snapshot | None:
    index = open_index(generations.current(root))
    return Snapshot(index) if index and index.schema == build_schema(1) else None
