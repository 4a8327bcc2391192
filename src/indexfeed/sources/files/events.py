"""`live = true` for files: the events of all of a source's roots."""

import selectors
import sys
import time
from collections.abc import Generator
from contextlib import ExitStack, closing

from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.live import Hint, StreamCheck, Unwatched
from indexfeed.sources.files.settings import FilesSettings

_LOOK_SECONDS = 0.25
_GATHERING_SECONDS = 0.01
"""A program saves a file in several steps, such as renaming the old one and writing the new one."""


def follow_folders(settings: FilesSettings, context: Context) -> Generator[list[Hint], None, None]:
    if sys.platform != "linux":
        yield [Unwatched("file-system events are read only on Linux")]
        while True:
            time.sleep(2 * _LOOK_SECONDS)
            yield []
    from indexfeed.sources.files.watcher import RootWatcher  # its library is for Linux

    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        watchers = [stack.enter_context(closing(RootWatcher(root, settings, context))) for root in settings.path]
        for watcher in watchers:
            if watcher.start():
                selector.register(watcher, selectors.EVENT_READ)
        while True:
            yield [hint for watcher in watchers for hint in watcher.hints()]
            if any(watcher.must_start_again() for watcher in watchers):
                return
            if not any(watcher.is_walking for watcher in watchers) and selector.select(_LOOK_SECONDS):
                time.sleep(_GATHERING_SECONDS)


def inspect_folders(settings: FilesSettings, context: Context) -> StreamCheck:
    with closing(follow_folders(settings, context)) as stream:
        reason = next((hint.reason for hint in next(stream) if isinstance(hint, Unwatched)), None)
    return StreamCheck([] if reason else ["its folders can be watched"], unwatched=reason)
