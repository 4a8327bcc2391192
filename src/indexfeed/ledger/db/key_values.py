"""Small named values of one owner and one kind."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property

from sqlalchemy import ColumnElement, Executable, Select, bindparam, delete, func, select

from indexfeed.ledger.columns import if_long, short
from indexfeed.ledger.db.database import Database, chunks
from indexfeed.ledger.db.tables import marks

_PAGE = 500
# Built once, since building a statement takes longer than running it.
_OF_AN_OWNER = (marks.c.owner == bindparam("owner")) & (marks.c.kind == bindparam("kind"))
_ALL = select(marks.c.name, marks.c.long_name, marks.c.value).where(_OF_AN_OWNER)
_NAMES = select(marks.c.name).where(_OF_AN_OWNER).order_by(marks.c.name)
_FIRST = select(marks.c.name).where(_OF_AN_OWNER).limit(1)


class KeyValueStore:
    def __init__(self, database: Database, owner: str, kind: str) -> None:
        self._database = database
        self._key = {"owner": owner, "kind": kind}

    @cached_property
    def _mine(self) -> ColumnElement[bool]:
        """Slow to build, and most commands ask for few of the kinds."""
        return (marks.c.owner == self._key["owner"]) & (marks.c.kind == self._key["kind"])

    def get(self, name: str) -> str | None:
        return self.some([name]).get(name)

    def some(self, names: Sequence[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        for chunk in chunks(names):
            found |= self._read(_ALL.where(marks.c.name.in_(list(map(short, chunk)))))
        return found

    def all(self) -> dict[str, str]:
        return self._read(_ALL)

    def pages(self) -> Iterator[dict[str, str]]:
        """Everything. It may be written to between pages."""
        columns = select(marks.c.name, marks.c.long_name, marks.c.value)
        rest = query = columns.where(self._mine).order_by(marks.c.name).limit(_PAGE)
        while True:
            with self._database.read() as connection:
                rows = connection.execute(rest).all()
            if not rows:
                return
            yield {long_name or name: value for name, long_name, value in rows}
            rest = query.where(marks.c.name > rows[-1].name)

    def names(self, most: int | None) -> list[str]:
        """The first ones in order. For names that are short enough to be stored as they are."""
        with self._database.read() as connection:
            return list(connection.scalars(_first_names(most), self._key))

    def names_holding(self, text: str) -> set[str]:
        query = select(marks.c.name, marks.c.long_name).where(self._mine)
        if not self._database.is_portable:
            query = query.where(func.coalesce(marks.c.long_name, marks.c.name).contains(text, autoescape=True))
        names = (long_name or name for page in self._database.stream(query) for name, long_name in page)
        return {name for name in names if text in name}

    def any(self) -> bool:
        with self._database.read() as connection:
            return connection.scalar(_FIRST, self._key) is not None

    def put(self, values: Mapping[str, str]) -> None:
        rows = [
            {**self._key, "name": short(name), "long_name": if_long(name), "value": value}
            for name, value in values.items()
        ]
        self._database.upsert(marks, rows)

    def remove(self, names: Sequence[str]) -> None:
        with self._database.write() as connection:
            for chunk in chunks(names):
                connection.execute(delete(marks).where(self._mine, marks.c.name.in_(list(map(short, chunk)))))

    def replace(self, values: Mapping[str, str]) -> None:
        """Hold exactly these. Only the difference is written."""
        stored = self.all()
        if stored != values:
            with self._database.write():
                self.remove([name for name in stored if name not in values])
                self.put({name: value for name, value in values.items() if stored.get(name) != value})

    def clear(self) -> None:
        if self.any():
            with self._database.write() as connection:
                connection.execute(delete(marks).where(self._mine))

    def _read(self, query: Executable) -> dict[str, str]:
        with self._database.read() as connection:
            return {long_name or name: value for name, long_name, value in connection.execute(query, self._key)}


@cache
def _first_names(most: int | None) -> Select[str]:
    return _NAMES.limit(most)
