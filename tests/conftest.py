import os
import re
import sys
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings

from indexfeed.clients.fence.parent import Fence
from indexfeed.model import secrecy
from tests import overhead
from tests.crawler import Crawler
from tests.servers.graph import Graph
from tests.servers.mariadb import MariaDb, MySql, find_mysql, find_server
from tests.servers.opensearch import OpenSearch, find_opensearch
from tests.servers.pgbouncer import PgBouncer, find_pgbouncer
from tests.servers.postgres import Postgres, find_programs
from tests.servers.site import Site
from tests.servers.smbd import Smbd, find_smbd
from tests.servers.solr import Solr, find_solr
from tests.share import Share
from tests.shop import Shop
from tests.world.microsoft import Farm, Tenant
from tests.world.world import World

sys.path.append(str(Path(__file__).parent / "world/installed"))

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


ENGINES = []
"""The search engines that this process has started or borrowed."""
POSTGRES = []
"""This process's PostgreSQL server, once it has started."""
SLOW_FIXTURES = {
    "bakery",
    "browser",
    "demo",
    "h2",
    "logged_mariadb",
    "logged_mysql",
    "logged_postgres",
    "mysql",
    "ornate",
    "saved",
    "smbd",
}
"""The fixtures, other than the engines, that no second worker should have to set up."""


def pytest_configure(config):
    config.addinivalue_line("markers", "engines: asks for a search engine's fixture while it runs")
    if not hasattr(config, "workerinput"):
        overhead.keep_temporary_files_in_memory(config)
        overhead.compile_the_product()


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in the same hook
def pytest_collection_modifyitems(items):
    """One worker runs all the tests that share something slow to start, so that it starts once."""
    for item in items:
        if not item.get_closest_marker("xdist_group") and (group := group_of(item)):
            item.add_marker(pytest.mark.xdist_group(group))


def group_of(item):
    fixtures = set(item.fixturenames)
    if "temporal" in fixtures:  # they mostly wait, so they are worth an engine of their own
        return "cluster"
    if {"opensearch", "solr"} & fixtures or item.get_closest_marker("engines"):
        return "engines"
    if logged := re.search(r"[\[-](logged_\w+)[\]-]", item.name):
        return logged[1]
    if re.search(r"[\[-]mysql(_shop)?[\]-]", item.name):  # as the parameter of a fixture
        return "mysql"
    return min(fixtures & SLOW_FIXTURES, default=None)


def need(installed, what):
    if os.environ.get("INDEXFEED_SKIP_SERVERS"):
        pytest.skip("make quick starts no servers")
    if not installed:
        (pytest.fail if os.environ.get("INDEXFEED_REQUIRE_SERVERS") else pytest.skip)(f"{what} is not installed")


@pytest.fixture(autouse=True, scope="session")
def _less_overhead(tmp_path_factory):
    overhead.collect_garbage_rarely()
    with pytest.MonkeyPatch.context() as patch:
        overhead.remember_what_cannot_change(patch)
        overhead.trust_one_authority(patch, tmp_path_factory.mktemp("authority"))
        yield


@pytest.fixture(autouse=True)
def _fresh_process(monkeypatch):
    monkeypatch.setattr(secrecy, "_known", {})
    monkeypatch.setattr(secrecy, "_public", set())
    monkeypatch.delenv("INDEXFEED_RESOLVE_PLACEHOLDERS", raising=False)


@pytest.fixture(scope="session")
def postgres():
    need(find_programs(), "PostgreSQL's server")
    need(find_spec("psycopg"), "the postgres extra")
    with Postgres() as server:
        POSTGRES.append(server)
        yield server
        POSTGRES.remove(server)


@pytest.fixture(scope="session")
def mariadb():
    need(find_server(), "MariaDB's server")
    need(find_spec("pymysql"), "the mysql extra")
    with MariaDb() as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    need(find_mysql(), "MySQL (make servers)")
    need(find_spec("pymysql"), "the mysql extra")
    with MySql() as server:
        yield server


