"""The settings of the `sql` source."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from indexfeed.clients.sql.settings import QuerySettings, SqlText
from indexfeed.model.contracts.source import SourceSettings
from indexfeed.model.settings.base import JobPath, Name, Names, Settings, seconds
from indexfeed.model.settings.link import Link
from indexfeed.model.settings.schedule import Zone
from indexfeed.sources.sql.plan.timestamps import STAMP

_VALUES_REVISION = 2
"""Raise it when the same row makes another document. No version column or range checksum would show that."""


class ColumnMap(Settings):
    content: Names | None = None
    """The main text, or a BLOB to extract it from. Several columns are joined; a second BLOB becomes a member."""
    title: str | None = None
    """The title. In ranking, it weighs more than the content."""
    item_type: str | None = None
    """What kind of thing it is."""
    mime_type: str | None = None
    """Its media type."""
    extension: str | None = None
    """Its file extension."""
    preview_url: str | None = None
    """An absolute URL of a preview."""
    url: str | None = None
    """The absolute URL that a hit leads to."""
    keywords: str | None = None
    """A list, or text split at commas."""
    languages: str | None = None
    """A list, or text split at commas."""
    author: str | None = None
    """Who wrote it."""
    contributors: str | None = None
    """A list, or text split at commas."""
    created: str | None = None
    """A date, a timestamp, ISO 8601 text, or seconds or milliseconds since 1970."""
    modified: str | None = None
    """As `created`."""
    breadcrumbs: str | None = None
    """A list of absolute URLs, or text split at commas."""


class MergeSettings(Settings):
    include: Names = Field(default=[])
    """Only these columns list their values; every other keeps its first. It overrides `skip`."""
    skip: Names = Field(default=[])
    """These columns keep their first value."""
    attribute: str | None = None
    """The column that holds a field's name in each row."""
    value: str | None = None
    """The column that holds that field's value."""

    @model_validator(mode="after")
    def _pivot_stands_alone(self) -> Self:
        if (self.attribute is None) != (self.value is None):
            raise ValueError("set both attribute and value, or neither")
        if self.attribute and (self.include or self.skip):
            raise ValueError(f"attribute and value cannot be combined with {'include' if self.include else 'skip'}")
        if self.attribute and self.attribute.lower() == str(self.value).lower():
            raise ValueError("attribute and value must be different columns")
        return self


def _switch(value: object) -> object:
    if not isinstance(value, bool | dict):
        raise ValueError('write true, or a table such as { include = ["tag"] }')
    if isinstance(value, bool):
        return {} if value else None
    return value


class ChildSettings(SqlText):
    parent: Names = Field(min_length=1)
    """The column, or columns, that hold the parent's id. The query selects them `IN (:ids)`."""
    id: Names = Field(default=[])
    """Makes each row a document of its own, identified by these columns, with its parent's permissions."""
    map: ColumnMap = Field(default_factory=ColumnMap)
    """With `id`: the column for each standard field."""
    link: Link | None = None
    """With `id`: a template for `url`."""
    version: str | None = None
    """A column that changes whenever its row does. The other columns are then read only after a change."""

    @model_validator(mode="after")
    def _only_documents_are_mapped(self) -> Self:
        if not self.id and (self.link or self.map.model_fields_set):
            raise ValueError("map and link need id; without it, name this query's columns in the source's own map")
        return self


def _overlap(value: object) -> timedelta | int:
    if type(value) is int and value >= 0:
        return value
    if not isinstance(value, str):
        raise ValueError('write a duration such as "5m", or a whole number if the cursor is a counter')
    return timedelta(seconds=min(seconds(value), 10**10))


Overlap = Annotated[
    timedelta | int, PlainValidator(_overlap), PlainSerializer(str), WithJsonSchema({"type": ["string", "integer"]})
]


class ChangesSettings(Settings):
    cursor: str
    """A timestamp or counter column that rises whenever its row changes. Or `%TIMESTAMP%`, which the query holds."""
    overlap: Overlap | None = None
    """How far behind the cursor to look, for slow transactions. By default `"5m"`, or 1000 for a counter."""
    deleted: str | None = None
    """A column that is true, or holds a date, in a deleted row. Every sync leaves those rows out."""
    deletes_query: str | None = None
    """A query for the ids that were deleted. `:since` in it is the cursor, less the overlap."""
    deletes_query_file: JobPath | None = None
    """A file that holds that query instead."""

    @model_validator(mode="after")
    def _one_query(self) -> Self:
        if self.deletes_query is not None and self.deletes_query_file:
            raise ValueError("set either deletes_query or deletes_query_file")
        return self


class RangeSettings(SqlText):
    size: int = Field(default=1000, ge=1)
    """How many of its rows make one range. The source's query takes their first and last as `:min1` and `:max1`."""


class TraceSettings(Settings):
    columns: Names = Field(min_length=1)
    """The table's column, or columns, that hold the id of the document that a row belongs to."""
    query: str | None = None
    """If they hold something else: a query for the ids that belong to those values, which it selects `IN (:ids)`."""
    query_file: JobPath | None = None
    """A file that holds that query instead."""

    @model_validator(mode="after")
    def _one_query(self) -> Self:
        if self.query is not None and self.query_file:
            raise ValueError("set either query or query_file")
        return self

    @property
    def has_query(self) -> bool:
        return self.query is not None or self.query_file is not None


TableTrace = Annotated[
    TraceSettings,
    BeforeValidator(
        lambda value: value if isinstance(value, dict) else {"columns": value},
        json_schema_input_type=str | list[str] | TraceSettings,
    ),
]


