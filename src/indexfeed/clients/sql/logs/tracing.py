"""Finds the tables that a query reads, and for which of them a changed row certainly concerns only one document.

A table is traced if the query returns its column as the document's key, or requires its column to equal that key.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from indexfeed.clients.sql.tokens import tokens_of

KEY_MARK = "indexfeed_key_"
"""With a number after it, this stands in a query's text for the placeholder of that part of the key."""

_DIALECTS = {"postgresql": "postgres", "mysql": "mysql"}
_UNLOGGED = {
    "the time": re.compile(
        r" (?:(?:CURRENT|UTC)_(?:DATE|TIME|TIMESTAMP)|LOCALTIME|LOCALTIMESTAMP|'(?:NOW|TODAY|YESTERDAY|TOMORROW)'"
        r"|(?:NOW|AGE|TIMEOFDAY|CURDATE|CURTIME|SYSDATE|(?:CLOCK|STATEMENT|TRANSACTION)_TIMESTAMP) \("
        r"|UNIX_TIMESTAMP \( \)) "
    ),
    "roles and privileges": re.compile(r" (?:PG_HAS_ROLE|HAS_\w+_PRIVILEGE|CURRENT_ROLE \( \))(?: \()? "),
    "a query in a string": re.compile(r" (?:(?:QUERY|TABLE|SCHEMA)_TO_XML\w*|TS_STAT|CROSSTAB\d?|CONNECTBY) \( "),
}
"""Patterns for a query's words, in capitals and with spaces around each."""


class TableName(NamedTuple):
    """As the database would look it up."""

    schema: str
    name: str


class Trace(NamedTuple):
    """How a changed row leads to a document."""

    columns: tuple[str, ...]
    is_own_row: bool = False
    """The row is the document's own, so its delete is the document's."""
    is_compared: bool = False
    """The columns only compare equal to the id. As text they may differ from it, in case or by spaces."""
    through: str = ""
    """The setting whose query turns the columns' values into ids. Without it, they are the id."""


ColumnsOf: TypeAlias = Callable[[TableName], Collection[str]]
_Column: TypeAlias = tuple[int, str]
"""The `id` of the node that names a table, and one of its columns."""


class Query:
    """What one query reads. If it is not understood, it may read anything."""

    def __init__(self, text: str, backend: str) -> None:
        self._backend = backend
        self._tree = _parsed(text, backend)
        self.is_understood = self._tree is not None
        self._common = {self._name(one.args["alias"].this) for one in self._all(exp.CTE)}
        words = [token for token in tokens_of(text, backend, ()) if token.word]
        self.calls = {name.text.strip('"`').lower() for name, after in pairwise(words) if after.word == "("}
        """Every name before a bracket, in lower case. Some are functions."""
        spaced = f" {' '.join(token.word for token in words)} "
        self.unlogged_input = next((what for what, pattern in _UNLOGGED.items() if pattern.search(spaced)), None)
        """Something besides its tables that the result depends on."""

    def tables(self) -> dict[TableName, bool]:
        """Each with whether it has to exist. The name of a WITH query need not."""
        names = filter(None, map(self.table_name, self._all(exp.Table)))
        return {name: bool(name.schema or name.name not in self._common) for name in names}

    def traces(self, key: Sequence[str], is_own: bool, columns_of: ColumnsOf) -> list[tuple[TableName, Trace | None]]:
        """For each time that a table is named. `key` has the returned columns that make a document's id."""
        tracer = _Tracer(self, columns_of)
        if self._tree and key:
            tracer.trace_result(self._tree, [name.lower() for name in key], is_own)
        named = ((self.table_name(node), node) for node in self._all(exp.Table))
        return [(name, tracer.found.get(id(node))) for name, node in named if name]

    def table_name(self, node: exp.Expr) -> TableName | None:
        if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier):
            return None
        name = TableName(self._name(node.args.get("db")), self._name(node.this))
        return None if self._backend == "mysql" and name.name.lower() == "dual" else name

    def is_common(self, name: TableName) -> bool:
        return not name.schema and name.name in self._common

    def _name(self, identifier: exp.Expr | None) -> str:
        if identifier is None:
            return ""
        is_as_written = self._backend == "mysql" or identifier.args.get("quoted")
        return identifier.name if is_as_written else identifier.name.lower()

    def _all(self, kind: type[exp.Expr]) -> Iterator[exp.Expr]:
        return self._tree.find_all(kind) if self._tree else iter(())


query_of = lru_cache(256)(Query)
"""The schema is looked at every few seconds, and the texts seldom change."""


