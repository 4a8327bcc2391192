"""Prints settings.md from the settings models: `make docs`."""

from pydantic_core import PydanticUndefined
from tomlkit import item

from indexfeed.access.ldap.aliaser import LdapAliaserSettings
from indexfeed.access.ldap.settings import LdapDirectorySettings
from indexfeed.access.regex_aliasers import ExtractSettings, ReplaceSettings
from indexfeed.access.smb_directory import SmbDirectorySettings
from indexfeed.access.table_aliaser import TableSettings
from indexfeed.access.tables.file_directory import FileDirectorySettings
from indexfeed.access.tables.sql_directory import SqlDirectorySettings
from indexfeed.clients.connections.settings import SiteSettings
from indexfeed.clients.http.web_settings import WebClientSettings
from indexfeed.clients.ldap.settings import LdapSettings
from indexfeed.clients.sql.pool import PoolSettings
from indexfeed.clients.sql.settings import ConnectionSettings
from indexfeed.embedders.onnx import OnnxSettings
from indexfeed.embedders.openai import OpenAiSettings
from indexfeed.job.file.cluster_settings import ClusterSettings
from indexfeed.job.file.service_settings import ServiceSettings
from indexfeed.job.file.settings import JobSettings
from indexfeed.model.access.acl_rule import AclSettings
from indexfeed.model.contracts.directory import AliaserSettings, DirectorySettings
from indexfeed.model.contracts.embedder import EmbedderSettings
from indexfeed.model.contracts.source import SourceSettings
from indexfeed.model.settings.attribute import Attribute
from indexfeed.model.settings.descriptions import descriptions
from indexfeed.model.settings.extraction import ExtractionSettings
from indexfeed.pipeline.plugins.plugin import PluginSettings
from indexfeed.sources.connections.settings import ConnectionsSettings
from indexfeed.sources.feed.settings import FeedSettings
from indexfeed.sources.file_tree.settings import Include
from indexfeed.sources.files.settings import FilesRoot, FilesSettings
from indexfeed.sources.push.source import PushSettings
from indexfeed.sources.smb.settings import ShareAcl, SmbRoot, SmbSourceSettings
from indexfeed.sources.sql.settings import (
    ChangesSettings,
    ChildSettings,
    ColumnMap,
    MergeSettings,
    RangeSettings,
    SqlSettings,
)
from indexfeed.sources.web.settings import WebSettings
from indexfeed.targets.engines.settings import EngineSettings
from indexfeed.targets.graph.settings import GraphField, GraphSettings
from indexfeed.targets.jsonl import JsonlSettings
from indexfeed.targets.local.settings import FieldSettings, LocalSettings
from indexfeed.targets.opensearch.settings import OpenSearchSettings
from indexfeed.targets.sharepoint.settings import SharePointSettings
from indexfeed.targets.solr.settings import SolrSettings

SECTIONS = {
    "Top level": JobSettings,
    "`service`": ServiceSettings,
    "`cluster`": ClusterSettings,
    "Every source": SourceSettings,
    "A source's `acl`": AclSettings,
    "A source's `attributes.NAME`": Attribute,
    "A source's `extraction`": ExtractionSettings,
    'Source `type = "files"`': FilesSettings,
    "A files source's `path.NAME`": FilesRoot,
    "A table in `include`": Include,
    'Source `type = "smb"`': SmbSourceSettings,
    "An smb source's `path.NAME`": SmbRoot,
    "An smb source's `share_acl`": ShareAcl,
    'Sources `type = "web"`, `"feed"` and `"connections"`': WebClientSettings,
    'Only `"web"`': WebSettings,
    'Only `"feed"`': FeedSettings,
    'Source and directory `type = "connections"`': SiteSettings,
    'Only the source `"connections"`': ConnectionsSettings,
    'Source `type = "push"`': PushSettings,
    'Source `type = "sql"`': SqlSettings,
    "A sql source's `map`": ColumnMap,
    "A sql source's `merge`": MergeSettings,
    "A sql source's `children.NAME`": ChildSettings,
    "A sql source's `changes`": ChangesSettings,
    "A sql source's `ranges`": RangeSettings,
    "`connections.NAME`, or the same keys in a sql source or directory": ConnectionSettings,
    "A connection's `pool`": PoolSettings,
    'Target `type = "local"`': LocalSettings,
    "A local target's `fields.NAME`": FieldSettings,
    'Targets `type = "opensearch"`, `"elasticsearch"` and `"solr"`': EngineSettings,
    'Only `"opensearch"` and `"elasticsearch"`': OpenSearchSettings,
    'Only `"solr"`': SolrSettings,
    'Target `type = "sharepoint"`': SharePointSettings,
    'Target `type = "graph"`': GraphSettings,
    "Their `fields.NAME`; the last two only for graph": GraphField,
    'Target `type = "jsonl"`': JsonlSettings,
    "Every `embedding`": EmbedderSettings,
    'Embedding `type = "onnx"`': OnnxSettings,
    'Embedding `type = "openai"`': OpenAiSettings,
    "Every directory": DirectorySettings,
    'Directory `type = "sql"`': SqlDirectorySettings,
    'Directory `type = "file"`': FileDirectorySettings,
    'Directory `type = "smb"`': SmbDirectorySettings,
    "Every aliaser": AliaserSettings,
    'Aliaser `type = "table"`': TableSettings,
    'Aliaser `type = "replace"`': ReplaceSettings,
    'Directory and aliaser `type = "ldap"`': LdapSettings,
    'Only the directory `"ldap"`': LdapDirectorySettings,
    'Only the aliaser `"ldap"`': LdapAliaserSettings,
    'Aliaser `type = "extract"`': ExtractSettings,
    "Plug-ins": PluginSettings,
}


def page():
    lines = ["# Settings", "", "`make docs` writes this page from the models that `indexfeed schema` also prints."]
    for heading, model in SECTIONS.items():
        lines += ["", f"## {heading}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        for key, field in model.model_fields.items():
            if not is_inherited(model, key):
                lines.append(f"| `{key}` | {default_of(field)} | {field.description or descriptions(model)[key]} |")
    return "\n".join(lines) + "\n"


def is_inherited(model, key):
    if model in (SqlSettings, SqlDirectorySettings) and key in ConnectionSettings.model_fields:
        return True
    if model in (LdapDirectorySettings, LdapAliaserSettings):
        return key in LdapSettings.model_fields
    if model is not EngineSettings and issubclass(model, EngineSettings):
        return key in EngineSettings.model_fields
    shared = (SourceSettings, DirectorySettings, AliaserSettings, EmbedderSettings, SiteSettings, WebClientSettings)
    common = next(
        (base.model_fields[key] for base in shared if base in model.__mro__[1:] and key in base.model_fields), None
    )
    return common and common.default == model.model_fields[key].default


def default_of(field):
    if field.is_required():
        return "required"
    return "" if field.default in (None, [], {}, PydanticUndefined) else f"`{item(field.default).as_string()}`"


if __name__ == "__main__":
    print(page(), end="")
