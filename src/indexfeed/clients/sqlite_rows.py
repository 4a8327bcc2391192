"""Reading rows from SQLite."""

import re
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from indexfeed.clients.sql_rows import BadQuery, Column, Row, Rows
from indexfeed.model.errors import SourceError
from indexfeed.model.standard_fields import as_moment

_QUOTED = re.compile(r"""--[^\n]*|/\*.*?(?:\*/|\Z)|'[^']*'?|`[^`]*`?|\[[^\]]*\]?|"((?:[^"]|"")*+)\"""", re.DOTALL)


def connect(path: Path) -> sqlite3.Connection:
    if not path.is_file():
        raise SourceError(f"there is no SQLite database at {path}")
    try:
        database = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=30, isolation_level=None)
    except sqlite3.Error as error:
        raise SourceError(f"cannot open {path}: {error}") from None
    try:
        database.execute("SELECT 1 FROM sqlite_master").fetchone()
    except sqlite3.Error as error:
        database.close()
        raise SourceError(f"cannot read {path}: {error}") from None
    # SQLite keeps whatever bytes it was given, and the default decoder would end the scan at the first bad one.
    database.text_factory = lambda data: data.decode(errors="surrogateescape")
    return database


def run(database: sqlite3.Connection, query: str) -> Rows:
    # Only a SELECT can define a view, which keeps out ATTACH and VACUUM INTO: both write despite mode=ro.
    # A view also tells each column's declared type, which the driver does not.
    try:
        database.execute(f"CREATE TEMP VIEW indexfeed_query AS {_strictly_quoted(query)}")
        types = [row[2].upper() for row in database.execute("PRAGMA temp.table_info(indexfeed_query)")]
    except sqlite3.Error as error:
        quoted = f'"{str(error).removeprefix("no such column: ")}"' in query
        hint = " (if text was meant, write it in 'single quotes')" if quoted else ""
        raise BadQuery(f"the database refuses it as a SELECT: {error}{hint}") from None
    try:
        cursor = database.execute(query)
    except sqlite3.Error as error:
        raise SourceError(f"the query failed: {error}") from None

    def fetch(count: int) -> list[Row]:
        try:
            return cursor.fetchmany(count)
        except sqlite3.Error as error:
            raise SourceError(f"the query broke off: {error}") from None

    columns = [Column(column[0], type) for column, type in zip(cursor.description, types, strict=True)]
    return Rows(columns, fetch, {at: convert for at, type in enumerate(types) if (convert := _converter(type))})


def _strictly_quoted(query: str) -> str:
    """SQLite takes a misspelt "name" for text, which as a deny would match nobody. It never does so with `name`."""
    return _QUOTED.sub(
        lambda m: m[0] if m[1] is None else "`" + m[1].replace('""', '"').replace("`", "``") + "`", query
    )


def _converter(declared: str) -> Callable[[Any], Any] | None:
    if declared.startswith(("DATE", "TIMESTAMP")):
        return _moment
    if declared.startswith("BOOL"):
        return lambda value: bool(value) if value in (0, 1) else value
    return None


def _moment(value: object) -> object:
    with suppress(ValueError):
        return as_moment(value)
    return value
