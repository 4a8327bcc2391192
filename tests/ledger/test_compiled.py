"""SQL Server, Oracle and Db2 have no server here. What the portable path runs on MariaDB is compiled for them."""

import inspect
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from alembic.ddl.impl import DefaultImpl
from sqlalchemy import (
    Column,
    Engine,
    MetaData,
    Table,
    TextClause,
    case,
    event,
    func,
    make_url,
    select,
    update,
)
from sqlalchemy.schema import CreateTable

from indexfeed.clients.sql.url import parse_url
from indexfeed.ledger import history
from indexfeed.ledger.columns import key
from indexfeed.ledger.db import key_values, portable
from indexfeed.ledger.db.dialects import SERVERS
from indexfeed.ledger.db.locks import lock_rows
from indexfeed.ledger.db.tables import items
from indexfeed.ledger.identity import memberships
from indexfeed.ledger.items import acl_store, similar_ids, source_ledger, spread
from indexfeed.ledger.items.census import Baseline
from indexfeed.ledger.items.item import Item
from indexfeed.ledger.ledger import open_ledger
from indexfeed.model.access.acl import Acl
from indexfeed.model.access.edge import Edge
from indexfeed.model.access.gates import DERIVED
from indexfeed.model.report import Report
from tests.conftest import need
from tests.ledger.refusals import refusals

c = items.c


@pytest.fixture(params=["mssql+mssqlpython", "oracle+oracledb", "db2+ibm_db"])
def dialect(request):
    need(request.param != "db2+ibm_db" or find_spec("ibm_db_sa"), "the db2 extra")
    dialect = make_url(f"{request.param}://").get_dialect()()
    dialect._supports_offset_fetch = True  # which SQL Server's learns when it connects
    return dialect


def use_everything(ledger):
    many = [str(number) for number in range(2200)]
    with ledger.lock_source("s", 0):
        book = ledger.source("s")
        book.checksums.put(dict.fromkeys(["", "x" * 500, *many], ""))
        book.checksums.get(""), book.checksums.names(5), book.update(marker="m")
        book.update(baseline=Baseline(1, 1), unreported_deletes=1), book.lost_to_hints(), list(book.ids_beginning("1"))
        book.acls.add(Acl({f"user:{name}"}) for name in many)
        ledger.marks("sources.s", "rule").put({DERIVED: "[]"})
        assert list(ledger.marks("sources.s", "rule").pages()) == [{DERIVED: "[]"}]
        book.acls.get(many), book.acls.rules(), book.acls.prune()
        book.save([Item(f"{id}!/a", 1, "failed", 0, parent=id, hidden="why", content="c") for id in many], flight=1)
        book.stamps(many, ""), book.stamps(many, None), book.members(many), book.count_members(many)
        book.any_in_flight(many), book.count_confirmed(), book.census(), book.unsettled_scopes()
        book.recover("why", 1), book.land(range(2200)), book.prune_deleted(1), book.checksums.put({"": ""})
        list(book.acl_pairs()), list(book.unseen((), outside=[""])), book.checksums.clear()
        plain = ledger.source("plain")
        plain.census(), plain.save([Item("1", 1, "indexed", 0)])
        for selection in source_ledger.SELECTIONS:
            list(book.pages(selection))
        state = memberships.DirectoryState("", 1, 0, "", None)
        graph, edges = ledger.memberships, [Edge("x" * 500, "y" * 500, "id", "lost", "z"), Edge("b", "a")]
        graph.change("d", state, [edges], [[Edge("ann", name) for name in many], edges])
        graph.above(["ann"]), graph.known_groups(many), graph.states(), graph.users(), graph.labels(many)
        graph.holding(","), graph.known_users(many), graph.has_edges("d"), book.acls.denied_users()
        graph.contest(many, ["d"]), book.aliases.replace({"a": "b"}), book.aliases.names_holding("a")
        book.reopen_containers()
        book.save([Item("scan", 1, "indexed", 0, parser="pdf 1", no_text="needs_ocr", ocr_key="k")])
        book.count_no_text(), list(book.read_by_others(["pdf 2"])), book.fetch_again(many)
        list(book.without_text("media"))
        ledger.ocr_texts.put({"k": "", "unused": ""}), ledger.forget_unused_ocr()
        assert ledger.ocr_texts.all() == {"k": ""}
        list(graph.all_of("d")), graph.aliased("d"), graph.lost("d", 1), graph.drop("d")
        book.count_by_acl(sent=True), list(book.with_acls(many, sent=False))
        ledger.history.end(ledger.history.begin(["s"], keep=1), Report())
        ledger.history.begin(["s"], keep=1, request="{}"), ledger.history.move(*ledger.history.unfinished())
        ledger.history.latest(1), ledger.history.latest(1, up_to=1), book.held_after("1", 1), book.newest_hold()
        ledger.history.note_stall(1, "why"), ledger.history.stalls(), ledger.history.outcomes()
        (
            list(book.similar.named("a")),
            list(book.spread.pages()),
            book.acls.users(),
            book.ids_within("1"),
            list(book.all_ids()),
            ledger.erasing.erase(book, many, [ledger.inbox("s")]),
        )
        ledger.erasing.erase_from_reports("s", many)
        with ledger.copy() as copy:
            ledger.adopt(copy)
            book.drop()


