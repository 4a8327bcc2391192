"""Chooses which hints in the inbox are applied next."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal, TypeAlias

from indexfeed.ledger.live.inbox import IDS_IN_A_CHUNK, SMALL, Chunk, Inbox

Queue: TypeAlias = Literal["small", "large", "small edits", "large edits"]
_HEADS = 200


def in_order(waiting: Collection[Queue], turns: Sequence[Queue]) -> list[Queue]:
    """The order in which to try the queues that are `waiting`. `turns` has those that were served, the latest last.

    Small changes get every other turn, and the other queues share the rest, so that a steady stream starves none.
    Large changes are all looked up before their edits go on, since each may hide a loss of access.
    """
    left_out = ("small", "large edits") if "large" in waiting else ("small",)
    others = [one for one in waiting if one not in left_out]
    others.sort(key=lambda one: turns.index(one) if one in turns else -1)
    if "small" not in waiting:
        return others
    return [*others, "small"] if turns[-1:] == ["small"] else ["small", *others]


class Chooser:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._turns: list[Queue] = []

    def next(
        self, taken: Collection[str], has_room: Callable[[int], bool], is_busy: Callable[[Chunk], bool]
    ) -> list[Chunk]:
        """Chunks of one stage and rank, but none whose name is `taken`. `has_room` is asked for edits, by rank."""
        queues: dict[Queue, list[Chunk]] = {}
        for head in self._inbox.heads("unread", taken, len(taken) + _HEADS):
            queues.setdefault("small" if head.rank == SMALL else "large", []).append(head)
        for head in self._inbox.heads("edits", taken, len(taken) + _HEADS):
            queues.setdefault("small edits" if head.rank == SMALL else "large edits", []).append(head)
        waiting = [name for name, heads in queues.items() if heads[0].stage == "unread" or has_room(heads[0].rank)]
        for name in in_order(waiting, self._turns):
            if batch := self._batch_of(queues[name], is_busy):
                self._turns = [*(one for one in self._turns if one != name), name]
                return batch
        return []

    def _batch_of(self, heads: Sequence[Chunk], is_busy: Callable[[Chunk], bool]) -> list[Chunk]:
        batch: list[Chunk] = []
        size = 0
        for chunk in self._inbox.filled([head for head in heads if head.rank == heads[0].rank]):
            if chunk.stage == "unread" or not is_busy(chunk):
                batch.append(chunk)
                size += len(chunk.ids)
            if size >= IDS_IN_A_CHUNK:
                break
        return batch
