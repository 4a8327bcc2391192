"""The job file's own keys. Each source, target, directory and aliaser brings the model for its table."""

from typing import Any, Literal

from pydantic import Field

from indexfeed.clients.sql.settings import ConnectionSettings
from indexfeed.job.file.cluster_settings import ClusterSettings
from indexfeed.job.file.service_settings import ServiceSettings
from indexfeed.model.settings.base import Duration, JobPath, Name, Names, Secret, Settings, duration
from indexfeed.pipeline.plugins.plugin import PluginSettings

Table = dict[str, Any]


class JobSettings(Settings):
    name: Name | None = None
    """Identifies this job's documents in the target. By default, made from the job file's path on the first run."""
    ledger: Secret | None = None
    """A database, as a SQLAlchemy or JDBC URL. By default, SQLite in the job's state folder."""
    ledger_password: Secret | None = None
    """Replaces the password in `ledger`."""
    unresolved: Names = Field(default=[])
    """What `import` could not carry over. No sync runs until each line has been dealt with and deleted."""
    workers: int = Field(default=10, ge=1, le=256)
    """How many partitions are scanned, and how many batches fetched and written, at once."""
    history: int = Field(default=100, ge=1, le=1_000_000)
    """How many runs are remembered."""
    remember_deletes: Duration = duration("90d")
    """How long `explain` can say when a document was deleted."""
    commit_interval: Duration = duration("30s")
    """The longest time between commits, and so the most work that a crash undoes."""
    completion_timeout: Duration = duration("10m")
    """How long the target may take to confirm that writes are durable. `"0s"` for no limit."""
    pipeline_checksum: bool = True
    """Fetch everything again when a mapping or a plug-in changes, and send what comes out differently."""
    ignore_case: bool = True
    """Users' and groups' names match in any letter case."""
    unmapped_deny: Literal["hide", "drop"] = "hide"
    """Hide a document whose deny can reach nobody, such as a dropped user or an unknown group, or drop that deny."""
    application_groups: bool = False
    """Your own application gives each user's groups, so a denied group need not be in any directory."""
    target: Table = Field(default={})
    """The search engine. By default, `type = "local"`."""
    embedding: Table | None = None
    """The embedder, which lets questions find passages by their meaning. By default, `type = "onnx"`."""
    synonyms: JobPath | None = None
    """A file of synonyms in Solr's format. It applies to queries, so a change needs no sync."""
    connections: dict[Name, ConnectionSettings] = Field(default={})
    """Databases that several sources and directories share, by name."""
    sources: dict[Name, Table] = Field(default={})
    """The systems that hold content, by name."""
    directories: dict[Name, Table] = Field(default={})
    """The systems that know group memberships, by name."""
    aliasers: list[Table] = Field(default=[])
    """Rules that rename users, applied in order."""
    service: ServiceSettings = Field(default_factory=ServiceSettings)
    """For `indexfeed serve`."""
    cluster: ClusterSettings | None = None
    """Lets workers on other machines read the sources."""
    plugins: list[PluginSettings] = Field(default=[])
    """Functions that see each new or changed document, applied in order."""
