"""Small named values of one owner and one kind."""

from collections.abc import Mapping, Sequence

from sqlalchemy import delete, select

from indexfeed.ledger.database import Database, chunks
from indexfeed.ledger.tables import marks


class Marks:
    def __init__(self, database: Database, owner: str, kind: str) -> None:
        self._database = database
        self._key = {"owner": owner, "kind": kind}
        self._mine = (marks.c.owner == owner) & (marks.c.kind == kind)

    def get(self, name: str) -> str | None:
        return self.some([name]).get(name)

    def some(self, names: Sequence[str]) -> dict[str, str]:
        query = select(marks.c.name, marks.c.value).where(self._mine)
        with self._database.read() as connection:
            found = (connection.execute(query.where(marks.c.name.in_(chunk))) for chunk in chunks(names))
            return {row.name: row.value for rows in found for row in rows}

    def all(self) -> dict[str, str]:
        with self._database.read() as connection:
            return {row.name: row.value for row in connection.execute(select(marks).where(self._mine))}

    def any(self) -> bool:
        with self._database.read() as connection:
            return connection.scalar(select(marks.c.name).where(self._mine).limit(1)) is not None

    def put(self, values: Mapping[str, str]) -> None:
        self._database.upsert(marks, [{**self._key, "name": name, "value": value} for name, value in values.items()])

    def remove(self, names: Sequence[str]) -> None:
        with self._database.write() as connection:
            for chunk in chunks(names):
                connection.execute(delete(marks).where(self._mine, marks.c.name.in_(chunk)))

    def clear(self) -> None:
        if self.any():
            with self._database.write() as connection:
                connection.execute(delete(marks).where(self._mine))
