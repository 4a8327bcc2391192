"""Everything that the ledger knows about one source."""

from collections.abc import Collection, Container, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    Select,
    Text,
    case,
    cast,
    delete,
    func,
    insert,
    literal,
    null,
    select,
    true,
    update,
)

from indexfeed.ledger.cluster.sessions import SessionStore
from indexfeed.ledger.db import bulk, portable
from indexfeed.ledger.db.database import PAGE, Database, chunks
from indexfeed.ledger.db.key_values import KeyValueStore
from indexfeed.ledger.db.tables import acls, flights, items, marks, sources
from indexfeed.ledger.items import scope_index
from indexfeed.ledger.items.acl_store import AclStore
from indexfeed.ledger.items.census import CENSUS, Census, count_if, one_if
from indexfeed.ledger.items.item import UNKNOWN, Item
from indexfeed.ledger.items.selections import LIVE, SELECTIONS, WAITING, Selection
from indexfeed.ledger.items.similar_ids import SimilarIds
from indexfeed.ledger.items.source_state import SourceState
from indexfeed.ledger.items.spread import AclSpread
from indexfeed.ledger.items.stamps import Stamps
from indexfeed.model.contracts.outcomes import MEMBER_MARK, containers_of
from indexfeed.model.contracts.scope import lineage
from indexfeed.model.errors import escaped

_c = items.c
_SCOPES_SKIPPED = 50_000  # PostgreSQL must be able to hash them


