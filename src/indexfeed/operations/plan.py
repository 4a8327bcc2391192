"""What a sync would do. It is the real run, on a copy of the ledger and a target that only takes notes."""

import threading
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from indexfeed.job.components import Components
from indexfeed.job.identity.notices import unresolved_notice
from indexfeed.ledger.items.source_state import Problem
from indexfeed.ledger.items.summary import Cause
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.access.acl import NOBODY, Acl
from indexfeed.model.access.edge import Edge
from indexfeed.model.access.ids import BY_ID
from indexfeed.model.contracts.operations import Delete, Operation
from indexfeed.model.contracts.target import Fault, Holding, Listable, Target
from indexfeed.model.report import Report
from indexfeed.operations.access_diff import Move, UserChange, user_changes
from indexfeed.sync.control.options import Control, Options
from indexfeed.sync.run import run

_PRINCIPALS_LISTED = 1000
_PROBLEMS_LISTED = 20


class AccessChange(msgspec.Struct):
    """In how many documents' ACLs a principal's standing gets better, and worse."""

    principal: str
    gains: int
    loses: int


class Plan(Report):
    access: list[AccessChange] = msgspec.field(default_factory=list)
    users: list[UserChange] = msgspec.field(default_factory=list)
    more_users: bool = False
    """More users may gain or lose than could be judged."""
    failures: dict[str, list[Cause]] = msgspec.field(default_factory=dict)
    """The documents that would fail, by source and cause."""
    problems: dict[str, list[Problem]] = msgspec.field(default_factory=dict)
    """By source, the scopes that could not be listed and the items that have no id."""


def plan(components: Components, options: Options, control: Control) -> Plan:
    changed: dict[str, list[str]] = {}

    def note(edges: Sequence[Edge]) -> None:
        for edge in edges:
            changed.setdefault(edge.group, []).append(edge.member)

    control = replace(control, edges_changed=note)
    with components.ledger.copy() as copy, Components(components.file, copy) as rehearsal:
        kind = _ListableNotes if isinstance(components.target, Listable) else _Notes
        rehearsal.target = notes = kind(components.target, components.ledger, copy)
        rehearsal.translating, rehearsal.is_rehearsal = components.translating, True
        report = run(rehearsal, options, control)
        report.target.notes += [unresolved_notice(lines) for lines in [components.settings.unresolved] if lines]
        users, more = user_changes(components.ledger, copy, notes.moves, changed)
        access = _by_principal(notes.moves, [components.ledger, copy])
        states = {name: ledger.state for name, ledger in copy.sources().items() if name in report.sources}
    made = Plan(**msgspec.structs.asdict(report), access=access, users=users, more_users=more)
    for name, state in states.items():
        if state.summary.causes:
            made.failures[name] = state.summary.causes
        problems = state.feed_problems if options.changes else state.problems
        if problems and not report.sources[name].error:
            made.problems[name] = problems[:_PROBLEMS_LISTED]
        own = made.sources[name]  # the list of failures has only those of real runs
        own.notes = [note for note in own.notes if not note.startswith(f"{own.failed:,} failed;")]
    return made


def _by_principal(moves: Mapping[Move, int], ledgers: Sequence[Ledger]) -> list[AccessChange]:
    gains: Counter[str] = Counter()
    loses: Counter[str] = Counter()
    for (old, new), count in moves.items():
        gains.update(dict.fromkeys(_better_off(old, new), count))
        loses.update(dict.fromkeys(_better_off(new, old), count))
    principals = [principal for principal, _ in (gains + loses).most_common(_PRINCIPALS_LISTED)]
    ids = [principal for principal in principals if principal.startswith(BY_ID)]
    names = {id: name for ledger in ledgers for id, name in ledger.memberships.labels(ids).items()}
    return [AccessChange(names.get(one, one), gains[one], loses[one]) for one in principals]


class _Notes(Target[Any]):
    def __init__(self, real: Target[Any], before: Ledger, after: Ledger) -> None:
        super().__init__(real.settings, real.context)
        self.layout = real.layout
        self.moves: Counter[Move] = Counter()
        self._real = real
        self._before = before.sources()
        self._after = after
        self._markers: dict[str, str] | None = None
        self._mutex = threading.Lock()

    def markers(self) -> Mapping[str, str]:
        if self._markers is None:  # read once, since a real run may be going on
            self._markers = dict(self._real.markers())
        return self._markers

    def write(self, source: str, operations: Sequence[Operation]) -> Sequence[Fault | None]:
        source_ledger = self._before.get(source)
        olds = source_ledger.get([operation.id for operation in operations]) if source_ledger else {}
        acls = source_ledger.acls.get(item.sent_acl for item in olds.values()) if source_ledger else {}
        moves: Counter[Move] = Counter()
        for operation in operations:
            old = acls.get(item.sent_acl or "", NOBODY) if (item := olds.get(operation.id)) else NOBODY
            moves[old, NOBODY if isinstance(operation, Delete) else operation.acl] += 1
        with self._mutex:
            self.moves.update(moves)
        return [None] * len(operations)

    def commit(self, source: str, marker: str | None) -> None:
        others = {name: theirs for name, theirs in self.markers().items() if name != source}
        self._markers = others | ({source: marker} if marker else {})


class _ListableNotes(_Notes, Listable):
    def __init__(self, real: Target[Any], before: Ledger, after: Ledger) -> None:
        super().__init__(real, before, after)
        assert isinstance(real, Listable)
        self._listable = real
        self.lists_all, self.lists_directly = real.lists_all, real.lists_directly
        self._written: set[str] = set()

    def write(self, source: str, operations: Sequence[Operation]) -> Sequence[Fault | None]:
        self._written.add(source)
        return super().write(source, operations)

    def count(self, source: str) -> int | None:
        return self._listable.count(source)

    def holdings(self, source: str) -> Iterable[Sequence[Holding]]:
        return self._listable.holdings(source)

    def look_up(self, source: str, ids: Collection[str]) -> list[Holding]:
        """As the target would be by now."""
        if source not in self._written:
            return self._listable.look_up(source, ids)
        items = self._after.source(source).get(list(ids)).values()
        return [Holding(item.id, item.content, item.sent_acl or "") for item in items if item.content]


def _better_off(old: Acl, new: Acl) -> set[str]:
    allowed = set(new.allow).difference(old.allow, new.deny)
    return allowed | set(old.deny).difference(new.deny) if new.allow and old.allow else allowed
