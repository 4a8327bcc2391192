"""The hints that wait for one source. Any process may add to them, and whoever writes the source applies them."""

import json
import secrets
import threading
import time
from collections.abc import Container, Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from indexfeed.ledger.db.database import Database, chunks
from indexfeed.ledger.db.key_values import KeyValueStore
from indexfeed.model.contracts.live import SMALL_CHANGE, Changed

Stage: TypeAlias = Literal["unread", "edits"]
"""Hints that nobody has looked at, which may narrow access; and those that were found to need a fetch."""

SMALL = len(str(SMALL_CHANGE - 1))
"""The rank of a small change."""
IDS_IN_A_CHUNK = 1000
_CHUNKS_AT_ONCE = 200


class Chunk(NamedTuple):
    """Some ids that were hinted at together. Chunks are applied by rank, and then by age."""

    rank: int
    """How many digits the size of the whole change has."""
    since_ns: int
    request: str
    """Set if somebody waits for it."""
    ids: Sequence[str] = ()
    prefixes: Sequence[str] = ()
    are_deletes: bool = False
    may_be_misspelt: bool = False
    stage: Stage = "unread"
    name: str = ""
    """Under which it is stored."""


def chunks_of(changed: Changed, request: str = "") -> list[Chunk]:
    rank = min(9, max(SMALL, len(str(changed.among or len(changed.ids)))))
    empty = Chunk(
        rank, time.time_ns() - int(changed.age * 1e9), request, (), (), changed.are_deletes, changed.may_be_misspelt
    )
    found = [empty._replace(ids=ids) for ids in chunks(changed.ids, IDS_IN_A_CHUNK)]
    if changed.prefixes:
        found.append(empty._replace(prefixes=changed.prefixes))
    return found


class Inbox:
    """Thread-safe. A chunk stays until what came of it is durable, so it outlasts a crash."""

    def __init__(self, database: Database, owner: str) -> None:
        self.arrived = threading.Event()
        """Set by `put`. What other processes put is found by looking."""
        self._database = database
        self._stages: dict[Stage, KeyValueStore] = {
            "unread": KeyValueStore(database, owner, "unread"),
            "edits": KeyValueStore(database, owner, "edits"),
        }
        self._facts = KeyValueStore(database, owner, "fact")

    def put(self, new: Sequence[Chunk], instead_of: Sequence[Chunk] = ()) -> None:
        if not new and not instead_of:
            return
        with self._database.write():
            for stage, store in self._stages.items():
                if old := [chunk.name for chunk in instead_of if chunk.stage == stage]:
                    store.remove(old)
                store.put({_new_name(chunk): _body(chunk) for chunk in new if chunk.stage == stage})
        if new:
            self.arrived.set()

    def read_again(self, ids: Sequence[str]) -> None:
        self.put(chunks_of(Changed(ids)))

    def remove(self, done: Sequence[Chunk]) -> None:
        self.put((), done)

    def remove_ids(self, ids: Container[str]) -> None:
        for stage in self._stages:
            for chunk in self.filled(self.heads(stage, most=None)):
                rest = [id for id in chunk.ids if id not in ids]
                if len(rest) < len(chunk.ids):
                    self.put([chunk._replace(ids=rest)] if rest else [], instead_of=[chunk])

    def heads(self, stage: Stage, besides: Container[str] = (), most: int | None = _CHUNKS_AT_ONCE) -> list[Chunk]:
        """The first chunks in order, without their ids."""
        return [_head(name, stage) for name in self._stages[stage].names(most) if name not in besides]

    def all_heads(self) -> list[Chunk]:
        with self._database.read():
            # In this order, since a chunk that moves between the two reads must be seen in one.
            return [*self.heads("unread", most=None), *self.heads("edits", most=None)]

    def filled(self, heads: Sequence[Chunk]) -> Iterable[Chunk]:
        """With their ids, which are read as they are needed. The heads are of one stage."""
        for some in chunks(heads, 50 if heads and heads[0].rank == SMALL else 1):
            bodies = self._stages[some[0].stage].some([head.name for head in some])
            for head in some:
                if head.name in bodies:
                    yield head._replace(**json.loads(bodies[head.name]))

    def lag(self) -> float:
        """For how many seconds the oldest hint has waited."""
        now = time.time_ns()
        return max(0, now - min((head.since_ns for head in self.all_heads()), default=now)) / 1e9

    def has(self, request: str) -> bool:
        return any(head.request == request for head in self.all_heads())

    @property
    def error(self) -> str | None:
        """Why the last attempt to apply hints failed."""
        return self._facts.get("error") or None

    @error.setter
    def error(self, text: str | None) -> None:
        if text != self.error:
            self._facts.put({"error": text or ""})

    def clear(self) -> None:
        for store in self._stages.values():
            store.clear()


def _new_name(chunk: Chunk) -> str:
    return f"{chunk.rank}-{chunk.since_ns:020}-{chunk.request}-{secrets.token_hex(6)}"


def _head(name: str, stage: Stage) -> Chunk:
    rank, since_ns, request, _ = name.split("-")
    return Chunk(int(rank), int(since_ns), request, stage=stage, name=name)


def _body(chunk: Chunk) -> str:
    values = {name: getattr(chunk, name) for name in ("ids", "prefixes", "are_deletes", "may_be_misspelt")}
    return json.dumps(values)  # the json module, which keeps broken Unicode
