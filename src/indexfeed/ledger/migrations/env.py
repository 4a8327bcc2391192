"""Alembic's entry point."""

from alembic import context
from alembic.ddl.impl import DefaultImpl


class Db2(DefaultImpl):
    """Alembic refuses a dialect for which no such class has been defined."""

    __dialect__ = "ibm_db_sa"
    transactional_ddl = True


context.configure(**context.config.attributes)
context.run_migrations()
