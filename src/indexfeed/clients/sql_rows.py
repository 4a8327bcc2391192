"""Streams the rows of a user's query, exactly as written, over a connection that cannot write."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy.engine import URL

from indexfeed.model.errors import JobError

Row = tuple[Any, ...]


class Column(NamedTuple):
    name: str
    type: str
    """The database's name or number for the type. Empty if it has none."""


@dataclass
class Rows:
    columns: list[Column]
    fetch: Callable[[int], list[Row]]
    """Up to that many more rows. Raises SourceError if the query breaks off."""
    convert: dict[int, Callable[[Any], Any]]
    """For columns whose values arrive in a plainer type than they were declared with."""


@dataclass(frozen=True)
class Unreadable:
    """Stands for a value that Python has no form for, such as the date `infinity`."""

    text: str


class BadQuery(JobError):
    """The database refused the query itself."""


@contextmanager
def select(url: URL, query: str) -> Iterator[Rows]:
    """Run `query`. Raises BadQuery if it is wrong, and SourceError if the database cannot be read."""
    if url.get_backend_name() == "sqlite":
        from indexfeed.clients import sqlite_rows

        with closing(sqlite_rows.connect(Path(str(url.database)))) as database:
            yield sqlite_rows.run(database, query)
    else:
        from indexfeed.clients import postgres_rows

        with closing(postgres_rows.connect(url)) as connection:
            yield postgres_rows.run(connection, query)
