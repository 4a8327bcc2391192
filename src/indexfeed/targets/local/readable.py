"""Tells a vector search which passages it may return."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from tantivy import DocAddress, Query

from indexfeed.targets.local.store import Snapshot


@dataclass
class ReadablePassages:
    """A `ReadableKeys`. Only `query` decides: the vectors have no copy of the permissions that could fall behind."""

    snapshot: Snapshot
    query: Query
    identity: Hashable
    estimate: int | None
    _found: dict[int, list[DocAddress]] = field(default_factory=dict)
    """Many passages can have one text, and so one key."""

    def at_most(self) -> int:
        if self.estimate is None:
            self.estimate = self.snapshot.count(self.query)
        return self.estimate

    def all(self) -> Sequence[int]:
        return self.snapshot.all_numbers("vector", self.query, self.at_most())

    def among(self, keys: Sequence[int]) -> Sequence[int]:
        if new := [key for key in keys if key not in self._found]:
            self._found |= {key: [] for key in new}
            having = self.query.and_must_match(self.snapshot.any_of("vector", new))
            for key, address in self.snapshot.with_numbers("vector", having, 2 * len(new) + 100):
                self._found[key].append(address)
        return [key for key in keys if self._found[key]]

    def addresses(self, keys: Sequence[int]) -> list[tuple[int, DocAddress]]:
        """The readable passages that have these keys, in their order."""
        return [(key, address) for key in self.among(keys) for address in self._found[key]]
