"""`indexfeed exposure`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from indexfeed.cli import output
from indexfeed.cli.invocation import OK, Invocation
from indexfeed.model.counting import counted
from indexfeed.model.errors import JobError

if TYPE_CHECKING:
    from indexfeed.query.exposure.results import Exposure, Readers


def exposure(
    call: Invocation,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[QUERY]", help="Only the hits of this search.", show_default=False)
    ] = None,
    query: Annotated[str | None, typer.Option("--query", metavar="QUERY", help="The same as QUERY.")] = None,
    source: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this source. May be repeated.")] = None,
    limit: Annotated[int, typer.Option(help="How many documents, and how many folders, to list.")] = 20,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV for a spreadsheet.")] = False,
) -> int:
    """List the documents and folders that the most people can read, and why."""
    from indexfeed.query.exposure.report import exposure
    from indexfeed.query.exposure.spreadsheet import as_csv

    if words and query is not None:
        raise JobError("give the query once: as an argument, or with --query")
    if csv and call.json:
        raise JobError("choose --csv or --json, not both")
    with call.components() as components:
        report = exposure(components, query or " ".join(words or ()), source or (), limit)
    if call.json:
        output.json(report)
        return OK
    if csv:
        _write(as_csv(report))
    else:
        _show(report)
    for notice in [*report.notes, *_cut_short(report)]:
        output.notice(notice)
    return OK


def _write(table: bytes) -> None:
    if sys.stdout.isatty():
        for row in table.decode("utf-8-sig").split("\r\n"):
            output.line(row)
    else:
        sys.stdout.buffer.write(table)
        sys.stdout.buffer.flush()


def _show(report: "Exposure") -> None:
    output.line(
        f"{counted(report.total, 'hit' if report.query else 'document')}: {report.public:,} public, "
        f"{report.closed:,} that nobody can read. The directories know {counted(report.people, 'person', 'people')}."
    )
    if report.documents:
        output.line()
        output.table(
            ["readers", "source", "document", "title", "why"],
            ([_count(one.readers), one.source, one.id, one.title or "", one.readers.why] for one in report.documents),
        )
    if report.folders:
        rows = []
        for one in report.folders:
            share = f"{one.exposed:,} of {one.total:,}"
            rows.append([_count(one.readers), one.source, one.folder or "(all)", share, one.readers.why])
        output.line()
        output.table(["readers", "source", "folder", "that open", "why"], rows)


def _count(readers: "Readers") -> int | str:
    if readers.people is None:
        return "public"
    return f"{readers.people:,}+" if readers.at_least else readers.people


def _cut_short(report: "Exposure") -> list[str]:
    lists = (report.documents, report.total_documents, "document"), (report.folders, report.total_folders, "folder")
    return [
        f"this lists {len(listed):,} of {counted(total, kind)}; --limit lists more"
        for listed, total, kind in lists
        if len(listed) < total
    ]
