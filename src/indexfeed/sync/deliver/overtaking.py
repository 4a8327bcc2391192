"""Lets hints overtake slower work on the same source, and keeps that work from undoing them.

A pass may have read a row an hour ago. Once a hint has claimed its id, the pass's step for it is dropped, and the id
is read again instead.
"""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager

from indexfeed.sync.deliver.steps import Steps


class Overtaking:
    """For the steps of one delivery. Thread-safe."""

    def __init__(self, read_again: Callable[[list[str]], None]) -> None:
        """`read_again` is given the ids of the entries whose steps are dropped, and must store them durably."""
        self.scopes: set[str] = set()
        """Those in which the target may differ from what a pass has listed."""
        self.has_dropped = False
        self._read_again = read_again
        self._changed = threading.Condition()
        self._ids: set[str] = set()
        self._prefixes: tuple[str, ...] = ()
        self._sending: dict[int, Steps] = {}

    @property
    def has_claims(self) -> bool:
        return bool(self._ids or self._prefixes)

    def claim(self, ids: Collection[str] = (), prefixes: Collection[str] = ()) -> bool:
        """From now on these entries' items are the caller's to change. Returns whether any id is newly claimed."""
        if not ids and not prefixes:
            return False
        own_ids, own_prefixes = set(ids), tuple(prefixes)
        with self._changed:
            is_new = not self._ids.issuperset(ids)
            self._ids.update(ids)
            self._prefixes = tuple({*self._prefixes, *prefixes})
            in_the_way = {
                key
                for key, batch in self._sending.items()
                if any(id in own_ids or id.startswith(own_prefixes) for id in _entry_ids(batch))
            }
            self._changed.wait_for(lambda: in_the_way.isdisjoint(self._sending))
        return is_new

    def release(self, ids: Iterable[str]) -> None:
        """For entries that have no work under way which was read before their claim."""
        with self._changed:
            self._ids.difference_update(ids)

    @contextmanager
    def sending(self, batch: Steps) -> Iterator[Steps]:
        """Gives the steps that may be sent. A claim on one of them waits for the end of the block."""
        with self._changed:
            dropped = self._claimed_rows(batch)
            kept = batch.without(dropped) if dropped else batch
            self._sending[id(kept)] = kept
        try:
            if dropped:
                self.has_dropped = True
                items = [batch.new_items[row] for row in dropped]
                self.scopes.update([item.scope for item in items])
                self._read_again(list({item.parent or item.id for item in items}))
            yield kept
        finally:
            with self._changed:
                del self._sending[id(kept)]
                self._changed.notify_all()

    def _claimed_rows(self, batch: Steps) -> set[int]:
        if not self.has_claims:
            return set()
        return {row for row, id in enumerate(_entry_ids(batch)) if id in self._ids or id.startswith(self._prefixes)}


def _entry_ids(batch: Steps) -> list[str]:
    return [item.parent or item.id for item in batch.new_items]