class SqlSettings(QuerySettings, SourceSettings):
    mode: Literal["single", "batched", "row"] = "single"
    """`single`: `query` returns every row. `batched`: those `IN (:ids)`. `row`: the one `= :id`."""
    ids_query: str | None = None
    """In the modes `batched` and `row`: the query that lists every id."""
    ids_query_file: JobPath | None = None
    """A file that holds that query instead."""
    version: str | None = None
    """The column of `ids_query` that changes whenever its row does. By default, one called `version`, if any."""
    id: Names = Field(min_length=1)
    """The column, or columns, that identify a row. Key attributes can stand in for it."""
    map: ColumnMap = Field(default_factory=ColumnMap)
    """The column for each standard field. A column that has a standard field's name needs no entry."""
    merge: Annotated[MergeSettings | None, BeforeValidator(_switch, json_schema_input_type=bool | MergeSettings)] = None
    """Makes one document of the rows that share an id: `true`, or a table."""
    group: str | None = None
    """Makes one document of the rows that share this column's value, which becomes its id."""
    other_columns: bool = True
    """If false, a column that neither `map` nor `attributes` names is left out."""
    ranges: RangeSettings | None = None
    """A query for keys. The source's query is then run for one range of them at a time."""
    children: dict[Name, ChildSettings] = Field(default={})
    """Further queries whose rows belong to this one's, by name."""
    timezone: Zone | None = None
    """The zone of timestamps that have none, such as `Europe/Berlin`. Without it, they are compared as UTC."""
    change_detection: Literal["hash", "checksum"] = "hash"
    """`hash` reads and hashes every row. `checksum` has the database sum up ranges, and reads those that differ."""
    changes: ChangesSettings | None = None
    """How a run of only the changes (`--changes`) finds changed rows without reading the others."""
    partitions: int = Field(default=1, ge=1, le=1000)
    """How many ranges of keys are read in parallel, and can resume alone."""
    trace: dict[str, TableTrace] = Field(default={}, exclude=True)
    """With `live`: how a changed row leads to ids, by the name of a table for which the queries do not show that."""

    @model_validator(mode="before")
    @classmethod
    def _id_from_keys(cls, table: Any) -> Any:
        declared = table.get("attributes") if isinstance(table, dict) else None
        tables = {n: one for n, one in declared.items() if isinstance(one, dict)} if isinstance(declared, dict) else {}
        keys = [one.get("field", name) for name, one in tables.items() if one.get("key")]
        return {"id": keys, **table} if keys else table

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.link and self.map.url:
            raise ValueError("link and map.url both say where the url comes from; keep one")
        ids_queries = (self.ids_query is not None) + (self.ids_query_file is not None)
        if self.mode == "single" and (ids_queries or self.version):
            raise ValueError(f'{"ids_query" if ids_queries else "version"} needs mode = "batched" or "row"')
        if self.mode != "single" and ids_queries != 1:
            raise ValueError(f'with mode = "{self.mode}", set either ids_query or ids_query_file')
        if self.group:
            if self.mode != "single":
                raise ValueError('group needs mode = "single"')
            for role, names in (("id", self.id), ("content", self.map.content or ["content"])):
                if self.group.lower() in map(str.lower, names):
                    advice = "; to merge the rows that share an id, write merge = true" if role == "id" else ""
                    raise ValueError(f"group must not be the {role} column{advice}")
        for name, child in self.children.items():
            if len(child.parent) != len(self.key):
                raise ValueError(f"children.{name}.parent must name a column for each of {', '.join(self.key)}")
        for name, trace in self.trace.items():
            if not trace.has_query and len(trace.columns) != len(self.key):
                raise ValueError(f"trace.{name} must name a column for each of {', '.join(self.key)}, or have a query")
        if self.ranges and not (self.is_plain and self.partitions == 1 and self.change_detection == "hash"):
            raise ValueError("ranges cannot be combined with a mode, merge, group, children, partitions or checksums")
        if self.ranges and self.changes:
            raise ValueError("ranges cannot be combined with changes")
        has_keys_or_hashes = any(one.key or one.hash for one in self.attributes.values())
        if has_keys_or_hashes and (self.changes or self.change_detection != "hash"):
            setting = "changes" if self.changes else 'change_detection = "checksum"'
            raise ValueError(f"{setting} cannot be combined with key or hash attributes; set id, and leave hash out")
        return self

    @property
    def key(self) -> list[str]:
        """The columns that make a document's id."""
        return [self.group] if self.group else self.id

    @property
    def is_stamped(self) -> bool:
        """The query itself says which rows have changed since a time."""
        return self.changes is not None and self.changes.cursor.upper() == STAMP

    @property
    def merges(self) -> bool:
        return bool(self.merge or self.group)

    @property
    def is_plain(self) -> bool:
        """Whether each document is made from exactly one row of one query."""
        return self.mode == "single" and not (self.merges or self.children)

    def needs_every_row(self, plugins_keep_out: bool) -> bool:
        """Whether a missed row could widen a document's access. Rows with one id also narrow one another's allows."""
        rows_decide = plugins_keep_out or bool(self.acl and self.acl.fields())
        return rows_decide and bool(self.merges or self.children)

    def shape(self) -> object:
        # What the query returns is in each row's hash, so rewording it or moving the database fetches nothing.
        own = self.model_dump(mode="json", include={"map", "link", "merge", "group", "timezone"}, exclude_none=True)
        if not self.other_columns:
            own["other_columns"] = False
        children = {name: one.model_dump(include={"id", "map", "link"}) for name, one in self.children.items()}
        return [own, children, _VALUES_REVISION]
