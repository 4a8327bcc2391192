"""Compares the live index with the ledger."""

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Literal

import msgspec

from indexfeed.job.components import Components
from indexfeed.ledger.items.item import UNKNOWN, Item
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.contracts.target import ALTERED, Holding, Listable
from indexfeed.model.counting import counted
from indexfeed.model.report import Report, Status
from indexfeed.sync.access.permissions import count_stale
from indexfeed.sync.access.principals import wrong_principals
from indexfeed.sync.control.locking import lock_sources, writing
from indexfeed.sync.control.options import Control
from indexfeed.sync.recover.drift import Pair, side_by_side

Finding = Literal["missing", "extra", "stale", "wrong_permissions", "unconfirmed"]
FINDINGS: tuple[Finding, ...] = ("missing", "extra", "stale", "wrong_permissions", "unconfirmed")
_EXAMPLES = 20
_LOOKED_AT_AGAIN = 5000


class Drift(msgspec.Struct):
    status: Status = "ok"
    checked: int = 0
    missing: int = 0
    extra: int = 0
    stale: int = 0
    wrong_permissions: int = 0
    unconfirmed: int = 0
    """A run did not finish with these, so the ledger cannot say what the index should hold."""


class SourceDrift(Drift):
    examples: dict[Finding, list[str]] = msgspec.field(default_factory=dict)


class Verification(Drift):
    """Totals, and the same counts for each source."""

    sources: dict[str, SourceDrift] = msgspec.field(default_factory=dict)
    notes: list[str] = msgspec.field(default_factory=list)
    without_vectors: int = 0
    repair: Report | None = None
    remaining: Drift | None = None
    """After a repair. `status` is then of this."""


def verify(components: Components, sources: Sequence[str], control: Control) -> Verification:
    """It changes nothing. It takes the sources' locks, since a running sync would look like drift."""
    target = components.target
    if not isinstance(target, Listable):
        raise components.file.error(
            "target.type", f'a "{components.file.target.type}" target cannot list what it holds'
        )
    target.check_integrity()
    known = list(
        dict.fromkeys([*components.file.sources, *components.ledger.sources(), *target.markers(), *target.sources()])
    )
    components.file.require_sources(sources, known)
    names, result = list(sources or known), Verification()
    with ExitStack() as locks:
        lock_sources(components.ledger, names, locks)
        source_ledgers = components.ledger.sources()
        for name in names:
            ledger = source_ledgers.get(name) or locks.enter_context(components.ledger.blank()).source(name)
            may_move = components.ledger.is_followed(f"sources.{name}")
            batches = _beside_a_follower(components, ledger, target, control) if may_move else None
            drift = result.sources[name] = compare(ledger, target, control, result.notes, batches)
            if (
                components.translating
                and name in components.file.sources
                and (lag := count_stale(ledger, components.resolver(name)))
            ):
                drift.status, drift.wrong_permissions = "partial", max(drift.wrong_permissions, lag)
                documents = counted(lag, "document")
                result.notes.append(f"the permissions of {documents} of {name} lag behind the memberships")
            for count in ("checked", *FINDINGS):
                setattr(result, count, getattr(result, count) + getattr(drift, count))
    if not sources and (users := wrong_principals(components)):
        result.wrong_permissions += users
        result.notes.append(f"the stored principals of {counted(users, 'user')} are wrong")
    if not target.lists_all:
        result.notes.append("extra documents cannot be found, as the index does not say which are this job's")
    result.status = _status(result)
    if components.file.embedding and not sources:
        _check_vectors(components, result)
    return result


def _check_vectors(components: Components, result: Verification) -> None:
    """The target's `holdings` cover the vectors that it stores. This counts the missing ones, and reads the cache."""
    from indexfeed.job.embedding import Embedding  # it brings NumPy

    embedding = Embedding(components)
    result.without_vectors, damaged = embedding.count_unembedded(), embedding.count_damaged()
    if result.without_vectors:
        result.notes.append(f"{counted(result.without_vectors, 'document lacks its', 'documents lack their')} vectors")
    if damaged:
        result.notes.append(f"{counted(damaged, 'vector in the cache is', 'vectors in the cache are')} damaged")
    if result.without_vectors or damaged:
        result.status = "partial"


def compare(
    ledger: SourceLedger,
    target: Listable,
    control: Control,
    notes: list[str],
    batches: Iterable[list[Pair]] | None = None,
) -> SourceDrift:
    drift = SourceDrift()
    unhashed = "stale documents cannot be found, as the index keeps no hash of them"
    for batch in batches or side_by_side(ledger, target):
        control.check()
        flights = ledger.open_flights() if batches is None else ()
        for item, holding in batch:
            drift.checked += bool(holding or (item and item.content))
            if holding and holding.content_hash is None and unhashed not in notes:
                notes.append(unhashed)
            for finding in findings(item, holding, flights):
                setattr(drift, finding, getattr(drift, finding) + 1)
                if len(examples := drift.examples.setdefault(finding, [])) < _EXAMPLES:
                    examples += [one.id for one in (item or holding,) if one]
        control.progress(ledger.name, drift.checked, ledger.census().documents)
    drift.status = _status(drift)
    return drift


def _beside_a_follower(
    components: Components, ledger: SourceLedger, target: Listable, control: Control
) -> Iterator[list[Pair]]:
    """What differs may just be changing. It is looked at again in a moment for which the follower gives way."""
    doubted: list[str] = []

    def again() -> list[Pair]:
        with writing(components.ledger, ledger.name, control):
            items = ledger.get(doubted)
            holdings = {holding.id: holding for holding in target.look_up(ledger.name, doubted)}
        return [(items.get(id), holdings.get(id)) for id in doubted]

    for batch in side_by_side(ledger, target):
        yield [(item, holding) for item, holding in batch if not findings(item, holding, ())]
        doubted += [one.id for item, holding in batch if findings(item, holding, ()) and (one := item or holding)]
        if len(doubted) >= _LOOKED_AT_AGAIN:
            yield again()
            doubted.clear()
    if doubted:
        yield again()


def findings(item: Item | None, holding: Holding | None, open_flights: Container[int | None]) -> list[Finding]:
    if item and (item.flight in open_flights or item.content == UNKNOWN):
        return ["unconfirmed"]
    if item is None or item.content is None or item.state == "deleted" or item.scope == UNKNOWN:
        return ["extra"] if holding else ["missing"] if item and item.state == "pending" else []
    if holding is None:
        return ["missing"]
    # A repair that could not finish has written into the ledger what it found.
    is_stale = holding.content_hash not in (None, item.content) or item.content == ALTERED or item.state == "pending"
    is_wrong = holding.acl_hash != item.sent_acl or item.sent_acl == ALTERED
    both: dict[Finding, bool] = {"stale": is_stale, "wrong_permissions": is_wrong}
    return [finding for finding, applies in both.items() if applies]


def _status(drift: Drift) -> Status:
    return "partial" if any(getattr(drift, finding) for finding in FINDINGS) else "ok"
