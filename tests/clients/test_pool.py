"""The pool, against real servers. Its periods are waited for, never measured."""

import threading
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from indexfeed.clients.sql import pool as pool_module
from indexfeed.clients.sql.pool import ConnectionLost, Outage, Pool, PoolSettings
from indexfeed.clients.sql.url import parse_url
from tests.shop import Shop


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@contextmanager
def pool_of(url, rate=-1, **settings):
    with closing(Pool(parse_url(url, Path()), PoolSettings(**settings), 0, rate)) as pool:
        yield pool


def backend(pool):
    with pool.session() as session:
        return session.run(["SELECT pg_backend_pid()"], False).fetch(1)[0][0]


def connections(url):
    """The last statement of each of the pool's connections, by process."""
    import psycopg

    query = "SELECT pid, query FROM pg_stat_activity WHERE datname = current_database() AND application_name = %s"
    with psycopg.connect(url) as connection:
        return dict(connection.execute(query, ["indexfeed"]).fetchall())


def eventually(condition):
    for _ in range(1500):
        if condition():
            return True
        time.sleep(0.02)
    return False


def test_connection_is_used_again_and_closed_with_the_pool(database):
    with pool_of(database) as pool:
        assert backend(pool) == backend(pool)

    assert eventually(lambda: not connections(database))


def test_no_more_than_max_size_and_the_wait_ends(database):
    with pool_of(database, max_size=2, timeout="50ms") as pool, pool.session(), pool.session():
        with pytest.raises(Outage, match="all 2 connections"):
            backend(pool)
        assert len(connections(database)) == 2


def test_idle_connections_close_down_to_min_idle(database):
    with pool_of(database, idle_timeout="50ms", min_idle=1) as pool:
        with ExitStack() as stack:
            for _ in range(4):
                stack.enter_context(pool.session())

        assert eventually(lambda: len(connections(database)) == 1)
        assert list(connections(database)) == [backend(pool)]


def test_old_connections_are_replaced_up_to_min_idle(database):
    with pool_of(database, lifetime="300ms", min_idle=2) as pool:
        first = backend(pool)

        assert eventually(lambda: len(now := connections(database)) == 2 and first not in now)


def test_idle_connection_is_tested(database):
    with pool_of(database, keep_alive="50ms") as pool:
        first = backend(pool)

        assert eventually(lambda: connections(database) == {first: "SELECT 1"})


def test_selects_wait_for_their_turn(database, monkeypatch):
    with pool_of(database, rate=4) as pool, monkeypatch.context() as patch:
        waits, wait, me = [], pool._closed.wait, threading.current_thread()
        patch.setattr(pool_module, "time", type("Stopped", (), {"monotonic": lambda: 1e9}))
        patch.setattr(pool._closed, "wait", lambda s: waits.append(s) if threading.current_thread() is me else wait(s))
        for _ in range(4):
            backend(pool)

    assert waits == [0, 0.25, 0.5, 0.75]


def test_pauses_grow_until_the_database_is_back(postgres, database, monkeypatch):
    with pool_of(database) as pool:
        backend(pool)
        postgres.stop()
        pauses, wait, me = [], pool._closed.wait, threading.current_thread()

        def pause(seconds):
            if threading.current_thread() is not me:
                return wait(seconds)
            pauses.append(seconds)
            return len(pauses) == 3 and postgres.start()

        monkeypatch.setattr(pool._closed, "wait", pause)
        with pytest.raises(ConnectionLost):
            backend(pool)

        assert (backend(pool) > 0, pauses) == (True, [0.1, 0.2, 0.4])


def test_sources_and_directories_share_a_named_connection(tmp_path, database):
    shop = Shop(tmp_path, database).stock()
    shop.job["connections"] = {"shop": {"url": shop.source.pop("url"), "pool": {"max_size": 1}}}
    shop.source |= {"connection": "shop", "query": "SELECT *, pg_backend_pid() AS backend FROM article"}
    shop.job["sources"]["again"] = shop.source
    query = "SELECT 'bakers' AS group_name, 'di' AS member"
    shop.job["directories"] = {"all": {"type": "sql", "connection": "shop", "query": query}}

    shop.json("sync")

    hits = shop.json("search", "*", "--as", "di")["hits"]
    assert (len(hits), len({hit["fields"]["backend"] for hit in hits})) == (4, 1)


@pytest.mark.parametrize(
    ("connection", "source", "message"),
    [
        ({}, {}, "connections.shop: url is required"),
        ({"url": "x"}, {}, "connections.shop.url: is not a database URL"),
        ({"url": "x", "password": {"env": "UNSET"}}, {}, "connections.shop.password: the environment variable UNSET"),
        ({"url": "x"}, {"connection": "shp"}, 'connection: the job has no [connections.shp]; did you mean "shop"?'),
        ({"url": "x"}, {"url": "x"}, "sources.articles: set either url or connection"),
        ({"url": "x"}, {"pool": {}}, "pool belongs in [connections.shop]"),
        ({"url": "x", "selects_per_second": 0}, {}, "or -1 for no limit"),
        ({"url": "x", "pool": {"min_idle": 11}}, {}, "min_idle must not be larger than max_size"),
    ],
)
def test_mistake_is_named_where_it_stands(shop, connection, source, message):
    del shop.source["url"]
    shop.job["connections"] = {"shop": connection}
    shop.source |= {"connection": "shop", **source}

    assert message in shop.error("sync")


@pytest.mark.parametrize("name", ["shop", "pg_shop", "maria_shop"])
def test_statement_that_never_ends_times_out(request, name):
    shop = request.getfixturevalue(name).stock()
    endless = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id FROM n) SELECT count(*) AS id FROM n"
    query = {"shop": endless, "pg_shop": "SELECT 1 AS id, pg_sleep(600)", "maria_shop": "SELECT SLEEP(600) AS id"}[name]
    shop.source |= {"query": query, "statement_timeout": "200ms", "map": {}, "acl": "public"}

    assert "statement timeout" in shop.error("sync", status=1)
