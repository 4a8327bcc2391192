"""The workers, and the committer that marks their batches done once the target has made them durable."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Self

from indexfeed.ledger.items.item import Item
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.contracts.target import Target
from indexfeed.model.report import Count
from indexfeed.sync.control.allocator import release_freed_memory
from indexfeed.sync.control.options import Control, Interrupted
from indexfeed.sync.deliver.overtaking import Overtaking
from indexfeed.sync.deliver.sender import Flight, Sender
from indexfeed.sync.deliver.steps import Step, Steps

_QUEUED_TASKS = 1
_FIRST_COMMIT_SECONDS = 0.5


@dataclass
class _Ticket:
    ids: Collection[str] = ()
    batches: Iterable[Steps] = ()
    resend: bool = False
    then: Callable[[], None] | None = None
    written: bool = False
    landed: Callable[[], None] | None = None


class Delivery:
    """For one source. Only the thread that made it may call it."""

    def __init__(
        self,
        ledger: SourceLedger,
        target: Target[Any],
        sender: Sender,
        workers: int,
        interval: float,
        control: Control,
        slots: threading.Semaphore | None = None,
        overtaking: Overtaking | None = None,
    ) -> None:
        """`slots` limits how many tasks run at once, in all the deliveries that share it."""
        self._overtaking = overtaking
        self._slots = slots or threading.Semaphore(workers)
        self.counts: Counter[Count | None] = Counter()
        """The documents that are durable, by what happened to them."""
        self.incomplete = 0
        self.example: Item | None = None
        self._ledger = ledger
        self._target = target
        self.sender = sender
        self._workers = workers
        self._interval = interval
        self._control = control
        self._changed = threading.Condition()
        self._threads: list[threading.Thread] = []
        self._queue: deque[_Ticket] = deque()
        self._tickets: deque[_Ticket] = deque()
        """In the order of submission, until durable."""
        self._flights: list[Flight] = []
        self._busy: set[str] = set()
        self._running = 0
        self._sending = 0
        self._hurry = False
        self._closed = False
        self._error: BaseException | None = None

    def __enter__(self) -> Self:
        self._start(self._commit_now_and_then)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Waits for the batches that workers have begun. After a request to stop, those are committed."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()
        if isinstance(error, Interrupted) and not self._error:
            self._commit()

    def submit(
        self,
        ids: Collection[str],
        batches: Iterable[Steps],
        resend: bool = False,
        landed: Callable[[], None] | None = None,
    ) -> None:
        """Have a worker send the batches. Give a generator, and it is the worker that fetches and parses for them.

        This waits while the workers are behind. With `landed`, they are committed as soon as they are written, and
        it is called in the ledger transaction that marks them done.
        """
        with self._changed:
            self._wait(lambda: len(self._queue) < _QUEUED_TASKS)
            ticket = _Ticket(ids, batches, resend, landed=landed)
            self._busy.update(ids)
            self._tickets.append(ticket)
            self._queue.append(ticket)
            if len(self._threads) - 1 < min(self._workers, self._running + len(self._queue)):
                self._start(self._work)
            self._changed.notify_all()

    def send(self, batch: Sequence[Step]) -> None:
        if batch:
            self.submit((), [Steps.of(batch)])

    def send_now(self, batches: Iterable[Steps], landed: Callable[[], None]) -> None:
        """Send on this thread, ahead of all that was submitted, and start a commit. `landed` is as in `submit`."""
        for batch in batches:
            if batch.new_items:
                self._send(batch, resend=False)
        with self._changed:
            self._tickets.append(_Ticket(written=True, landed=landed))
            self._hurry = True
            self._changed.notify_all()

    @property
    def is_working(self) -> bool:
        return bool(self._queue or self._running)

    @property
    def has_room(self) -> bool:
        """Whether a worker would take a task at once."""
        with self._changed:
            return not self._queue and self._running < self._workers

    def then(self, action: Callable[[], None]) -> None:
        """Run `action` in the ledger transaction that marks done the last of what has been submitted so far."""
        with self._changed:
            self._tickets.append(_Ticket(then=action, written=True))

    def take_over(self, flights: Sequence[Flight]) -> None:
        """Commit these too, which another process has written."""
        with self._changed:
            self._flights += flights
            if flights:
                self._tickets.append(_Ticket(written=True))

    def busy(self, ids: Iterable[str]) -> set[str]:
        """Those of `ids` that are submitted, and may not be in the ledger yet."""
        with self._changed:
            return self._busy.intersection(ids) if self._busy else set()

    def drain(self) -> None:
        """Wait until everything submitted is durable."""
        with self._changed:
            self._wait(lambda: not self._queue and not self._running)
            self._hurry = bool(self._tickets)
            self._changed.notify_all()
            self._wait(lambda: not self._tickets)

    def check(self) -> None:
        """Raise if a worker has failed, or the run should stop."""
        if self._error:
            raise self._error
        self._control.check()

    def fail(self, error: BaseException) -> None:
        """Stops the workers, and has `check` raise `error`. Any thread may call this."""
        with self._changed:
            self._error = self._error or error
            self._closed = True
            self._changed.notify_all()

    def _wait(self, ready: Callable[[], bool]) -> None:
        self.check()
        while not ready():
            self._changed.wait(0.1)
            self.check()

    def _start(self, loop: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                loop()
            except BaseException as error:
                self.fail(error)

        self._threads.append(threading.Thread(target=guarded, daemon=True, name=f"indexfeed-{self._ledger.name}"))
        self._threads[-1].start()

    def _work(self) -> None:
        while ticket := self._next():
            batches, ticket.batches = ticket.batches, ()  # they hold the rows, and the ticket outlives them
            try:
                if not self._send_all(batches, ticket.resend):
                    return
            finally:
                self._slots.release()
            del batches
            with self._changed:
                self._busy.difference_update(ticket.ids)
                ticket.ids, ticket.written = (), True
                self._running -= 1
                self._hurry = self._hurry or ticket.landed is not None
                self._changed.notify_all()

    def _send_all(self, batches: Iterable[Steps], resend: bool) -> bool:
        """Returns False if it stopped early."""
        heartbeats, whose = self._control.heartbeats, f'the source "{self._ledger.name}"'
        for batch in heartbeats.of(f"a fetch from {whose}", lambda: batches):
            sending = self._overtaking.sending(batch) if self._overtaking else nullcontext(batch)
            with heartbeats.awaiting(f"a write for {whose}"), sending as batch:
                self._send(batch, resend)
            release_freed_memory()
            if self._error or self._control.stop.is_set():  # the rest can be many documents to parse
                return False
        return True

    def _send(self, batch: Steps, resend: bool) -> None:
        with self._changed:
            self._sending += 1
        for flight in self.sender.send(batch, resend):
            with self._changed:
                self._flights.append(flight)
        with self._changed:
            self._sending -= 1
            self._changed.notify_all()

    def _next(self) -> _Ticket | None:
        """The next ticket, once a slot has been taken for it. None when the worker should end."""
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: (self._queue and self._sending <= self._target.writes_at_once) or self._closed
                )
                if self._closed or self._control.stop.is_set():
                    return None
            if self._slots.acquire(timeout=0.1):
                with self._changed:
                    if self._queue:
                        self._running += 1
                        self._changed.notify_all()
                        return self._queue.popleft()
                self._slots.release()

    def _commit_now_and_then(self) -> None:
        # Soon at first, so that a short run that is killed keeps something too.
        pause = min(_FIRST_COMMIT_SECONDS, self._interval)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._hurry or self._closed, max(pause, 0.01))
                self._hurry = False
                if self._closed:
                    return
            if self._commit():
                pause = min(pause * 4, self._interval)

    def _commit(self) -> bool:
        """Returns whether the target had anything to commit."""
        with self._changed:
            flights, self._flights = self._flights, []
            written = [ticket for ticket in self._tickets if ticket.written]
            # An action waits for every earlier ticket; a batch is done whatever came before it.
            ahead = next((at for at, ticket in enumerate(self._tickets) if not ticket.written), len(written))
        done = written[:ahead] + [ticket for ticket in written[ahead:] if not ticket.then]
        numbers = [flight.number for flight in flights if flight.number]
        actions = [action for ticket in done if (action := ticket.then or ticket.landed)]

        def record() -> None:
            self._ledger.land(numbers)
            for action in actions:
                action()

        if numbers:
            self.sender.commit(record)
        elif actions:
            with self._ledger.transaction():
                record()
        with self._changed:
            for flight in flights:
                self.counts.update(flight.counts)
                self._control.landed(self._ledger.name, flight.counts)
                self.incomplete += flight.incomplete
                self.example = self.example or flight.example
            finished = set(map(id, done))
            self._tickets = deque(ticket for ticket in self._tickets if id(ticket) not in finished)
            self._changed.notify_all()
        return bool(numbers)
