"""The settings of the `sql` source."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from indexfeed.clients.sql.settings import QuerySettings
from indexfeed.model.settings import Names, Settings
from indexfeed.model.source import SourceSettings


class ColumnMap(Settings):
    content: Names | None = None
    """The main text, or a BLOB to extract it from. Several columns are joined; a second BLOB becomes a member."""
    title: str | None = None
    """Weighs more than the content."""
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


class SqlSettings(QuerySettings, SourceSettings):
    mode: Literal["single"] = "single"
    """`single`: one query returns every row."""
    id: Names = Field(min_length=1)
    """The column, or columns, that identify a row. Key attributes can stand in for it."""
    map: ColumnMap = Field(default_factory=ColumnMap)
    """The column for each standard field. A column that has a standard field's name needs no entry."""

    @model_validator(mode="before")
    @classmethod
    def _id_from_keys(cls, table: Any) -> Any:
        declared = table.get("attributes") if isinstance(table, dict) else None
        tables = {n: one for n, one in declared.items() if isinstance(one, dict)} if isinstance(declared, dict) else {}
        keys = [one.get("field", name) for name, one in tables.items() if one.get("key")]
        return {"id": keys, **table} if keys else table

    @model_validator(mode="after")
    def _one_url(self) -> Self:
        if self.link and self.map.url:
            raise ValueError("link and map.url both say where the url comes from; keep one")
        return self

    def shape(self) -> object:
        # What the query returns is in each row's hash, so rewording it or moving the database fetches nothing.
        return [self.map.model_dump(exclude_none=True), self.link]
