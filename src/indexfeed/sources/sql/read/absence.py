"""For `explain`: whether the table has a row that the source's query does not return."""

from dataclasses import replace
from typing import NamedTuple

from indexfeed.clients.sql.database import Database
from indexfeed.clients.sql.statement import Statement
from indexfeed.clients.sql.tokens import tokens_of
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.source import Absence
from indexfeed.model.errors import IndexfeedError
from indexfeed.sources.sql.plan.queries import Queries
from indexfeed.sources.sql.read.by_id import ById
from indexfeed.sources.sql.read.lister import Lister

_CHOOSING_ROWS = {"GROUP", "HAVING", "QUALIFY", "UNION", "EXCEPT", "MINUS", "INTERSECT", "CONNECT"}
_CHOOSING_ROWS |= {"TOP", "LIMIT", "OFFSET", "FETCH", "DISTINCT", "TABLESAMPLE", "SAMPLE"}


class _Unfiltered(NamedTuple):
    statement: Statement
    table: str | None
    """Its name, if the query reads just one table or view."""


def why_no_row(id: str, context: Context, database: Database, queries: Queries, lister: Lister) -> Absence:
    """Asks the same query without its WHERE for this one key. It reads no other column."""
    no_row = "the source's query returns no row with this id"
    unfiltered = _without_where(queries.listing, database.backend)
    if unfiltered is None:
        return Absence(no_row)
    try:
        table = replace(queries.layout_by_wrapping().listing, statement=unfiltered.statement)
        exists = ById(context, database, queries, lister, table).has(id)
    except IndexfeedError:  # the WHERE may be what keeps a cast or a division from failing
        return Absence(no_row)
    if exists:
        holder = f"the table {unfiltered.table}" if unfiltered.table else "the database"
        return Absence(f"{holder} has a row with this id, which the WHERE of the query leaves out", exists=True)
    if unfiltered.table:
        return Absence(f"{no_row}, and the table {unfiltered.table} has none")
    return Absence(f"{no_row}, even without its WHERE; there is none, or a join or a subquery leaves it out")


def _without_where(statement: Statement, backend: str) -> _Unfiltered | None:
    """None unless it is one plain SELECT, in which the WHERE only drops rows."""
    tokens = list(tokens_of(statement.text, backend, ()))
    top = [at for at, token in enumerate(tokens) if token.word and not token.depth]
    words = [tokens[at].word for at in top]
    if words[0] != "SELECT" or words.count("FROM") != 1 or _CHOOSING_ROWS.intersection(words):
        return None
    start = top[words.index("FROM")] + 1
    end = next((at for at in top if at > start and tokens[at].word in ("WHERE", "ORDER", ";")), len(tokens))
    tables = [token for token in tokens[start:end] if token.word and not token.depth]
    if any(token.word == "," for token in tables):  # the WHERE is what joins them
        return None
    name = None
    if not any(token.word in ("JOIN", "STRAIGHT_JOIN", "APPLY", "(") for token in tables):
        length = 1
        while length < len(tables) and tables[length].word == ".":
            length += 2
        name = "".join(token.text for token in tables[:length])
    return _Unfiltered(Statement("".join(token.text for token in tokens[:end]), backend), name)
