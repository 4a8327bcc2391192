"""Backing up before an upgrade, and going back after it."""

import sqlite3
import tarfile
from contextlib import closing

import pytest
from sqlalchemy import create_engine, make_url, text

from indexfeed.ledger.db.migrate import KNOWN
from indexfeed.targets.local.copies import intact_snapshot
from tests.backup.jobs import lose_state, state
from tests.released.freeze import edit_source
from tests.released.test_stored import FROZEN, PUBLIC, READABLE, found, upgraded
from tests.shop import Shop


@pytest.fixture
def released(tmp_path):
    with tarfile.open(FROZEN[0]) as archive:
        archive.extractall(tmp_path, filter="data")
    shop = Shop(tmp_path)
    shop.job = None
    return shop


def stored(shop):
    """The index's format, and all that the ledger holds."""
    with closing(sqlite3.connect(state(shop) / "ledger.sqlite")) as ledger:
        return intact_snapshot(state(shop) / "index").layout().format, sorted(ledger.iterdump())


def test_dump_has_been_checked_against_every_migration():
    assert KNOWN == ("0001", "0002"), "a migration that does more than add empty columns needs a change in dump.py"


def test_backup_migrates_nothing_and_a_restore_puts_the_old_formats_back(released, tmp_path):
    before = stored(released)

    done = released.json("backup", str(tmp_path / "old"))
    assert (done["ledger_format"], done["index_format"], stored(released)) == ("0001", 1, before)
    lose_state(released)
    released.json("restore", str(tmp_path / "old"))
    assert stored(released) == before

    job = upgraded(tmp_path)
    assert {user: set(found(job, user=user)) - PUBLIC for user in READABLE} == READABLE


def test_going_back_keeps_closed_what_the_new_version_closed(released, tmp_path):
    released.json("backup", str(tmp_path / "old"))
    edit_source(tmp_path, "UPDATE page SET barred = 'clerk' WHERE id = 'pay'")
    job = upgraded(tmp_path)
    job.sync()

    released.json("restore", str(tmp_path / "old"))

    index_format, ledger = stored(released)
    assert (index_format, "INSERT INTO \"indexfeed_alembic_version\" VALUES('0001');" in ledger) == (1, True)
    assert set(found(job, user="clerk")) - PUBLIC == {"pages menu", "pushed note"}


def test_old_ledger_keeps_its_format_on_a_server(released, tmp_path, postgres):
    released.json("backup", str(tmp_path / "old"))
    lose_state(released)
    url = postgres.new_database()
    released.path.write_text(f'ledger = "{url}"\n{released.path.read_text(encoding="utf-8")}', encoding="utf-8")

    released.json("restore", str(tmp_path / "old"))
    engine = create_engine(make_url(url).set(drivername="postgresql+psycopg"))
    with engine.begin() as connection:  # as the earlier version would have made it
        connection.execute(text("ALTER TABLE indexfeed_items DROP parser, DROP no_text, DROP ocr_key"))
    engine.dispose()

    assert released.json("backup", str(tmp_path / "old"))["ledger_format"] == "0001"
    released.json("restore", str(tmp_path / "old"))
    report = upgraded(tmp_path).sync()
    assert (report.added, report.updated, report.first_error()) == (0, 0, None)


def test_job_that_must_be_edited_is_backed_up_in_its_old_formats_after_the_edit(released, tmp_path):
    before, text = stored(released), released.path.read_text(encoding="utf-8")
    source = '\n[sources.more]\ntype = "push"\nacl = {{ allow = [{}] }}\n'

    released.path.write_text(text + source.format('"user:a, user:b"'), encoding="utf-8")
    assert "is several principals in one text" in released.error("backup", str(tmp_path / "old"))
    released.path.write_text(text + source.format('"user:a", "user:b"'), encoding="utf-8")

    assert (released.json("backup", str(tmp_path / "old"))["ledger_format"], stored(released)) == ("0001", before)


def test_going_back_works_once_a_forget_is_undone(released, tmp_path):
    released.json("backup", str(tmp_path / "old"))
    upgraded(tmp_path).sync()
    released.json("forget", "pages", "menu")

    said = released.run("restore", str(tmp_path / "old")).stdout
    assert ("you cannot go back" in said, "To go back" in said) == (True, False)
    released.json("forget", "pages", "menu", "--undo")

    assert "To go back, run that version's" in released.run("restore", str(tmp_path / "old")).stdout
    assert "INSERT INTO \"indexfeed_alembic_version\" VALUES('0001');" in stored(released)[1]