def table_named(text: str, backend: str) -> TableName | None:
    """For a name as it would be written in a query."""
    tables = query_of(f"SELECT 1 FROM {text}", backend).tables()
    return next(iter(tables)) if len(tables) == 1 else None


def _parsed(text: str, backend: str) -> exp.Query | None:
    if text.lstrip()[:4].upper() in ("CALL", "EXEC"):  # the parser would log a warning
        return None
    try:
        tree = sqlglot.parse_one(text, read=_DIALECTS[backend])
    except (SqlglotError, RecursionError):
        return None
    # MySQL runs what is in such a comment, and the parser takes TABLE for the name of a table.
    hides_tables = (
        "/*!" in text or "/*M!" in text or any(token.word == "TABLE" for token in tokens_of(text, backend, ()))
    )
    return tree if isinstance(tree, exp.Query) and not hides_tables else None


@dataclass
class _Source:
    """Something in a FROM clause."""

    node: exp.Expr
    alias: str
    columns: dict[str, str] | None
    """By their names in lower case. None if they are unknown, or two differ only in case."""


@dataclass
class _Tracer:
    query: Query
    columns_of: ColumnsOf
    found: dict[int, Trace] = field(default_factory=dict)
    """By the `id` of the node that names the table."""

    def trace_result(self, tree: exp.Expr, key: Sequence[str], is_own: bool) -> None:
        branches = _branches(tree)
        if not branches:
            return
        names = [one.alias_or_name.lower() for one in branches[0].expressions]
        if len(branches) > 1 and any(one.is_star for select in branches for one in select.expressions):
            return
        for select in branches:
            scopes = [self._sources(select)]
            equal: list[set[_Column]] = [{(0, f"{KEY_MARK}{part}")} for part in range(len(key))]
            for part, name in enumerate(key):
                equal[part].update(self._returned(select, names, name, scopes))
            returned = {column for one in equal for column in one}
            self._spread(select, scopes, equal)
            if _keeps_keys_apart(select) and self._is_grouped_by(select, names, scopes, equal):
                self._trace(select, scopes, equal, returned, is_own)

    def _returned(
        self, select: exp.Select, names: Sequence[str], name: str, scopes: Sequence[Sequence[_Source]]
    ) -> list[_Column]:
        """The table's column that is returned under this name, if there is one."""
        if names.count(name) == 1:
            return list(filter(None, [self._column(select.expressions[names.index(name)].unalias(), scopes)]))
        stars = (one for one in select.expressions if one.is_star and name not in names)
        candidates = (exp.column(name, table=star.args.get("table")) for star in stars)
        return [column for one in candidates if (column := self._column(one, scopes))][:1]

    def _trace(
        self,
        select: exp.Select,
        scopes: Sequence[Sequence[_Source]],
        equal: list[set[_Column]],
        returned: set[_Column],
        is_own: bool,
    ) -> None:
        for source in scopes[0]:
            parts = [{column for column in one if column[0] == id(source.node)} for one in equal]
            if all(parts):
                columns = [min(part & returned or part) for part in parts]
                is_returned = returned.issuperset(columns)
                names = tuple(name for _, name in columns)
                self.found[id(source.node)] = Trace(names, is_own and is_returned, is_compared=not is_returned)
        for inner in _subqueries(select):
            inner_scopes, inner_equal = [self._sources(inner), *scopes], [set(one) for one in equal]
            if not _has_right_join(inner):
                self._spread(inner, inner_scopes, inner_equal)
                self._trace(inner, inner_scopes, inner_equal, set(), False)

    def _spread(self, select: exp.Select, scopes: Sequence[Sequence[_Source]], equal: list[set[_Column]]) -> None:
        """Adds to each part of the key the columns of this SELECT's tables that must equal it."""
        implied = list(self._equalities(select, scopes))
        for columns in equal:
            while more := {then for given, then in implied if given in columns} - columns:
                columns |= more

    def _equalities(self, select: exp.Select, scopes: Sequence[Sequence[_Source]]) -> Iterator[tuple[_Column, _Column]]:
        """Pairs of columns. A row of the second one's table matters only if the two are equal."""
        sources, where = scopes[0], select.args.get("where")
        all_own = {id(source.node) for source in sources}
        conditions = [(self._equal_columns(where and where.this, scopes), all_own)]
        for at, join in enumerate(select.args.get("joins") or [], 1):
            pairs = self._equal_columns(join.args.get("on"), scopes)
            for name in (one.name for one in join.args.get("using") or []):
                left, right = (self._column(exp.column(name), [some]) for some in (sources[:at], sources[at : at + 1]))
                pairs += [(left, right)] if left and right else []
            # A LEFT JOIN keeps the rows on its left whatever its condition says.
            conditions.append((pairs, {id(sources[at].node)} if join.side else all_own))
        for pairs, restricted in conditions:
            for one, other in pairs:
                yield from ((given, then) for given, then in ((one, other), (other, one)) if then[0] in restricted)

    def _equal_columns(
        self, condition: exp.Expr | None, scopes: Sequence[Sequence[_Source]]
    ) -> list[tuple[_Column, _Column]]:
        pairs, waiting = [], [condition] if condition else []
        while waiting:
            node = waiting.pop().unnest()
            if isinstance(node, exp.And):
                waiting += [node.this, node.expression]
            elif isinstance(node, exp.EQ):
                left, right = self._column(node.this, scopes), self._column(node.expression, scopes)
                pairs += [(left, right)] if left and right else []
        return pairs

    def _column(self, node: exp.Expr, scopes: Sequence[Sequence[_Source]]) -> _Column | None:
        """`scopes` go from the innermost SELECT outwards."""
        if not isinstance(node, exp.Column) or node.is_star:
            return None
        name, table = node.name.lower(), node.table.lower()
        if name.startswith(KEY_MARK):
            return 0, name
        for sources in scopes:
            candidates = [source for source in sources if not table or source.alias == table]
            if table and len(candidates) > 1:
                return None
            for source in candidates:
                if source.columns and name in source.columns:
                    return id(source.node), source.columns[name]
            if (table and candidates) or any(source.columns is None for source in candidates):
                return None
        return None

    def _sources(self, select: exp.Select) -> list[_Source]:
        first = select.args.get("from_")
        nodes = [first.this, *(join.this for join in select.args.get("joins") or [])] if first else []
        return [_Source(node, node.alias_or_name.lower(), self._columns(node)) for node in nodes]

    def _columns(self, node: exp.Expr) -> dict[str, str] | None:
        name = self.query.table_name(node)
        if name is None or self.query.is_common(name) or node.alias_column_names or node.args.get("joins"):
            return None
        names = self.columns_of(name)
        columns = {one.lower(): one for one in names}
        return columns if names and len(columns) == len(names) else None

    def _is_grouped_by(
        self, select: exp.Select, names: Sequence[str], scopes: Sequence[Sequence[_Source]], equal: list[set[_Column]]
    ) -> bool:
        """Whether no group of rows can span two keys."""
        if not (group := select.args.get("group")):
            return not any(one.parent_select is select for one in select.find_all(exp.AggFunc))
        if any(value for kind, value in group.args.items() if kind != "expressions") or group.find(
            exp.Rollup, exp.Cube
        ):
            return False
        grouped = set()
        for term in group.expressions:
            if term.is_int and 0 < int(term.name) <= len(names):
                term = select.expressions[int(term.name) - 1].unalias()
            grouped.add(self._column(term, scopes))
        return all(one & grouped for one in equal)


