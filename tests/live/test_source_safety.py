"""What following needs of a database, and that it cannot harm one."""

import signal
import threading
import time
from contextlib import contextmanager

import psycopg
import pytest

from indexfeed.job.file.job_file import JobFile
from indexfeed.operations.live.followers import Followers
from indexfeed.targets.local.target import LocalTarget
from tests.live.following import SCHEMA, SOURCE, following, with_grants, without_a_pass
from tests.service.served import until
from tests.shop import Shop


def ask(shop, query):
    with psycopg.connect(shop.url) as database:
        return database.execute(query).fetchall()


def slots(shop):
    return ask(shop, "SELECT temporary FROM pg_replication_slots WHERE database = current_database()")


@contextmanager
def spawned(shop):
    """It is killed at the end."""
    with shop.spawn("sync", "--follow") as follower:
        try:
            assert any(line.startswith("following sources.articles") for line in follower.stderr)
            yield follower
        finally:
            follower.kill()


def missing_steps(shop):
    notes = shop.json("check", status=2)["parts"]["sources.articles.live"]["notes"]
    return [note.strip() for note in notes if note.startswith("  ")]


def test_check_prints_the_statements_that_postgres_lacks_and_they_are_enough(tmp_path, logged_postgres):
    shop = Shop(tmp_path, logged_postgres.new_database())
    shop.sql(SCHEMA + "ALTER TABLE reader DROP CONSTRAINT reader_pkey;")
    shop.sql("""CREATE ROLE "Feed" LOGIN PASSWORD 'pw'; GRANT SELECT ON article, reader TO "Feed" """)
    shop.source |= {**SOURCE, "live": True, "username": "Feed", "password": "pw"}
    steps = missing_steps(shop)
    assert [step.partition(" /*")[0] for step in steps] == [
        'ALTER ROLE "Feed" REPLICATION;',
        "ALTER TABLE reader REPLICA IDENTITY FULL;",
        "CREATE PUBLICATION indexfeed FOR TABLE article, reader;",
    ]
    result = shop.run("sync", "--follow")
    assert result.exit_code == 2 and steps[2] in result.stderr
    assert shop.ids() == ["1", "2", "3"]
    shop.sql("\n".join(steps) + "ALTER PUBLICATION indexfeed DROP TABLE reader")
    assert missing_steps(shop) == ["ALTER PUBLICATION indexfeed ADD TABLE reader;"]
    shop.sql("ALTER PUBLICATION indexfeed ADD TABLE reader WHERE (article > 1)")
    shop.sql("\n".join(missing_steps(shop)))
    assert shop.json("check")["status"] == "ok"
    assert slots(shop) == []
    with following(shop.write()) as view, without_a_pass(view):
        shop.sql("DELETE FROM reader WHERE name = 'bob'")
        view.finds([], "bob")


def test_check_names_the_wal_level(tmp_path, postgres):
    shop = with_grants(Shop(tmp_path, postgres.new_database()))
    assert missing_steps(shop) == ["ALTER SYSTEM SET wal_level = logical; /* and restart the server */"]


def test_check_names_a_binlog_that_is_off(tmp_path, mariadb):
    steps = missing_steps(with_grants(Shop(tmp_path, mariadb.new_database())))
    assert [step.split()[0:3] for step in steps] == [["log_bin", "=", "binlog"], ["SET", "GLOBAL", "binlog_format"]]


def test_check_prints_the_grant_that_mysql_lacks_and_it_is_enough(binlog_shop):
    account = "'feed'@'127.0.0.1'"
    binlog_shop.sql(f"CREATE USER {account} IDENTIFIED BY 'pw'; GRANT SELECT ON * TO {account}")
    binlog_shop.source |= {"username": "feed", "password": "pw"}
    [step] = missing_steps(binlog_shop)
    assert step == f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {account};"
    binlog_shop.sql(f"GRANT REPLICATION CLIENT ON *.* TO {account}")
    assert missing_steps(binlog_shop) == [step]
    binlog_shop.sql(step)
    with following(binlog_shop.write()) as view, without_a_pass(view):
        binlog_shop.sql("DELETE FROM reader WHERE name = 'bob'")
        view.finds([], "bob")


