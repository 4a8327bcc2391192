"""Asks PostgreSQL's catalog which tables are behind some queries, and whether its log will show their changes."""

from collections.abc import Sequence
from typing import NamedTuple

import psycopg

from indexfeed.clients.sql.logs.tracing import Query, TableName, Trace, query_of, table_named
from indexfeed.clients.sql.logs.watched import Wanted, Watched, as_spelt, parse_all, traces_of
from indexfeed.clients.sql.session import Row, quote
from indexfeed.model.contracts.context import Secrets

_FIRST_USER_OID = 16384
_ALL_TABLES = "*"
_NOT_LOGGED = {"m": "a materialized view", "f": "a foreign table", "S": "a sequence"}
_SERVER = """
    SELECT current_setting('wal_level'), quote_ident(rolname), quote_ident($1),
        rolsuper OR rolreplication OR EXISTS (
            SELECT FROM pg_roles other WHERE other.rolname = 'rds_replication' AND pg_has_role(other.oid, 'member'))
    FROM pg_roles WHERE rolname = session_user
"""
_PUBLICATION = """
    SELECT puballtables, pubinsert AND pubupdate AND pubdelete AND pubtruncate, xmin::text
    FROM pg_publication WHERE pubname = $1
"""
_PUBLISHED = """
    SELECT schemaname, tablename, to_jsonb(t) ->> 'rowfilter' IS NOT NULL
    FROM pg_publication_tables t WHERE pubname = $1 AND tablename = ANY($2)
"""
# What a view or a policy refers to. A policy applies only if the account is subject to it.
_USES = """
    SELECT d.refclassid, d.refobjid FROM pg_rewrite w JOIN pg_class v ON v.oid = w.ev_class AND v.relkind = 'v'
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid WHERE w.ev_class = {0}
    UNION
    SELECT d.refclassid, d.refobjid FROM pg_policy p
    JOIN pg_depend d ON d.classid = 'pg_policy'::regclass AND d.objid = p.oid
    WHERE p.polrelid = {0} AND row_security_active({0})
"""
_RELATIONS = f"""
    WITH RECURSIVE reached(oid) AS (
        SELECT unnest($1::oid[])
        UNION
        SELECT next.oid FROM reached, LATERAL (
            SELECT inhrelid FROM pg_inherits WHERE inhparent = reached.oid
            UNION
            SELECT refobjid FROM ({_USES.format("reached.oid")}) uses WHERE refclassid = 'pg_class'::regclass
        ) next(oid)
    )
    SELECT c.oid, n.nspname, c.relname, c.oid::regclass::text, c.relkind, c.relpersistence, c.relreplident,
        ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid ORDER BY 1),
        ARRAY(SELECT refobjid FROM ({_USES.format("c.oid")}) uses
            WHERE refclassid = 'pg_class'::regclass AND refobjid <> c.oid ORDER BY 1),
        ARRAY(SELECT refobjid FROM ({_USES.format("c.oid")}) uses WHERE refclassid = 'pg_proc'::regclass ORDER BY 1),
        (SELECT json_object_agg(attname, COALESCE(NULLIF(t.typbasetype, 0), t.oid)::int8 ORDER BY attnum)
            FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid AND attnum > 0),
        ARRAY(SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey)
            WHERE indrelid = c.oid AND indimmediate
            AND (indisprimary AND c.relreplident = 'd' OR indisreplident AND c.relreplident = 'i') ORDER BY 1),
        CASE WHEN c.relkind = 'v' THEN pg_get_viewdef(c.oid) ELSE (
            SELECT 'SELECT ' || string_agg(pg_get_expr(polqual, polrelid), ', ' ORDER BY oid) FROM pg_policy
            WHERE polrelid = c.oid AND row_security_active(c.oid)) END,
        concat_ws(' ', c.relfilenode, c.relrowsecurity,
            (SELECT string_agg(xmin::text, ' ' ORDER BY oid) FROM pg_policy WHERE polrelid = c.oid))
    FROM reached JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace ORDER BY c.oid
"""
# A function that is immutable reads no table, and those in C hardly ever do.
_FUNCTIONS = f"""
    SELECT proname, p.xmin::text, provolatile <> 'i' AND lanname NOT IN ('c', 'internal') OR proname LIKE 'dblink%'
    FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE p.oid >= {_FIRST_USER_OID} AND (lower(proname) = ANY($1) OR p.oid = ANY($2::oid[])) ORDER BY p.oid
"""


class _Relation(NamedTuple):
    oid: int
    schema: str
    name: str
    label: str
    kind: str
    persistence: str
    replica_identity: str
    children: list[int]
    uses: list[int]
    functions: list[int]
    columns: dict[str, int] | None
    """With the oid of each one's type."""
    identity: list[str]
    definition: str | None
    """Of a view, or of the policies that apply."""
    stamp: str

    @property
    def key(self) -> TableName:
        return TableName(self.schema, self.name)


