"""Checks what an exposure report is asked for. Unlike making the report, this needs no NumPy."""

from collections.abc import Sequence

from indexfeed.job.components import Components
from indexfeed.model.contracts.target import Searchable
from indexfeed.query.parser import parse


def check_request(components: Components, query: str, sources: Sequence[str]) -> None:
    """Raises JobError for the mistakes that are quick to find."""
    file = components.file
    file.require_sources(sources, {*components.ledger.sources(), *file.sources})
    if query:
        parse(query)
        if not issubclass(file.target.extension, Searchable):
            raise file.error("target.type", f'a "{file.target.type}" target cannot be searched; leave the query out')
