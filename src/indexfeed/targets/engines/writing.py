"""Sends actions in requests of bounded size, and gets a result for each."""

import threading
from collections.abc import Iterator, Sequence

from indexfeed.clients.http.retry import Backoff
from indexfeed.model.contracts.target import Fault, Rejected, Repeated, Unconfirmed
from indexfeed.model.counting import counted
from indexfeed.model.errors import TargetError
from indexfeed.targets.engines.server import Action, Busy, Server, TooLarge
from indexfeed.targets.engines.settings import EngineSettings

_MOST_ACTIONS = 10_000


class Writing:
    """Thread-safe."""

    def __init__(self, server: Server, settings: EngineSettings) -> None:
        self._server = server
        self._limit = settings.batch_bytes
        self._retry_for = settings.retry_for
        self._in_flight = threading.Semaphore(settings.in_flight)

    def send(self, actions: Sequence[Action]) -> list[Fault | None]:
        """An id is in one request at a time, and goes into the next only when that is settled."""
        return [result for batch, encoded in self._batches(actions) for result in self._settle(batch, encoded)]

    def _batches(self, actions: Sequence[Action]) -> Iterator[tuple[list[Action], list[bytes]]]:
        batch: dict[str, Action] = {}
        encoded: list[bytes] = []
        size = 0
        for action in actions:
            data = self._server.encode(action)
            if batch and (size + len(data) > self._limit or action.id in batch or len(batch) >= _MOST_ACTIONS):
                yield list(batch.values()), encoded
                batch, encoded, size = {}, [], 0
            batch[action.id] = action
            encoded.append(data)
            size += len(data)
        if batch:
            yield list(batch.values()), encoded

    def _settle(self, actions: list[Action], encoded: list[bytes]) -> list[Fault | None]:
        results: list[Fault | None] = [None] * len(actions)
        waiting, backoff, repeated = list(range(len(actions))), Backoff(self._retry_for), set[int]()
        while waiting:
            answers, was_repeated = self._request([actions[at] for at in waiting], [encoded[at] for at in waiting])
            if not was_repeated and answers.count(None) == len(waiting):
                break
            repeated.update(waiting if was_repeated else ())
            busy = {at: answer for at, answer in zip(waiting, answers, strict=True) if isinstance(answer, Busy)}
            for at, answer in zip(waiting, answers, strict=True):
                results[at] = None if isinstance(answer, Busy) else answer
            if (waiting := list(busy)) and not backoff.wait():
                documents = counted(len(busy), "document")
                raise TargetError(f"the engine keeps refusing {documents}: {busy[waiting[0]].reason}")
        for at in repeated:
            refusal = results[at]
            results[at] = Unconfirmed(refusal.reason) if isinstance(refusal, Rejected) else refusal or Repeated()
        return results

    def _request(self, actions: list[Action], encoded: list[bytes]) -> tuple[Sequence[Fault | Busy | None], bool]:
        try:
            with self._in_flight:
                return self._server.send(actions, encoded)
        except TooLarge as refusal:
            size, repeated = sum(map(len, encoded)), refusal.repeated
            if len(actions) == 1:
                return [Rejected(f"the engine takes no request of its {size:,} bytes {refusal}")], repeated
        half = len(actions) // 2
        first, second = (self._request(actions[part], encoded[part]) for part in (slice(half), slice(half, None)))
        if not any(isinstance(result, Rejected) for result in (*first[0], *second[0])):
            self._limit = min(self._limit, size // 2)  # it was their number, and not one document's size
        return [*first[0], *second[0]], repeated or first[1] or second[1]
