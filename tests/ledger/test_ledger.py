import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Engine, event

from indexfeed.clients.sql.url import parse_url
from indexfeed.ledger import migrate, tables
from indexfeed.ledger.database import Database
from indexfeed.ledger.item import Item
from indexfeed.ledger.ledger import open_ledger
from indexfeed.ledger.memberships import DirectoryState
from indexfeed.model.directory import Membership
from indexfeed.model.errors import LedgerError
from tests.world.state import Fuse
from tests.world.world import counts


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    text = "sqlite:///ledger.db" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
    return parse_url(text, tmp_path)


def test_migrations_give_exactly_the_tables_that_the_code_uses(url):
    with open_ledger(url, create=True), closing(Database(url)) as database, database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": migrate.VERSION_TABLE})

        assert compare_metadata(context, tables.metadata) == []


def test_known_versions_are_the_migrations():
    scripts = ScriptDirectory(str(Path(migrate.__file__).with_name("migrations")))

    assert [script.revision for script in scripts.walk_revisions()] == list(reversed(migrate.KNOWN))


def test_ledger_from_a_newer_version_is_refused_untouched(url):
    with open_ledger(url, create=True), closing(Database(url)) as database, database.write() as connection:
        connection.exec_driver_sql(f"UPDATE {migrate.VERSION_TABLE} SET version_num = '9999'")
    file = Path(url.database)
    before = file.read_bytes() if file.exists() else None

    with pytest.raises(LedgerError, match=r"newer indexfeed \(format 9999"), open_ledger(url, create=True):
        pass

    assert (file.read_bytes() if file.exists() else None) == before


def test_items_come_back_as_they_were_saved(url):
    items = [
        Item(
            "é\"'\\%😀", 1, "indexed", 2**40, "a/b", "v", "p", "s", "a", "c", "t", 2**62, None, "r", "l", "h", 1, 2, 3
        ),
        *(Item(str(number), number, "failed", 0) for number in range(2, 2500)),
    ]
    with open_ledger(url, create=True) as ledger:
        ledger.source("s").save(items)

        assert ledger.source("s").get([item.id for item in items]) == {item.id: item for item in items}
        assert ledger.source("other").get(["2"]) == {}


def test_lock_is_exclusive_and_ends_with_its_holder(url):
    with open_ledger(url, create=True) as one, open_ledger(url, create=True) as other:
        with one.lock_source("s", 0) as first, other.lock_source("s", 0) as second, other.lock_source("t", 0) as third:
            assert (first, second, third) == (True, False, True)
        with other.lock_source("s", 0) as later:
            assert later


def test_run_that_loses_its_ledger_connection_stops(world, postgres):
    world.job["ledger"] = postgres.new_database()
    world.fill(3)
    restarts = []

    def restart(step):
        if step == "written" and not restarts:
            restarts.extend([postgres.stop(), postgres.start()])

    world.fuse = Fuse(when=restart)

    assert (world.sync().status, world.explain("d000").state) == ("failed", "pending")
    assert (world.sync().status, world.indexed()) == ("ok", world.expected())


def test_sqlite_file_with_other_data_is_not_made_a_ledger(shop):
    shop.stock().job["ledger"] = "sqlite:///shop.db"

    assert "holds other data" in shop.error("sync", status=1)
    with closing(sqlite3.connect(shop.folder / "shop.db")) as database:
        assert database.execute("SELECT name FROM sqlite_master").fetchall() == [("article",)]


def test_ledger_of_another_job_is_refused(shop):
    shop.stock().job["name"] = "one"
    shop.json("sync")

    shop.job["name"] = "two"

    assert 'the ledger belongs to the job "one"' in shop.error("sync")


def test_moved_job_keeps_its_documents(shop, tmp_path_factory):
    shop.stock().json("sync")

    shop.folder = shop.folder.rename(tmp_path_factory.mktemp("moved") / "job")
    shop.path = shop.folder / "indexfeed.toml"

    assert counts(shop.json("sync")) == {"unchanged": 3}


def test_state_is_private_to_its_owner(shop):
    shop.stock().json("sync")

    assert [(shop.folder / name).stat().st_mode & 0o077 for name in (".indexfeed", ".indexfeed/ledger.sqlite")] == [
        0,
        0,
    ]


def test_history_keeps_the_last_runs(any_shop):
    any_shop.stock().job["history"] = 2
    for _ in range(3):
        any_shop.json("sync")

    assert [(run["run"], run["status"], run["unchanged"]) for run in any_shop.json("runs")] == [
        (3, "ok", 3),
        (2, "ok", 3),
    ]


def test_looking_up_a_few_items_does_not_go_through_all_of_them(tmp_path):
    with open_ledger(parse_url("sqlite:///ledger.db", tmp_path), create=True) as ledger:
        book = ledger.source("s")
        book.save([Item(f"{n}!/a", n, "indexed", 0, parent=str(n)) for n in range(5000)])
        steps = []

        def count_steps(connection, *_):
            connection.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 1)

        event.listen(Engine, "before_cursor_execute", count_steps)
        try:
            found = list(book.get(["7!/a"])), list(book.members(["7", "8", "9"])), book.count_members(["7", "8", "x"])
        finally:
            event.remove(Engine, "before_cursor_execute", count_steps)

    assert found == (["7!/a"], ["7", "8", "9"], 2)
    assert 0 < len(steps) < 2000


def test_more_groups_can_be_looked_up_than_a_statement_takes_parameters(url):
    with open_ledger(url, create=True) as ledger:
        ledger.memberships.replace("d", DirectoryState("", 1, 0, "", None), [[Membership("group:69999", "user:ann")]])

        assert ledger.memberships.known_groups({f"group:{number}" for number in range(70_000)}) == {"group:69999"}
