import os
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings

from indexfeed.model import secrecy
from tests.servers.mariadb import MariaDb, find_server
from tests.servers.postgres import Postgres, find_programs
from tests.share import Share
from tests.shop import Shop
from tests.world.world import World

sys.path.append(str(Path(__file__).parent / "world/installed"))

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def need(installed, what):
    if not installed:
        (pytest.fail if os.environ.get("INDEXFEED_REQUIRE_SERVERS") else pytest.skip)(f"{what} is not installed")


@pytest.fixture(autouse=True)
def _fresh_process(monkeypatch):
    monkeypatch.setattr(secrecy, "_known", {})
    monkeypatch.delenv("INDEXFEED_RESOLVE_PLACEHOLDERS", raising=False)


@pytest.fixture(scope="session")
def postgres():
    need(find_programs(), "PostgreSQL's server")
    need(find_spec("psycopg"), "the postgres extra")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    need(find_server(), "MariaDB's server")
    need(find_spec("pymysql"), "the mysql extra")
    with MariaDb() as server:
        yield server


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def share():
    """Not in tmp_path, which other users cannot reach."""
    mask = os.umask(0o022)
    with TemporaryDirectory(prefix="indexfeed-test-") as folder:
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


@pytest.fixture(params=["shop", "pg_shop"])
def any_shop(request):
    return request.getfixturevalue(request.param)
