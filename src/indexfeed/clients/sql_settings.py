"""The settings that the `sql` source and the `sql` directory share, and running their query."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from pydantic import model_validator

from indexfeed.clients.sql_rows import BadQuery, Rows, select
from indexfeed.clients.sql_url import parse_url
from indexfeed.clients.text_file import read_text
from indexfeed.model.context import Context
from indexfeed.model.settings import JobPath, Secret, Settings


class QuerySettings(Settings):
    url: Secret
    """The database: `sqlite:///FILE` or `postgresql://USER@HOST/DATABASE`."""
    username: str | None = None
    """Replaces the user in `url`."""
    password: Secret | None = None
    """Replaces the password in `url`."""
    query: str | None = None
    """One SELECT. It is sent exactly as written."""
    query_file: JobPath | None = None
    """A file that holds the query instead."""

    @model_validator(mode="after")
    def _one_query(self) -> Self:
        if (self.query is None) == (self.query_file is None):
            raise ValueError("set either query or query_file")
        return self


@contextmanager
def run_query(settings: QuerySettings, context: Context) -> Iterator[Rows]:
    """The query's rows. A mistake in the settings is raised with its key."""
    password = context.reveal("password", settings.password) if settings.password else None
    try:
        url = parse_url(context.reveal("url", settings.url), context.folder, settings.username, password)
    except ValueError as error:
        raise context.error("url", str(error)) from None
    try:
        query = read_text(settings.query_file, limit_mb=1) if settings.query_file else settings.query
    except ValueError as error:
        raise context.error("query_file", f"{settings.query_file} {error}") from None
    try:
        with select(url, query or "") as rows:
            yield rows
    except BadQuery as error:
        hint = " (the query holds no-break spaces, as pasted text may)" if "\xa0" in (query or "") else ""
        raise context.error("query_file" if settings.query_file else "query", f"{error}{hint}") from None


def find_column(rows: Rows, name: str, key: str, context: Context) -> int:
    """The position of the column that the setting `key` names, in any letter case."""
    names = [column.name for column in rows.columns]
    found = [at for at, other in enumerate(names) if other.lower() == name.lower()]
    found = [at for at in found if names[at] == name] or found
    if not found:
        raise context.error(key, f'the query has no column "{name}" (it has {", ".join(names)})')
    if len(found) > 1:
        raise context.error(key, f'the query has several columns called "{name}"; rename all but one with AS')
    return found[0]