def test_a_killed_follower_leaves_no_slot_and_shows_as_stopped(postgres_shop):
    with spawned(postgres_shop):
        assert slots(postgres_shop) == [(True,)]
        until(lambda: postgres_shop.json("status")["sources"]["articles"]["live"]["state"] == "following")
        assert "by another process already" in postgres_shop.error("sync", "--follow", status=1)
    until(lambda: not slots(postgres_shop))
    assert postgres_shop.json("status")["sources"]["articles"]["live"]["state"] == "stopped"


def test_ctrl_c_ends_it_cleanly(postgres_shop):
    with spawned(postgres_shop) as follower:
        follower.send_signal(signal.SIGINT)
        assert follower.wait(30) == 130
        assert "articles" in follower.stdout.read() and "Traceback" not in follower.stderr.read()


def test_a_stalled_target_does_not_pin_the_log(postgres_shop, monkeypatch):
    may_write, write = threading.Event(), LocalTarget.write
    with following(postgres_shop.write()) as view:
        monkeypatch.setattr(LocalTarget, "write", lambda *arguments: may_write.wait(60) and write(*arguments))
        postgres_shop.sql("DELETE FROM reader WHERE name = 'bob'")
        postgres_shop.sql("UPDATE article SET content = 'toasted'")
        [(end,)] = ask(postgres_shop, "SELECT pg_current_wal_lsn()::text")
        confirmed = (
            f"SELECT FROM pg_replication_slots WHERE database = current_database() AND confirmed_flush_lsn >= '{end}'"
        )
        until(lambda: ask(postgres_shop, confirmed))
        assert view.ids("bob") == ["1", "2"] and view.statuses()["sources.articles"].lag > 0
        may_write.set()
        view.finds([], "bob")
        view.finds([1, 2, 3], query="toasted")


def test_a_row_is_not_read_before_its_commit_is_visible(postgres_shop, logged_postgres):
    """A commit that waits for a synchronous standby is in the log already."""

    def set_standbys(names):
        with psycopg.connect(logged_postgres.url(), autocommit=True) as server:
            server.execute(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
            server.execute("SELECT pg_reload_conf()")

    waits = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    with following(postgres_shop.write()) as view, without_a_pass(view):
        set_standbys("absent")
        try:
            time.sleep(0.3)
            writer = threading.Thread(target=postgres_shop.sql, args=["DELETE FROM reader WHERE name = 'bob'"])
            writer.start()
            until(lambda: ask(postgres_shop, waits))
            postgres_shop.sql("SET synchronous_commit = local; UPDATE article SET content = 'toasted' WHERE id = 3")
            view.finds([3], query="toasted")  # a later transaction, so the follower has had the first
        finally:
            set_standbys("")
        writer.join()
        view.finds([], "bob")


def test_a_row_is_not_read_before_mariadb_has_committed_it(tmp_path, logged_mariadb):
    """With semi-synchronous replication and no replica, the commit follows the log by its timeout."""
    shop = with_grants(Shop(tmp_path, logged_mariadb.new_database()))
    semi_sync = "SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC, GLOBAL rpl_semi_sync_master_timeout = 1500"
    with following(shop.write()) as view, without_a_pass(view):
        shop.sql(f"{semi_sync}, GLOBAL rpl_semi_sync_master_enabled = ON")
        try:
            shop.sql("DELETE FROM reader WHERE name = 'bob'")
        finally:
            shop.sql("SET GLOBAL rpl_semi_sync_master_enabled = OFF")
        view.finds([], "bob")


def test_a_row_is_not_read_before_mysql_has_committed_it(tmp_path, logged_mysql):
    shop = with_grants(Shop(tmp_path, logged_mysql.new_database()))
    shop.sql("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'")
    with following(shop.write()) as view, without_a_pass(view):
        shop.sql("SET GLOBAL rpl_semi_sync_source_timeout = 1500, GLOBAL rpl_semi_sync_source_enabled = ON")
        try:
            shop.sql("DELETE FROM reader WHERE name = 'bob'")
        finally:
            shop.sql("SET GLOBAL rpl_semi_sync_source_enabled = OFF")
        view.finds([], "bob")


def test_a_large_transaction_that_is_rolled_back_or_prepared_gives_the_right_result(postgres_shop):
    many = "INSERT INTO article SELECT n, 'Roll', repeat('x', 200), 0 FROM generate_series(10, 6000) n"
    with following(postgres_shop.write()) as view, without_a_pass(view):
        with psycopg.connect(postgres_shop.url, autocommit=True) as database:
            database.execute(f"BEGIN; {many}; ROLLBACK")
            database.execute(f"BEGIN; DELETE FROM reader WHERE name = 'bob'; SAVEPOINT s; {many}; ROLLBACK TO s")
            database.execute("PREPARE TRANSACTION 'later'")
            postgres_shop.sql("DELETE FROM reader WHERE name = 'cy'")
            view.finds([], "cy")
            database.execute("COMMIT PREPARED 'later'")
        view.finds([], "bob")
        assert view.ids() == ["1", "2", "3"]


def test_a_ledger_in_the_followed_database_does_not_start_passes(postgres_shop):
    postgres_shop.sql("CREATE FUNCTION same(t TEXT) RETURNS TEXT LANGUAGE sql AS 'SELECT t'")
    postgres_shop.source["query"] = "SELECT id, same(title) AS title FROM article"
    postgres_shop.job["ledger"] = postgres_shop.url
    with following(postgres_shop.write()) as view, without_a_pass(view):
        time.sleep(1)
        assert view.ids() == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"live": True}, "sources.articles.live: needs PostgreSQL, MySQL or MariaDB"),
        ({"trace": {"reader": ["a", "b"]}}, "trace.reader must name a column for each of id"),
        ({"type": "web", "live": True}, '"web" has no change stream to follow'),
    ],
)
def test_settings_that_cannot_be_followed_are_refused(shop, settings, message):
    with_grants(shop, live=False).source.update(settings)
    assert message in shop.error("check")


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        ({"readers": "article"}, "trace.readers: the database has no such table"),
        ({"reader": "articel"}, 'trace.reader: the table has no column "articel" (it has article, name)'),
        ({"reader": {"columns": "name", "query": "SELECT 1"}}, "must choose its rows by the placeholder :ids"),
    ],
)
def test_a_wrong_trace_is_named(live_shop, trace, message):
    live_shop.source["trace"] = trace
    assert message in live_shop.error("check")


