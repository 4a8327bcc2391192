from importlib.util import find_spec

import pytest

from tests.conftest import need
from tests.live.following import with_grants
from tests.servers.mariadb import MariaDb, MySql, find_mysql, find_server
from tests.servers.postgres import Postgres, find_programs
from tests.shop import Shop

BINLOG = ("--log-bin=binlog", "--server-id=1", "--sync-binlog=0")


@pytest.fixture(scope="session")
def logged_postgres():
    need(find_programs(), "PostgreSQL's server")
    need(find_spec("psycopg"), "the postgres extra")
    with Postgres("wal_level=logical", "max_prepared_transactions=2") as server:
        yield server


@pytest.fixture(scope="session")
def logged_mariadb():
    need(find_server(), "MariaDB's server")
    need(find_spec("pymysqlreplication"), "the mysql extra")
    with MariaDb(*BINLOG, "--binlog-format=ROW") as server:
        yield server


@pytest.fixture(scope="session")
def logged_mysql():
    need(find_mysql(), "MySQL (make servers)")
    need(find_spec("pymysqlreplication"), "the mysql extra")
    with MySql(*BINLOG) as server:
        yield server


@pytest.fixture(params=["logged_postgres", "logged_mariadb", "logged_mysql"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["logged_mariadb", "logged_mysql"])
def binlog_server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def live_shop(tmp_path, server):
    return with_grants(Shop(tmp_path, server.new_database()))


@pytest.fixture
def binlog_shop(tmp_path, binlog_server):
    return with_grants(Shop(tmp_path, binlog_server.new_database()))


@pytest.fixture
def postgres_shop(tmp_path, logged_postgres):
    return with_grants(Shop(tmp_path, logged_postgres.new_database()))
