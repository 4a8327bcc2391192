"""The settings of a connection, and those that the `sql` source and the `sql` directory share."""

from typing import Annotated, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from indexfeed.clients.sql.pool import PoolSettings
from indexfeed.model.contracts.live import LiveSettings
from indexfeed.model.errors import suggest
from indexfeed.model.settings.base import ONE_OR_LIST, Duration, JobPath, Secret, Settings

Paths = Annotated[list[JobPath], ONE_OR_LIST]


class ConnectionSettings(Settings):
    # Settings that cannot change a row are excluded from dumps, so that tuning them keeps the stored cursors and
    # checksums.
    url: Secret | None = None
    """The database, as a SQLAlchemy or JDBC URL."""
    username: str | None = None
    """Replaces the user in `url`."""
    password: Secret | None = None
    """Replaces the password in `url`."""
    jars: Paths = Field(default=[])
    """The files of a JDBC driver. With these, the database is read through Java."""
    driver: str | None = None
    """The JDBC driver's class, if its jar does not announce it."""
    statement_timeout: Duration = Field(default="1h", validate_default=True, exclude=True)
    """How long the database may take to answer a query, or a request for more rows. `"0s"` for no limit."""
    selects_per_second: float = Field(default=-1, allow_inf_nan=False, exclude=True)
    """The most queries that are started in a second. -1 for no limit."""
    pool: PoolSettings = Field(default_factory=PoolSettings, exclude=True)
    """How many connections are kept, and for how long."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.selects_per_second != -1 and self.selects_per_second < 0.001:
            raise ValueError("selects_per_second must be at least 0.001, or -1 for no limit")
        if self.url is None and type(self) is ConnectionSettings:
            raise ValueError("url is required")
        return self


NamedConnection = tuple[str, ConnectionSettings]


def _named(name: object, info: ValidationInfo) -> NamedConnection:
    known = (info.context or {}).get("connections", {})
    if not isinstance(name, str):
        raise ValueError("must be the name of a [connections.NAME] table")
    if name not in known:
        raise ValueError(f"the job has no [connections.{name:.64}]; {suggest(name, known)}")
    return name, known[name]


class SqlText(Settings):
    query: str | None = None
    """One SELECT."""
    query_file: JobPath | None = None
    """A file that holds the query instead."""

    @model_validator(mode="after")
    def _one_query(self) -> Self:
        if (self.query is None) == (self.query_file is None):
            raise ValueError("set either query or query_file")
        return self


class QuerySettings(SqlText, LiveSettings, ConnectionSettings):
    connection: (
        Annotated[
            NamedConnection,
            PlainValidator(_named),
            PlainSerializer(lambda named: named[1].model_dump(mode="json")),
            WithJsonSchema({"type": "string"}),
        ]
        | None
    ) = None
    """The name of a `[connections.NAME]` table, in place of `url` and the other keys that such a table takes."""
    # Excluded from dumps, since it only decides whether a query fails.
    accept_row_security: bool = Field(default=False, exclude=True)
    """Use the rows that PostgreSQL's row-level security shows this account. If false, a query under a policy fails."""
    publication: str = Field(default="indexfeed", min_length=1, max_length=63, exclude=True)
    """With `live` on PostgreSQL: the publication that has the query's tables."""

    @model_validator(mode="after")
    def _one_connection(self) -> Self:
        if (self.url is None) == (self.connection is None):
            raise ValueError("set either url or connection")
        if self.connection and (own := sorted(self.model_fields_set & ConnectionSettings.model_fields.keys())):
            raise ValueError(f"{own[0]} belongs in [connections.{self.connection[0]}], which this names")
        return self
