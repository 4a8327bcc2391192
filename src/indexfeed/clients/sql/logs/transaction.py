"""Collects the keys of the rows that one transaction has changed."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from indexfeed.clients.sql.logs.tracing import Trace
from indexfeed.clients.sql.logs.watched import WatchedTable
from indexfeed.clients.sql.session import Row
from indexfeed.model.contracts.live import Untraced

Values: TypeAlias = Mapping[str, Any]
"""Of a row. A column that the log does not give is left out."""

_MOST_KEYS = 1_000_000
_KEYS_AT_ONCE = 5000


class ChangedKeys(NamedTuple):
    trace: Trace
    keys: list[Row]
    are_deletes: bool
    among: int
    age: float


class Transaction:
    def __init__(self) -> None:
        self.token: Any = None
        """For `ChangeLog.visible`."""
        self.committed = time.monotonic()
        self.untraced: str | None = None
        self.rows = 0
        """About how many rows it has changed in watched tables."""
        self.undecoded: deque[Callable[[], None]] = deque()
        """Each calls `add` for some rows. They wait so that a large transaction does not hold up the later ones."""
        self._keys: defaultdict[tuple[str, Trace, bool], dict[Row, None]] = defaultdict(dict)

    @property
    def is_empty(self) -> bool:
        return not (self._keys or self.undecoded or self.untraced)

    def add(self, table: WatchedTable, old: Values | None, new: Values | None) -> None:
        """`old` is None for an insert, and `new` for a delete. What `new` leaves out is as in `old`."""
        if table.traces is None or table.needs_pass:
            self.untraced = f"{table.label} has changed"
        if table.traces is None:
            return
        if old and new is not None:
            new = {**old, **new}
        for trace in table.traces:
            try:
                before = old if old is None else tuple([old[name] for name in trace.columns])
                after = new if new is None else tuple([new[name] for name in trace.columns])
            except KeyError as lacking:
                self.untraced = f"the log does not give the {lacking.args[0]} of a changed row of {table.label}"
                continue
            if after is not None:
                self._note(table, trace, after, False)
            if before is not None and before != after:
                self._note(table, trace, before, True)
        if old is None:
            return
        for cascade in table.cascades:
            is_same = new is not None and all(name in old and old[name] == new[name] for name in cascade.columns)
            if cascade.on_delete if new is None else cascade.on_update and not is_same:
                self.untraced = f"a change of {table.label} has cascaded to {cascade.child}"

    def parts(self) -> Iterator[ChangedKeys | Untraced]:
        """Each is quick to make. Small groups come first: one revoked grant among many edits, say."""
        while True:
            while self.undecoded and sum(map(len, self._keys.values())) < _KEYS_AT_ONCE // 10:
                self.undecoded.popleft()()
            groups = sorted(self._keys.items(), key=lambda group: len(group[1]))
            self._keys = defaultdict(dict)
            for (_, trace, is_gone), unique in groups:
                keys = list(unique)
                among = max(len(keys), self.rows if self.rows > _KEYS_AT_ONCE and len(keys) > 100 else 0)
                for at in range(0, len(keys), _KEYS_AT_ONCE):
                    age = time.monotonic() - self.committed
                    yield ChangedKeys(trace, keys[at : at + _KEYS_AT_ONCE], is_gone and trace.is_own_row, among, age)
            if not self.undecoded:
                break
        if self.untraced:
            yield Untraced(self.untraced)

    def _note(self, table: WatchedTable, trace: Trace, key: Row, is_gone: bool) -> None:
        keys = self._keys[table.label, trace, is_gone]
        if len(keys) >= _MOST_KEYS:
            self.untraced = f"one transaction has changed more than {_MOST_KEYS:,} rows of {table.label}"
        elif None not in key:
            keys[key] = None
