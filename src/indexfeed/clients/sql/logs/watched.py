"""What is looked for in a log: the tables behind some queries, and what a change to each one means."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from indexfeed.clients.sql.logs.tracing import ColumnsOf, Query, TableName, Trace, query_of

_LEDGER_TABLES = "indexfeed_"
"""The ledger may be in the followed database. If its writes started passes, those would never end."""


class Reading(NamedTuple):
    """One query of a source or directory."""

    setting: str
    text: str
    key: Sequence[str] = ()
    """The returned columns that make a document's id. Without them, no change is traced."""
    is_own: bool = False
    """Its rows are the documents, and not their children."""


class Wanted(NamedTuple):
    readings: Sequence[Reading]
    traces: Mapping[str, Trace] = {}
    """The job's own, by the table's name as it is written there."""
    publication: str = ""


class Cascade(NamedTuple):
    """A foreign key by which a change to one table changes another, and the log does not show that."""

    child: str
    columns: tuple[str, ...]
    """Of the parent."""
    on_delete: bool
    on_update: bool


@dataclass
class WatchedTable:
    label: str
    """Its name in messages and statements."""
    traces: list[Trace] | None
    """None if any change to it needs a pass."""
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The database's description of each column, in their order."""
    cascades: list[Cascade] = field(default_factory=list)
    needs_pass: bool = False
    """It may also be read in ways that are not traced."""
    without_old: set[str] = field(default_factory=set)
    """Columns whose old values the log lacks, although it says otherwise."""

    def key_columns(self) -> set[str]:
        return {name for one in (*(self.traces or ()), *self.cascades) for name in one.columns}

    def add(self, traces: Sequence[Trace] | None) -> None:
        """For a further way in which it is read."""
        self.traces = None if traces is None or self.traces is None else sorted({*self.traces, *traces})


@dataclass
class Watched:
    """It compares equal for as long as the schema and the server's settings stay the same."""

    tables: dict[TableName, WatchedTable] = field(default_factory=dict)
    everything: str | None = None
    """Why a change to any other table needs a pass too."""
    unwatched: str | None = None
    """Why some changes never reach the log."""
    missing: list[str] = field(default_factory=list)
    """The statements and settings that are lacking."""
    is_possible: bool = True
    """False if without those there is no log to follow at all."""
    advice: list[str] = field(default_factory=list)
    definitions: list[object] = field(default_factory=list)
    """Whatever else a query's result depends on."""

    def watch(self, name: TableName, label: str, traces: Sequence[Trace] | None) -> WatchedTable:
        table = self.tables.setdefault(name, WatchedTable(label, []))
        table.add(traces)
        return table

    def table(self, name: TableName) -> WatchedTable | None:
        """What a change to this table means. None if it means nothing."""
        table = self.tables.get(name)
        if not self.everything or name.name.startswith(_LEDGER_TABLES):
            return table
        # Its keys still let a change of the document's own rows overtake the pass.
        return replace(table, needs_pass=True) if table else WatchedTable(name.name, None)

    def notes(self) -> list[str]:
        notes = []
        for table in self.tables.values():
            if table.traces is None:
                notes.append(f"{table.label}: a change starts a whole pass")
            elif table.traces:
                ways = sorted({", ".join(trace.columns) for trace in table.traces})
                notes.append(f"{table.label}: a change is traced by {' and by '.join(ways)}")
            notes += [
                f"{table.label}: a change that cascades to {one.child} starts a whole pass" for one in table.cascades
            ]
        if self.everything:
            notes.append(f"a change to any table starts a whole pass, as {self.everything}")
        return notes + self.advice


def parse_all(wanted: Wanted, backend: str, watched: Watched) -> list[Query]:
    """Notes in `watched` what follows from the queries' texts alone."""
    queries = [query_of(reading.text, backend) for reading in wanted.readings]
    for reading, query in zip(wanted.readings, queries, strict=True):
        watched.definitions.append(reading)
        if not query.is_understood:
            watched.everything = f"the tables behind {reading.setting} are not known"
        if query.unlogged_input:
            watched.unwatched = f"{reading.setting} depends on {query.unlogged_input}, which no log shows"
    return queries


def traces_of(
    wanted: Wanted, queries: Sequence[Query], columns_of: ColumnsOf
) -> list[tuple[TableName, list[Trace] | None]]:
    """For each time that a table is named."""
    pairs = zip(wanted.readings, queries, strict=True)
    found = (one for reading, query in pairs for one in query.traces(reading.key, reading.is_own, columns_of))
    return [(name, trace and [trace]) for name, trace in found]


def as_spelt(trace: Trace, columns: Sequence[str], fail: Callable[[str], Exception]) -> Trace:
    """With its columns as the table spells them."""
    by_lower = {name.lower(): name for name in columns} | {name: name for name in columns}
    for name in trace.columns:
        if name not in by_lower and name.lower() not in by_lower:
            raise fail(f'the table has no column "{name}" (it has {", ".join(columns)})')
    return trace._replace(columns=tuple(by_lower.get(name) or by_lower[name.lower()] for name in trace.columns))
