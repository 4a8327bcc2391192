"""One module for each database, imported only when a job uses it."""

from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

from sqlalchemy.engine import URL

from indexfeed.clients.sql.session import Session


class _Driver(NamedTuple):
    title: str
    module: str
    """Also the name of its extra."""
    session: str
    package: str


_DRIVERS = {
    "sqlite": _Driver("SQLite", "sqlite", "SqliteSession", "sqlite3"),
    "postgresql": _Driver("PostgreSQL", "postgres", "PostgresSession", "psycopg"),
    "mysql": _Driver("MySQL or MariaDB", "mysql", "MysqlSession", "pymysql"),
    "jdbc": _Driver("A JDBC driver", "jdbc", "JdbcSession", "jpype"),
}


def driver_for(url: URL) -> type[Session]:
    """Raises ValueError if there is none, or its extra is not installed."""
    if (driver := _DRIVERS.get(url.get_backend_name())) is None:
        raise ValueError(f'the database "{url.get_backend_name()}" is not one of {", ".join(_DRIVERS)}')
    if not find_spec(driver.package):
        raise ValueError(f"{driver.title} needs an extra; in indexfeed's folder, run: pip install '.[{driver.module}]'")
    session: type[Session] = getattr(import_module(f"{__name__}.{driver.module}"), driver.session)
    return session
