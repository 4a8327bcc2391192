"""Brings a ledger up to this version's tables, or refuses it untouched."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import inspect

from indexfeed.clients.sql.messages import place_of
from indexfeed.ledger.db.database import Database
from indexfeed.ledger.db.locks import try_lock
from indexfeed.model.errors import LedgerError

KNOWN = ("0001", "0002")
HEAD = KNOWN[-1]
# Not Alembic's default name: the database may also hold an application that uses Alembic.
VERSION_TABLE = "indexfeed_alembic_version"


def stored_version(database: Database) -> str | None:
    """The ledger's version, or None if there is no ledger yet. Raises if it is not one that we may use."""
    with database.read() as connection:
        if not inspect(connection).has_table(VERSION_TABLE):
            names = inspect(connection).get_table_names() if database.is_sqlite else []
            if names and VERSION_TABLE not in names:  # another process may just have made the ledger
                raise LedgerError(f"{place_of(database.url)} holds other data; give the ledger a file of its own")
            return None
        version: str | None = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    if version is not None and version not in KNOWN:  # None: the first migration has not finished
        raise LedgerError(
            f"the ledger at {place_of(database.url)} was written by a newer indexfeed (format {version}; "
            f"this one reads up to {HEAD}). It was left untouched: upgrade indexfeed"
        )
    return version


@contextmanager
def migration_lock(database: Database) -> Iterator[None]:
    with try_lock(database, "migration", wait=600) as taken:
        if not taken:
            raise LedgerError("another process has been upgrading the ledger for ten minutes; try again later")
        yield


def migrate(database: Database) -> None:
    """Apply every missing migration, in one transaction where the database allows that."""
    from alembic import command  # slow to import, and rarely needed
    from alembic.config import Config

    with migration_lock(database), database.write() as connection:
        config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
        config.set_main_option("script_location", str(Path(__file__).parent.with_name("migrations")).replace("%", "%%"))
        command.upgrade(config, HEAD)
