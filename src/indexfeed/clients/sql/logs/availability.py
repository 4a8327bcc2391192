"""Whether a database's log can be followed. It imports none of the libraries that that takes."""

from importlib.util import find_spec

from indexfeed.clients.sql.database import Database
from indexfeed.model.contracts.context import Context
from indexfeed.model.errors import needs_extra

_NEEDS = {"postgresql": ("postgres", ["sqlglot"]), "mysql": ("mysql", ["sqlglot", "pymysqlreplication"])}


def require_log(database: Database, context: Context) -> None:
    if database.backend not in _NEEDS:
        raise context.error(
            "live",
            "needs PostgreSQL, MySQL or MariaDB, without a JDBC driver; for another database, set a schedule",
        )
    extra, modules = _NEEDS[database.backend]
    if not all(map(find_spec, modules)):
        raise context.error("live", needs_extra(extra))