def _branches(tree: exp.Expr) -> list[exp.Select]:
    """The SELECTs of a UNION, or the only one. Empty if some row's fate could depend on another key's rows."""
    if tree.args.get("limit") or tree.args.get("offset"):
        return []
    if isinstance(tree, exp.Subquery):
        return _branches(tree.this)
    if isinstance(tree, exp.SetOperation):
        left, right = _branches(tree.this), _branches(tree.expression)
        return left + right if left and right else []
    return [tree] if isinstance(tree, exp.Select) else []


def _keeps_keys_apart(select: exp.Select) -> bool:
    distinct = select.args.get("distinct")
    has_windows = any(one.parent_select is select for one in select.find_all(exp.Window))
    has_variables = select.find(exp.Parameter, exp.SessionParameter) is not None  # MySQL's way to number rows
    return not (has_windows or has_variables or (distinct and distinct.args.get("on")) or _has_right_join(select))


def _has_right_join(select: exp.Select) -> bool:
    return any(join.side in ("RIGHT", "FULL") for join in select.args.get("joins") or [])


def _subqueries(select: exp.Select) -> Iterator[exp.Select]:
    """Those directly inside it that can refer to its tables."""
    for inner in select.find_all(exp.Select):
        if inner is select or inner.parent_select is not select:
            continue
        holder = inner.find_ancestor(exp.Lateral, exp.From, exp.Join, exp.CTE, exp.Select)
        if holder is select or isinstance(holder, exp.Lateral):
            yield inner
