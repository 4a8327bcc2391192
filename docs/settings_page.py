"""Prints settings.md from the settings models: `make docs`."""

from pydantic_core import PydanticUndefined
from tomlkit import item

from indexfeed.access.file_directory import FileDirectorySettings
from indexfeed.access.replace_aliaser import ReplaceSettings
from indexfeed.access.sql_directory import SqlDirectorySettings
from indexfeed.job.settings import JobSettings
from indexfeed.model.acl_rule import AclSettings
from indexfeed.model.source import SourceSettings
from indexfeed.pipeline.plugin import PluginSettings
from indexfeed.sources.sql.settings import ColumnMap, SqlSettings
from indexfeed.targets.jsonl import JsonlSettings
from indexfeed.targets.local.settings import FieldSettings, LocalSettings

SECTIONS = {
    "Top level": JobSettings,
    "Every source": SourceSettings,
    "A source's `acl`": AclSettings,
    'Source `type = "sql"`': SqlSettings,
    "A sql source's `map`": ColumnMap,
    'Target `type = "local"`': LocalSettings,
    "A local target's `fields.NAME`": FieldSettings,
    'Target `type = "jsonl"`': JsonlSettings,
    'Directory `type = "sql"`': SqlDirectorySettings,
    'Directory `type = "file"`': FileDirectorySettings,
    'Aliaser `type = "replace"`': ReplaceSettings,
    "Plug-ins": PluginSettings,
}


def page():
    lines = ["# Settings", "", "`make docs` writes this page from the models that `indexfeed schema` also prints."]
    for heading, model in SECTIONS.items():
        lines += ["", f"## {heading}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        for key, field in model.model_fields.items():
            if model is not SqlSettings or key not in SourceSettings.model_fields:
                empty = field.default in (None, [], {}, PydanticUndefined)
                default = "required" if field.is_required() else "" if empty else f"`{item(field.default).as_string()}`"
                lines.append(f"| `{key}` | {default} | {field.description} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
