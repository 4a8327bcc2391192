"""A source has one run at a time, and one writer: that run, or else its follower."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

from indexfeed.ledger.ledger import Ledger
from indexfeed.model.errors import LedgerError
from indexfeed.sync.control.options import Control

# Long enough to outlast `status`, which takes a lock for a moment to see whether it is free.
_SECONDS = 1
_FROZEN_SECONDS = 120
REBUILDING = "the index is being rebuilt by another process; try again when that has ended"


class SourceBusy(LedgerError):
    """Another process has the source."""


def lock_sources(ledger: Ledger, names: Iterable[str], until: ExitStack) -> None:
    for name in names:
        if not until.enter_context(ledger.lock_source(name, _SECONDS)):
            raise SourceBusy(f'the source "{name}" is being synced by another process; try again when it has ended')


def await_sources(ledger: Ledger, names: Iterable[str], until: ExitStack, control: Control) -> None:
    """As `lock_sources`, but it waits for as long as their runs last."""
    for name in names:
        await_lock(partial(ledger.lock_source, name), until, control)


def await_lock(lock: Callable[[float], AbstractContextManager[bool]], until: ExitStack, control: Control) -> None:
    while True:
        with ExitStack() as attempt:
            if attempt.enter_context(lock(_SECONDS)):
                until.enter_context(attempt.pop_all())
                return
        control.check()


def lock_rebuild(ledger: Ledger, until: ExitStack) -> None:
    if not until.enter_context(ledger.lock_rebuild(_SECONDS)):
        raise SourceBusy(REBUILDING)


@contextmanager
def writing(ledger: Ledger, name: str, control: Control) -> Iterator[None]:
    """For a caller that holds the source's lock. It waits until the source's follower has given way."""
    with ExitStack() as held:
        is_mine = held.enter_context(ledger.lock_writing(name, 0))
        while not is_mine:
            control.check()
            state = ledger.live.states().get(place := f"sources.{name}")
            if state and 0 < state.beat < time.time() - _FROZEN_SECONDS and ledger.is_followed(place):
                raise LedgerError(
                    f'the follower of the source "{name}" is frozen, and holds its lock; end that process'
                )
            with ledger.lock_next_writer(name, _SECONDS):
                is_mine = held.enter_context(ledger.lock_writing(name, _SECONDS))
        yield


@contextmanager
def writing_between_runs(ledger: Ledger, name: str) -> Iterator[bool]:
    """Gives False if a run is writing the source, or waits to. Then that run applies the hints."""
    if is_writing_awaited(ledger, name):
        yield False
        return
    with ledger.lock_writing(name, 0) as taken:
        yield taken


def is_writing_awaited(ledger: Ledger, name: str) -> bool:
    with ledger.lock_next_writer(name, 0) as is_free:
        return not is_free