def test_a_follower_that_stops_while_its_slot_is_being_made_leaves_none(postgres_shop):
    with psycopg.connect(postgres_shop.url) as long_transaction:
        long_transaction.execute("UPDATE article SET title = 'Spelt'")
        followers = Followers()
        followers.apply(JobFile(postgres_shop.write()))
        until(lambda: slots(postgres_shop))
        followers.close()
        until(lambda: not slots(postgres_shop), 10)


def test_the_statements_for_several_sources_can_be_pasted_together(tmp_path, logged_postgres):
    shop = with_grants(Shop(tmp_path, logged_postgres.new_database()))
    shop.sql("DROP PUBLICATION indexfeed; CREATE TABLE memo (id INTEGER PRIMARY KEY)")
    plain = {**shop.source, "children": {}, "acl": "public"}
    shop.job["sources"] |= {"copies": plain, "memos": {**plain, "query": "SELECT id FROM memo"}}
    parts = shop.json("check", status=2)["parts"].values()
    shop.sql("".join(note for part in parts for note in part["notes"] if note.startswith("  ")))
    assert shop.json("check")["status"] == "ok"


def test_followers_leave_some_slots_to_others(postgres_shop):
    postgres_shop.job["sources"] |= {f"copy{number}": postgres_shop.source for number in range(9)}
    parts = postgres_shop.json("check", status=2)["parts"]
    assert (
        "SET max_replication_slots" in str(parts["sources.copy8.live"])
        and parts["sources.copy6.live"]["status"] == "ok"
    )
    followers = Followers()
    try:
        followers.apply(JobFile(postgres_shop.write()))
        until(lambda: all(one.has_tried.is_set() for one in followers.all))
        assert len(slots(postgres_shop)) == 8
        assert sum("too few slots for others" in (one.state.error or "") for one in followers.all) == 2
    finally:
        followers.close()