@pytest.fixture(scope="module")
def recording(mariadb):
    """Each statement with its parameters, each one given as text, and each function that was called."""
    statements, texts, called = [], set(), set()

    def record(connection, statement, rows, row, options):
        if connection.dialect.name == "mysql" and not isinstance(statement, TextClause):
            statements.append((statement, rows[:3] or ([row] if row else [])))

    def record_text(connection, cursor, sql, parameters, context, many):
        if connection.dialect.name == "mysql" and context.compiled is None:
            texts.add(sql)
        elif connection.dialect.name == "mysql" and isinstance(context.compiled.statement, TextClause):
            texts.add(context.compiled.statement.text)
        frame = sys._getframe()
        while frame := frame.f_back:
            called.add(frame.f_code)

    event.listen(Engine, "before_execute", record)
    event.listen(Engine, "before_cursor_execute", record_text)
    try:
        with open_ledger(parse_url(mariadb.new_database(), Path()), create=True) as ledger:
            use_everything(ledger)
    finally:
        event.remove(Engine, "before_execute", record)
        event.remove(Engine, "before_cursor_execute", record_text)
    return statements, texts, called


def test_recording_leaves_out_nothing_that_uses_the_database(recording):
    parts = (
        acl_store.AclStore,
        history.History,
        key_values.KeyValueStore,
        memberships.Memberships,
        source_ledger.SourceLedger,
        similar_ids.SimilarIds,
        spread.AclSpread,
    )
    functions = [f for part in parts for _, f in inspect.getmembers(part, inspect.isfunction)]
    functions = [f for f in functions if "connection" in f.__code__.co_varnames + f.__code__.co_cellvars]
    functions += [portable.stamps, portable.get, portable.put]

    assert [f.__name__ for f in functions if f.__code__ not in recording[2]] == [
        "members_within",
    ]


def test_portable_path_holds_nothing_that_the_database_refuses(recording, dialect):
    statements = [*recording[0], (CreateTable(lock_rows), [])]

    found = {str(one): faults for one, rows in statements if (faults := refusals(one, rows, dialect))}

    assert found == {}
    assert sum(isinstance(one, CreateTable) for one, _ in statements) == 9


def test_only_locks_snapshots_and_settings_are_written_for_one_database(recording, dialect):
    own = SERVERS["mysql"]
    others = recording[1] - {own.lock, own.unlock, own.snapshot, own.unfit, *own.setup}

    assert [sql for sql in others if not sql.startswith(("DESCRIBE", "SHOW"))] == []  # SQLAlchemy's own
    assert dialect.name in SERVERS
    assert DefaultImpl.get_by_dialect(dialect).__dialect__ == dialect.name


def table(*columns):
    return CreateTable(Table("t", MetaData(), *columns))


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        (select(c.hidden.is_(None)), "a condition as a value"),
        (select(c.scope).distinct(), "a LOB that is sorted"),
        (select(func.count()).select_from(items).group_by(c.scope), "a LOB that is sorted"),
        (select(c.id).where(c.scope.in_(["a"])), "a LOB that is compared"),
        (select(func.count(c.hidden)), "a LOB in an aggregate"),
        (select(func.count(case((c.id.in_(select(c.parent)), c.id)))), "a subquery in an aggregate"),
        (select(func.json_agg(c.id)), "a function that not all have"),
        (select(case((c.held > 1, 1))), "a CASE of no type"),
        (select(select(c.id).cte(recursive=True)), "WITH"),
        (select(c.id).where(c.held.in_(list(range(1001)))), "over 1000 items in a list"),
        (select(c.id).where(*(c.held.in_(list(range(700))) for _ in range(3))), "too many parameters"),
        (update(items).values(state=case((c.held > 1, c.state), else_="a")), "text where bytes are stored"),
        (update(items).values(held=1).returning(c.id), "RETURNING"),
        (update(items).values(version=None), "a NULL of no type"),
        (table(*(Column(name, key(2000), primary_key=True) for name in "abcd")), "a key that is too long"),
        (table(Column("a", key(9000))), "a column that is too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_check_finds_what_is_refused(statement, fault, dialect):
    assert fault in refusals(statement, [], dialect)
