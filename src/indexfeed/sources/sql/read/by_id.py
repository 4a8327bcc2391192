"""Reads the rows of some ids. An id is text, so it is first turned back into the values of its key."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from uuid import UUID

from indexfeed.clients.sql.database import Database
from indexfeed.clients.sql.session import Row
from indexfeed.model.batches import batched
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.outcomes import Gone, Missing, ScanOutcome
from indexfeed.model.digest import digest
from indexfeed.model.errors import SourceError
from indexfeed.sources.sql.plan.queries import Queries
from indexfeed.sources.sql.plan.table import Table
from indexfeed.sources.sql.read.lister import Lister
from indexfeed.sources.sql.rows.plain import id_or_nothing

_KEYS_AT_ONCE = 200


_ODD_DATE = re.compile(r"-?infinity|\d{5,}-.*|0000-.*|\d{4}-\d\d-\d\d.* BC|\d{4}-(?:00-\d\d|\d\d-00).*")


def _moment(read: Callable[[str], date], text: str) -> date | str:
    """A date that Python cannot hold is in its id as the database writes it."""
    return text if _ODD_DATE.fullmatch(text) else read(text)


_READERS: dict[str, Callable[[str], object]] = {
    "int": int,
    "bool": {"True": True, "False": False}.__getitem__,
    "Decimal": Decimal,
    "UUID": UUID,
    "bytes": bytes.fromhex,
    "date": partial(_moment, date.fromisoformat),
    "datetime": partial(_moment, datetime.fromisoformat),
}


class ById:
    def __init__(
        self, context: Context, database: Database, queries: Queries, lister: Lister, table: Table | None = None
    ) -> None:
        """`table` takes the listing query's place in `has`."""
        self._context = context
        self._database = database
        self._table = table or queries.layout_by_wrapping().listing
        self._lister = lister
        self._types: list[str] = []
        self._columns = ", ".join(map(self._table.name, self._table.key))

    def look_up(self, ids: Sequence[str]) -> Iterator[ScanOutcome | Missing]:
        types = self._types = self._types or self._key_types()
        keys = {id: key for id in ids if (key := self._key(id, types))}
        answered: set[str] = set()
        yield from self._read(keys, answered)
        absent = [id for id in ids if id not in answered]
        yield from self._read(self._as_spelt(self._possible_keys(absent, types), answered), answered)
        yield from (Missing(id) for id in ids if id not in answered)

    def has(self, id: str) -> bool:
        """Whether any row has this id. Only its key is read."""
        return bool(self._as_spelt(self._possible_keys([id], self._key_types()), set()))

    def _possible_keys(self, ids: Sequence[str], types: Sequence[str]) -> list[Row]:
        if self._database.backend == "sqlite":  # where one column may hold values of any type
            return [key for id in ids for kind in ("int", "str") if (key := self._key(id, [kind] * len(types)))]
        return [key for id in ids if (key := self._key(id, types))]

    def _read(self, keys: Mapping[str, Row], answered: set[str]) -> Iterator[ScanOutcome]:
        for outcome in self._lister.look_up(keys, absent_is_gone=False):
            if isinstance(outcome, list):
                answered.update(entry.id for entry in outcome)
            elif isinstance(outcome, Gone):
                answered.add(outcome.id)
            yield outcome

    def _as_spelt(self, keys: Sequence[Row], answered: set[str]) -> dict[str, Row]:
        """The database may take a key for equal to one that makes another id: a child's `ABC` to its parent's `abc`."""
        found: dict[str, Row] = {}
        for some in batched(keys, _KEYS_AT_ONCE):
            _, rows = self._database.all(
                self._table.setting, self._table.select(self._columns, self._table.having_keys(some))
            )
            found |= {id_or_nothing(row): row for row in rows}
        return {id: key for id, key in found.items() if id and id not in answered}

    def _key(self, id: str, types: Sequence[str]) -> Row | None:
        """None if no row can have this id."""
        parts = [part.replace("%7C", "|").replace("%25", "%") for part in id.split("|")] if len(types) > 1 else [id]
        try:
            key = tuple(_READERS.get(kind, str)(part) for kind, part in zip(types, parts, strict=True))
        except (ValueError, KeyError, ArithmeticError):
            return None
        limit = 2**63 if self._database.backend == "sqlite" else 10**38
        return None if any(type(part) is int and not -limit <= part < limit for part in key) else key

    def _key_types(self) -> list[str]:
        """The names of the key's types in Python, which only a row shows for every driver. Empty without any row."""
        table, store = self._table, self._context.store
        stamp = digest([table.statement.text, [table.columns[at][:2] for at in table.key]])
        known, _, names = (store.get("key_types") or "").partition(" ")
        if known == stamp:
            return names.split()
        has_key = " AND ".join(f"{table.name(at)} IS NOT NULL" for at in table.key)
        rows = self._database.read(table.setting, table.select(self._columns, [has_key]), lambda rows: rows.fetch(1))
        types = [type(value).__name__ for row in rows for value in row]
        if "float" in types:
            raise SourceError("a floating-point id may not equal itself when it is bound; cast it to a decimal")
        if types and "Unreadable" not in types:
            store.put({"key_types": " ".join([stamp, *types])})
        return types