@pytest.fixture
def pgbouncer(postgres):
    """A function that starts a pooler with the given settings."""
    need(find_pgbouncer(), "PgBouncer")
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(PgBouncer(postgres, **settings))


@pytest.fixture(scope="session")
def smbd():
    need(find_smbd(), "Samba with libnss-wrapper (for root only)")
    need(find_spec("smbprotocol"), "the smb extra")
    with Smbd() as server:
        yield server


@contextmanager
def serving(engine):
    with engine:
        ENGINES.append(engine)
        yield engine
        ENGINES.remove(engine)


@pytest.fixture(scope="session")
def opensearch():
    url = os.environ.get("INDEXFEED_TEST_OPENSEARCH")
    need(url or find_opensearch(), "OpenSearch (make servers)")
    with serving(OpenSearch(url)) as server:
        yield server


@pytest.fixture(scope="session")
def solr():
    url = os.environ.get("INDEXFEED_TEST_SOLR")
    need(url or find_solr(), "Solr (make servers)")
    with serving(Solr(url)) as server:
        yield server


@pytest.fixture(scope="module")
def solr_cloud():
    need(find_solr(), "Solr (make servers)")
    with serving(Solr(cloud=True)) as server:
        yield server


@pytest.fixture(autouse=True)
def _drop_the_tests_indexes():
    """Fixtures of a wider scope are set up before this one, so their indexes stay."""
    before = {engine: len(engine.names) for engine in ENGINES}
    yield
    for engine in ENGINES:
        engine.drop_indexes(keep=before.get(engine, 0))


@pytest.fixture(autouse=True, scope="module")
def _drop_the_modules_indexes():
    yield
    for engine in ENGINES:
        engine.drop_indexes()


@pytest.fixture(autouse=True)
def _drop_the_tests_databases():
    """Each takes 7 MB. Those of fixtures of a wider scope stay."""
    before = {server: len(server.names) for server in POSTGRES}
    yield
    for server in POSTGRES:
        server.drop_databases(keep=before.get(server, 0))


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


@pytest.fixture
def farm(postgres):
    need(find_spec("smbprotocol"), "the smb extra")
    return Farm(postgres.new_database())


@pytest.fixture
def graph():
    with Graph() as server:
        yield server
    assert server.violations == []


@pytest.fixture
def tenant(graph):
    return Tenant(graph)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def fenced_crawler(tmp_path, site):
    return Crawler(tmp_path, site)


@pytest.fixture
def crawler(fenced_crawler, monkeypatch):
    """Parsers and plug-ins run in this process, since starting theirs would be most of a test's time."""
    monkeypatch.setattr(Fence, "start", lambda fence: None)
    monkeypatch.setattr(Fence, "timed_map", lambda fence, items: [(one, 0.0) for one in map(fence._build(), items)])
    return fenced_crawler


@pytest.fixture
def share():
    """Not in tmp_path, which other users cannot reach, and which may not be on a disk."""
    mask = os.umask(0o022)
    with TemporaryDirectory(prefix="indexfeed-test-", dir=overhead.disk()) as folder:
        Path(folder).chmod(0o755)
        yield Share(Path(folder))
    os.umask(mask)


@pytest.fixture
def pg_shop(tmp_path, postgres):
    """The source and the ledger are both in PostgreSQL."""
    shop = Shop(tmp_path, postgres.new_database())
    shop.job["ledger"] = postgres.new_database()
    return shop


@pytest.fixture
def maria_shop(tmp_path, mariadb):
    return Shop(tmp_path, mariadb.new_database())


@pytest.fixture
def mysql_shop(tmp_path, mysql):
    """The source and the ledger are both in MySQL."""
    shop = Shop(tmp_path, mysql.new_database())
    shop.job["ledger"] = mysql.new_database()
    return shop


@pytest.fixture(params=["shop", "pg_shop"])
def any_shop(request):
    return request.getfixturevalue(request.param)
