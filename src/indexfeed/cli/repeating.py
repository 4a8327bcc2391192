"""`sync --every`."""

import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from indexfeed.cli import output
from indexfeed.cli.invocation import INTERRUPTED
from indexfeed.model.errors import IndexfeedError, JobError, describe
from indexfeed.model.settings.base import seconds
from indexfeed.sync.control.options import Options


def repeat(once: Callable[[], object], every: str, options: Options, stopped: threading.Event) -> int:
    """Calls `once` at every interval until stopped.

    An error in the first run ends the loop. An error in a later run is only printed, because it may be a temporary
    outage.
    """
    interval = interval_of(every)
    if options.approve_deletes:
        raise JobError(
            "--every cannot be used with --approve-deletes: it would approve deletes that nobody has reviewed"
        )
    started = time.monotonic()
    once()
    while not stopped.is_set():  # the signal may have come too late to interrupt the run
        sys.stdout.flush()
        _pause(max(0, started + interval - time.monotonic()))
        started = time.monotonic()
        try:
            once()
        except IndexfeedError as error:
            output.error(describe(error))
    return INTERRUPTED


def interval_of(every: str) -> float:
    try:
        interval = seconds(every)
    except ValueError as error:
        raise JobError(f"--every: {error}") from None
    if not 1 <= interval <= 366 * 86400:
        raise JobError("--every must be between 1s and 366d")
    return interval


def _pause(length: float) -> None:
    """Sleeps. SIGINT and SIGTERM end the sleep, even if the shell started the process with Ctrl-C ignored."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        time.sleep(length)