class SourceLedger:
    """Writes need the source's lock."""

    def __init__(self, database: Database, number: int, name: str, state: SourceState) -> None:
        self.name = name
        self.state = state
        self._owner = f"sources.{name}"
        self.acls = AclStore(database, number, KeyValueStore(database, self._owner, "rule"))
        self.checkpoints = KeyValueStore(database, self._owner, "checkpoint")
        self.cursors = KeyValueStore(database, self._owner, "cursor")
        self.checksums = KeyValueStore(database, self._owner, "checksum")
        self.acl_errors = KeyValueStore(database, self._owner, "trouble")
        """By digest, why an ACL could not be given its final form as it stood."""
        self.aliases = KeyValueStore(database, self._owner, "alias")
        """What the aliasers made of each user in its ACLs, when those were last sent."""
        self.ocr_done = KeyValueStore(database, self._owner, "ocr_done")
        """The ids of the entries for which OCR has found texts. It is written without the source's lock."""
        self.sessions = SessionStore(database, name)
        self.similar = SimilarIds(database, number)
        self.spread = AclSpread(database, number)
        self.transaction = database.write
        self._database = database
        self._number = number
        self._mine = _c.source == number
        self._my_flights = flights.c.source == number
        self._census = state.census
        self._written = 0

    def update(self, **changes: Any) -> None:
        """Change some of `state`, durably."""
        if any(getattr(self.state, name) != value for name, value in changes.items()):
            with self._database.write() as connection:
                state = replace(self.state, **changes)
                body = msgspec.json.encode(state).decode()
                connection.execute(update(sources).where(sources.c.number == self._number).values(state=body))
                self.state = state

    def stamps(self, ids: Sequence[str], pipeline: str | None) -> Stamps:
        stamps = portable.stamps if self._database.is_portable else bulk.stamps
        with self._database.read() as connection:
            return stamps(connection, self._number, ids, pipeline)

    def get(self, ids: Sequence[str]) -> dict[str, Item]:
        if not ids:
            return {}
        get = portable.get if self._database.is_portable else bulk.get
        with self._database.read() as connection:
            return {item.id: item for item in get(connection, self._number, ids)}

    def members(self, parents: Sequence[str]) -> dict[str, list[Item]]:
        """The live members of those of `parents` that have any."""
        if not parents:
            return {}
        any_member = select(_c.parent).where(self._mine, _c.parent.is_not(None)).limit(1)
        with self._database.read() as connection:
            if connection.scalar(any_member) is None:  # as in most sources
                return {}
            ids = [id for chunk in chunks(parents) for id in connection.scalars(self._members_of(chunk, _c.id))]
        found: dict[str, list[Item]] = {}
        for item in self.get(ids).values():
            found.setdefault(item.parent or "", []).append(item)
        return found

    def count_members(self, parents: Sequence[str]) -> int:
        with self._database.read() as connection:
            return sum(connection.scalar(self._members_of(chunk, func.count())) or 0 for chunk in chunks(parents))

    def save(self, batch: Sequence[Item], flight: int | None = None, left_scopes: Iterable[str] = ()) -> None:
        """Store `batch`, and open `flight`. No checksum over these items, or over `left_scopes`, survives it."""
        members = [item for item in batch if item.parent and item.live]
        to_retry = {member.parent for member in members if member.state not in ("indexed", "skipped")}
        # An entry with an id like a member's may be taking a member's place, or giving that place back.
        lookalikes = [item.id for item in batch if MEMBER_MARK in item.id and not item.parent]
        to_retry.update(container for id in lookalikes for container in containers_of(id))
        hiding = {member.parent for member in members if member.hidden}
        with self._database.write() as connection:
            census = self._census if self._stays_countable(batch) and not to_retry else None
            self._forget_census()
            before = census and self._census_of(connection, batch)
            self._put(connection, batch)
            if census and before:
                self._census = census.moved(before, self._census_of(connection, batch))
            if flight is not None:
                connection.execute(insert(flights), {"source": self._number, "flight": flight})
            # A member is only ever looked at again through its entry, as a hidden entry is anyway.
            self._force_fetch(connection, list(to_retry))
            self._force_fetch(connection, list(hiding), _c.hidden.is_(None))
            if self.checksums.any():
                scopes = {item.scope for item in batch}.union(left_scopes)
                self.checksums.remove(list({outer for scope in scopes for outer in lineage(scope)}))

    def land(self, landed: Sequence[int]) -> None:
        """Mark done every item of these flights."""
        with self._database.write() as connection:
            for chunk in chunks(landed):
                connection.execute(delete(flights).where(self._my_flights, flights.c.flight.in_(chunk)))

    def open_flights(self) -> set[int]:
        with self._database.read() as connection:
            return set(connection.scalars(select(flights.c.flight).where(self._my_flights)))

    def any_in_flight(self, ids: Sequence[str]) -> bool:
        open_flights = self.open_flights()
        return bool(open_flights) and any(item.flight in open_flights for item in self.get(ids).values())

    def recover(self, why_hidden: str, suspect_until: int | None, only: Sequence[int] = ()) -> None:
        """Forget what the items of open flights claim: the target may hold any version of them, or none."""
        chosen = self._my_flights & flights.c.flight.in_(only) if only else self._my_flights
        in_flight = self._mine & _c.flight.in_(select(flights.c.flight).where(chosen))
        values: dict[str, Any] = {"suspect": suspect_until} if suspect_until else {}
        with self._database.write() as connection:
            self._forget_census()
            parents = select(_c.parent).where(in_flight, _c.parent.is_not(None)).distinct()
            self._force_fetch(connection, connection.scalars(parents).all())
            connection.execute(
                update(items)
                .where(in_flight)
                .values(
                    state=case((_c.state == "deleted", _c.state), else_=literal("pending", _c.state.type)),
                    version=null(),
                    content=UNKNOWN,
                    sent_acl=UNKNOWN,
                    flight=null(),
                    hidden=why_hidden,
                    **values,
                )
            )
            connection.execute(delete(flights).where(chosen))
            self.update(resolved_by=None)

    def reopen_containers(self) -> None:
        """Have the next pass fetch every entry that has members."""
        query = select(_c.parent).where(self._mine, _c.parent.is_not(None), LIVE).distinct()
        with self._database.write() as connection:
            self._forget_census()
            self._force_fetch(connection, connection.scalars(query).all())
            self.checksums.clear()
            self.checkpoints.clear()

    def fetch_again(self, ids: Sequence[str]) -> None:
        """Have the next pass fetch these entries."""
        for chunk in chunks(ids, PAGE):
            self.save([replace(item, version=None) for item in self.get(chunk).values() if item.live])
        self.checkpoints.clear()

    def read_by_others(self, parsers: Sequence[str]) -> Iterator[list[str]]:
        """The ids of the entries that have a document which none of `parsers` has read, in pages."""
        return self._entries_with(_c.parser.is_not(None) & _c.parser.not_in(parsers))

    def without_text(self, *causes: str) -> Iterator[list[str]]:
        """The same for those that have a document which lacks text for one of the `causes`."""
        return self._entries_with(_c.no_text.in_(causes))

    def count_no_text(self) -> dict[str, int]:
        """By cause."""
        if not self.census().no_text:
            return {}
        query = select(_c.no_text, func.count()).where(self._mine, SELECTIONS["no_text"]).group_by(_c.no_text)
        with self._database.read() as connection:
            return dict(sorted((cause, count) for cause, count in connection.execute(query)))

    def recount(self, known: Census | None = None) -> None:
        """Others may write to the items from now on; or with `known`, they have not."""
        self._forget_census()
        self._census = known

    def census(self) -> Census:
        """It reads every item, so it is remembered, and kept up to date through a few writes."""
        with self._database.read() as connection:
            if self._census is None:
                census = Census(*(value or 0 for value in connection.execute(CENSUS.where(self._mine)).one()))
                if census.members:  # one that has outlived its entry is something that a scan will not find
                    live = select(_c.id).where(self._mine, LIVE)
                    parents = select(_c.parent).where(self._mine, _c.parent.is_not(None), LIVE)
                    orphaned = select(func.count()).select_from(self._database.difference(parents, live).subquery())
                    census.entries += connection.scalar(orphaned) or 0
                self._census = census
            return self._census

    def lost_to_hints(self) -> int:
        """`state.unreported_deletes`, without those that have come back. Unless that is 0, it reads every item."""
        baseline, counted = self.state.baseline, self.state.unreported_deletes
        if not baseline or not counted:
            return counted
        query = select(func.count(_c.content)).where(self._mine, _c.number <= baseline.last_number)
        with self._database.read() as connection:
            return max(0, min(counted, baseline.documents - (connection.scalar(query) or 0)))

    def count_confirmed(self) -> tuple[int, int]:
        """How many documents the target is known to hold, and how many items are in flight."""
        # A join, since SQL Server and Db2 take no subquery inside an aggregate.
        joined = items.outerjoin(flights, self._my_flights & (flights.c.flight == _c.flight))
        known = flights.c.flight.is_(None) & (_c.content != UNKNOWN)
        query = select(count_if(known), func.count(flights.c.flight)).select_from(joined)
        with self._database.read() as connection:
            confirmed, flying = connection.execute(query.where(self._mine)).one()
        return confirmed, flying

    def pages(self, selection: Selection) -> Iterator[list[Item]]:
        """The selected items, in the order of their ids. They may be changed between pages."""
        for page in self._pages([_c.id], SELECTIONS[selection]):
            found = self.get([row.id for row in page])
            yield [found[row.id] for row in page if row.id in found]

    def ids_beginning(self, prefix: str) -> Iterator[list[str]]:
        """Of the live entries, in pages."""
        condition = LIVE & _c.parent.is_(None)
        if prefix:
            condition &= (_c.id >= prefix) & (_c.id < prefix[:-1] + chr(ord(prefix[-1]) + 1))
        for page in self._pages([_c.id], condition):
            yield [id for (id,) in page]

    def all_ids(self) -> Iterator[list[str]]:
        """Of every item, in any state, in pages."""
        for page in self._pages([_c.id], true()):
            yield [id for (id,) in page]

    def ids_within(self, id: str) -> list[str]:
        """The id, if there is an item of it in any state, and those of its members."""
        begins_alike = (_c.id >= id + MEMBER_MARK) & (_c.id < id + MEMBER_MARK[:-1] + chr(ord(MEMBER_MARK[-1]) + 1))
        rows = (row for page in self._pages([_c.id, _c.parent], begins_alike) for row in page)
        # An entry's own id may look like a member's, as that of a web page with `#!/` does.
        return [*self.get([id]), *(member for member, parent in rows if parent and len(parent) <= len(id))]

    def held_after(self, id: str, limit: int) -> list[Item]:
        """The next items whose deletes are held, in the order of their ids."""
        query = select(_c.id).where(self._mine, _c.held.is_not(None), *([_c.id > id] if id else []))
        with self._database.read() as connection:
            ids = list(connection.scalars(query.order_by(_c.id).limit(limit)))
        found = self.get(ids)
        return [found[id] for id in ids if id in found]

    def newest_hold(self) -> int:
        with self._database.read() as connection:
            return connection.scalar(select(func.max(_c.held)).where(self._mine, _c.held.is_not(None))) or 0

    def unseen(self, seen: Container[int], outside: Collection[str] = ()) -> Iterator[list[tuple[str, str, bool]]]:
        """For each live item whose number is not in `seen`: its id, its scope and whether it is a member. In pages.

        It leaves out those in the scopes `outside` if it `can_skip` them.
        """
        condition = LIVE & ~self._within(outside) if self.can_skip(outside) else LIVE
        if self._database.is_sqlite and self.can_skip(outside):
            with self._database.read() as connection:
                numbers = scope_index.numbers_outside(connection, self._number, outside)
            if numbers is not None:
                for chunk in chunks([id for id, number in numbers.of_scoped if number not in seen], PAGE):
                    yield [(item.id, item.scope, bool(item.parent)) for item in self.get(chunk).values() if item.live]
                if "" in outside or numbers.all_are_scoped:
                    return
                condition = LIVE & (_c.scope == "")
        for page in self._pages([_c.id, _c.number, _c.scope, _c.parent], condition):
            yield [(id, scope, bool(parent)) for id, number, scope, parent in page if number not in seen]

    def can_skip(self, scopes: Collection[str]) -> bool:
        return 0 < len(scopes) <= _SCOPES_SKIPPED and not self._database.is_portable

    def members_within(self, scopes: Collection[str]) -> int:
        query = select(func.count()).where(self._mine, LIVE, _c.parent.is_not(None), self._within(scopes))
        with self._database.read() as connection:
            return connection.scalar(query) or 0

    def acl_pairs(self) -> Generator[Sequence[tuple[str | None, str | None, bool]], None, None]:
        """Each distinct (acl, sent_acl, hidden) among the documents in the target. Write nothing until it is closed."""
        query = select(_c.acl, _c.sent_acl, one_if(_c.hidden.is_not(None))).where(self._mine, SELECTIONS["in_target"])
        with closing(self._database.stream(query.distinct())) as pages:
            for page in pages:
                yield [(acl, sent, bool(hidden)) for acl, sent, hidden in page]

    def count_by_acl(self, sent: bool) -> dict[str, int]:
        """How many documents in the target have each ACL: as it was `sent`, or as it was before the aliasers."""
        column = _c.sent_acl if sent else _c.acl
        query = select(column, func.count()).where(self._mine, SELECTIONS["in_target"], column.is_not(None))
        return {digest: count for page in self._database.stream(query.group_by(column)) for digest, count in page}

    def count_acl_errors(self) -> dict[str, int]:
        """How many documents in the target have each of the ACLs in `acl_errors`."""
        acl_errors = self.acl_errors.all()
        if not acl_errors:
            return {}
        return {acl: count for acl, count in self.count_by_acl(sent=False).items() if acl in acl_errors}

    def with_acls(self, digests: Sequence[str], sent: bool) -> Iterator[tuple[str, str]]:
        """The id and the digest of each document in the target that has one of these."""
        column = _c.sent_acl if sent else _c.acl
        for chunk in chunks(digests):
            for page in self._pages([_c.id, column], SELECTIONS["in_target"] & column.in_(chunk)):
                yield from ((id, digest) for id, digest in page)

    def unsettled_scopes(self) -> Collection[str]:
        if not self.census().waiting:
            return set()
        is_portable = self._database.is_portable  # where a scope's name must come from one of its items
        name, key = (func.min(_c.id), _c.short_scope) if is_portable else (_c.scope, _c.scope)
        with self._database.read() as connection:
            names = list(connection.scalars(select(name).where(self._mine, WAITING).group_by(key)))
        return {item.scope for item in self.get(names).values()} if is_portable else set(names)

    def prune_deleted(self, before: int) -> None:
        with self._database.write() as connection:
            self._forget_census()
            connection.execute(delete(items).where(self._mine, ~LIVE, _c.changed < before, _c.suspect.is_(None)))

    def erase(self, ids: Sequence[str]) -> None:
        """Remove these items, without a record of their delete."""
        with self._database.write() as connection:
            self._forget_census()
            for chunk in chunks(ids):
                connection.execute(delete(items).where(self._mine, _c.id.in_(chunk)))

    def drop(self) -> None:
        """Forget the source altogether."""
        with self._database.write() as connection:
            for table in (items, flights, acls):
                connection.execute(delete(table).where(table.c.source == self._number))
            connection.execute(delete(marks).where(marks.c.owner == self._owner))
            connection.execute(delete(sources).where(sources.c.number == self._number))

    def _entries_with(self, condition: ColumnElement[bool]) -> Iterator[list[str]]:
        for page in self._pages([_c.id, _c.parent], condition):
            yield list({parent or id for id, parent in page})

    def _put(self, connection: Connection, batch: Sequence[Item]) -> None:
        (portable.put if self._database.is_portable else bulk.put)(connection, self._number, batch)

    def _stays_countable(self, batch: Sequence[Item]) -> bool:
        """Whether to count these items before and after, and not all of them later. Members affect other items."""
        self._written += len(batch)
        census = self._census
        few = census is not None and self._written <= max(PAGE, census.documents // 20) and not census.members
        return few and not any(item.parent for item in batch)

    def _census_of(self, connection: Connection, batch: Sequence[Item]) -> Census:
        total = nothing = Census(*[0] * len(Census.__struct_fields__))
        for chunk in chunks(list({item.id for item in batch})):
            counts = connection.execute(CENSUS.where(self._mine, _c.id.in_(chunk))).one()
            total = total.moved(nothing, Census(*(value or 0 for value in counts)))
        return total

    def _forget_census(self) -> None:
        self._census = None
        self.update(census=None)

    def _members_of(self, parents: Sequence[str], column: ColumnElement[Any]) -> Select[Any]:
        # SQLite uses the index of members only for a query that the index answers alone.
        # Given "IS NOT NULL" as well, it may walk that whole index.
        ids = select(_c.id).where(self._mine, _c.parent.in_(parents)).correlate(None)
        return select(column).where(self._mine, _c.id.in_(ids), LIVE)

    def _force_fetch(self, connection: Connection, ids: Sequence[str | None], *only: ColumnElement[bool]) -> None:
        for chunk in chunks(ids):
            connection.execute(update(items).where(self._mine, _c.id.in_(chunk), *only).values(version=null()))

    def _within(self, scopes: Collection[str]) -> ColumnElement[bool]:
        """One parameter for any number of them."""
        names = msgspec.json.encode([escaped(scope) for scope in scopes]).decode()
        if self._database.is_sqlite:
            return _c.scope.in_(select(func.json_each(names).table_valued("value").c.value))
        return _c.scope.in_(select(func.json_array_elements_text(cast(literal(names, Text), JSON))))

    def _pages(self, columns: list[Any], condition: ColumnElement[bool]) -> Iterator[Sequence[Any]]:
        rest = query = select(*columns).where(self._mine, condition).order_by(_c.id).limit(PAGE)
        while True:
            with self._database.read() as connection:
                page = connection.execute(rest).all()
            if not page:
                return
            yield page
            rest = query.where(_c.id > page[-1].id)