class PostgresCatalog:
    """Use it for one call of `resolve`."""

    def __init__(
        self, connection: psycopg.Connection[Row], wanted: Wanted, context: Secrets, planned: set[str] | None
    ) -> None:
        """`planned` is as for `ChangeLog`."""
        self._planned = set() if planned is None else planned
        self._connection = connection
        self._wanted = wanted
        self._context = context
        self._watched = Watched()
        self._relations: dict[int, _Relation] = {}
        self._stated: dict[int, Trace] = {}

    def resolve(self) -> Watched:
        wanted, watched = self._wanted, self._watched
        queries = parse_all(wanted, "postgresql", watched)
        required = {name: must_exist for query in queries for name, must_exist in query.tables().items()}
        stated = {text: table_named(text, "postgresql") for text in wanted.traces}
        oids = self._oids([*required, *filter(None, stated.values())])
        if unknown := [name.name for name, must_exist in required.items() if must_exist and name not in oids]:
            watched.everything = f"there is no table {unknown[0]}"
        self._relations = {row[0]: _Relation(*row) for row in self._all(_RELATIONS, list(oids.values()))}
        watched.definitions += self._relations.values()
        for text, name in stated.items():
            self._take_stated_trace(text, oids.get(name) if name else None)

        def columns_of(name: TableName) -> list[str]:
            return list(self._relations[oids[name]].columns or ()) if name in oids else []

        reached: set[tuple[int, tuple[Trace, ...] | None]] = set()
        for name, traces in traces_of(wanted, queries, columns_of):
            if name in oids:
                self._reach(oids[name], traces, False, reached)
        for oid in self._stated:
            self._reach(oid, None, False, reached)
        self._check_functions(queries)
        self._check_publication(self._check_server())
        return watched

    def _oids(self, names: Sequence[TableName]) -> dict[TableName, int]:
        written = [".".join(quote(part) for part in name if part) for name in names]
        rows = self._all("SELECT name, to_regclass(name)::oid FROM unnest($1::text[]) name", written)
        found: dict[str, int] = dict(rows)
        return {name: found[text] for name, text in zip(names, written, strict=True) if found[text]}

    def _take_stated_trace(self, text: str, oid: int | None) -> None:
        """Takes the job's own trace for this table."""
        key = f"trace.{text}"
        if oid is None or self._relations[oid].kind not in "rp":
            raise self._context.error(key, "the database has no such table; for a view, name the tables behind it")
        columns = list(self._relations[oid].columns or ())
        self._stated[oid] = as_spelt(self._wanted.traces[text], columns, lambda why: self._context.error(key, why))

    def _reach(
        self, oid: int, traces: list[Trace] | None, is_stated: bool, reached: set[tuple[int, tuple[Trace, ...] | None]]
    ) -> None:
        """A partition is traced as its table is. What a view or a policy reads is traced only if the job says how."""
        relation, watched = self._relations[oid], self._watched
        if oid in self._stated and not is_stated:
            traces, is_stated = [self._stated[oid], *(traces or ())], True
        if (way := (oid, None if traces is None else tuple(traces))) in reached:
            return
        reached.add(way)
        if relation.kind in "rp" and relation.persistence == "p" and oid >= _FIRST_USER_OID:
            watched.watch(relation.key, relation.label, traces).columns = relation.columns or {}
        elif relation.kind not in "vc" or oid < _FIRST_USER_OID:
            kind = _NOT_LOGGED.get(relation.kind, "a system table" if oid < _FIRST_USER_OID else "an unlogged table")
            watched.unwatched = f"{relation.label} is {kind}, whose changes are not in the log"
        if relation.definition and (what := query_of(relation.definition, "postgresql").unlogged_input):
            watched.unwatched = f"{relation.label} depends on {what}, which no log shows"
        for child in relation.children:
            self._reach(child, traces, is_stated and child not in self._stated, reached)
        for other in relation.uses:
            self._reach(other, None, False, reached)

    def _check_functions(self, queries: Sequence[Query]) -> None:
        names = sorted({name for query in queries for name in query.calls})
        oids = [oid for relation in self._relations.values() for oid in relation.functions]
        for name, version, may_read in self._all(_FUNCTIONS, names, oids):
            self._watched.definitions.append((name, version))
            if may_read:
                self._watched.everything = (
                    f"the function {name} may read any table (if it reads none, mark it IMMUTABLE)"
                )

    def _check_server(self) -> str:
        """Returns the publication's name as it is written in a statement."""
        watched = self._watched
        [(level, role, publication, may_replicate)] = self._all(_SERVER, self._wanted.publication)
        if level != "logical":
            watched.missing.append("ALTER SYSTEM SET wal_level = logical; /* and restart the server */")
        if not may_replicate:
            watched.missing.append(f"ALTER ROLE {role} REPLICATION;")
        watched.is_possible = not watched.missing
        return str(publication)

    def _check_publication(self, publication: str) -> None:
        watched, name = self._watched, self._wanted.publication
        relations = [one for one in self._relations.values() if one.key in watched.tables]
        found = self._all(_PUBLICATION, name)
        watched.definitions += found
        rows = self._all(_PUBLISHED, name, [one.name for one in relations])
        published = {TableName(schema, table): is_filtered for schema, table, is_filtered in rows}
        left_out = self._left_out(relations, published)
        self._check_identities(relations)
        if not found:
            watched.is_possible = False
            if not self._is_new(name, ""):
                self._add_tables(publication, left_out)
            elif left_out and not watched.everything:
                tables = ", ".join(table for table in left_out if self._is_new(name, table))
                watched.missing.append(f"CREATE PUBLICATION {publication} FOR TABLE {tables};")
            else:
                self._is_new(name, _ALL_TABLES)
                watched.missing.append(f"CREATE PUBLICATION {publication} FOR ALL TABLES;")
            return
        [(has_all_tables, has_all_actions, _)] = found
        if watched.everything and not has_all_tables:
            watched.unwatched = f"{watched.everything}, and the publication {name} is not FOR ALL TABLES"
        if not has_all_actions:
            watched.missing.append(
                f"ALTER PUBLICATION {publication} SET (publish = 'insert, update, delete, truncate');"
            )
            watched.unwatched = f"the publication {name} leaves out some kinds of change"
        for one in relations:  # a row filter hides changes, and a list of columns only values
            if published.get(one.key) and self._is_new(name, f"without {one.label}"):
                watched.missing.append(f"ALTER PUBLICATION {publication} DROP TABLE {one.label};")
                left_out.append(one.label)
        if left_out:
            self._add_tables(publication, left_out)
            watched.unwatched = f"the publication {name} leaves out all or part of {', '.join(left_out)}"

    def _add_tables(self, publication: str, labels: Sequence[str]) -> None:
        name = self._wanted.publication
        tables = ", ".join(table for table in labels if self._is_new(name, table))
        if tables and self._mark(name, _ALL_TABLES) not in self._planned:
            self._watched.missing.append(f"ALTER PUBLICATION {publication} ADD TABLE {tables};")

    def _is_new(self, publication: str, table: str) -> bool:
        """Notes that a statement will publish this table, or for "" make the publication. False if one does already."""
        mark = self._mark(publication, table)
        is_new = mark not in self._planned
        self._planned.add(mark)
        return is_new

    def _mark(self, publication: str, table: str) -> str:
        server = self._connection.info
        return ascii([server.host, server.port, server.dbname, publication, table])

    def _left_out(self, relations: Sequence[_Relation], published: dict[TableName, bool]) -> list[str]:
        """A partitioned table is published either under its own name or under those of its partitions."""

        def is_covered(relation: _Relation) -> bool:
            partitions = [self._relations[child] for child in relation.children]
            by_partitions = relation.kind == "p" and all(is_covered(one) for one in partitions if one in relations)
            return relation.key in published or by_partitions

        partitions = {child for one in relations if one.kind == "p" for child in one.children}
        return [one.label for one in relations if one.oid not in partitions and not is_covered(one)]

    def _check_identities(self, relations: Sequence[_Relation]) -> None:
        for one in relations:
            if one.kind != "r" or one.replica_identity == "f":
                continue
            statement = f"ALTER TABLE {one.label} REPLICA IDENTITY FULL;"
            if not one.identity:
                self._watched.missing.append(f"{statement} /* or its updates and deletes fail once it is published */")
            elif lacking := sorted(self._watched.tables[one.key].key_columns().difference(one.identity)):
                self._note_without_old(one, lacking)
                self._watched.advice.append(
                    f"{one.label}: an update or a delete starts a whole pass, as the log lacks the old "
                    f"{', '.join(lacking)}. To have those traced too: {statement}"
                )

    def _note_without_old(self, partition: _Relation, columns: Sequence[str]) -> None:
        """Published under its table's name, a partition's rows have NULL there."""
        for table in self._relations.values():
            if table.kind == "p" and partition.oid in table.children and table.key in self._watched.tables:
                self._watched.tables[table.key].without_old.update(columns)
                self._note_without_old(table, columns)

    def _all(self, statement: str, *values: object) -> list[Row]:
        return self._connection.execute(statement.encode(), values).fetchall()
