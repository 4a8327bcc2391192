"""`indexfeed search`."""

import html
import re
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from indexfeed.cli import output
from indexfeed.cli.invocation import OK, Anonymous, Invocation, User

if TYPE_CHECKING:
    from indexfeed.job.components import Components
    from indexfeed.model.access.reader import Reader
    from indexfeed.model.contracts.search import FoundPassage, Hit


def search(
    call: Invocation,
    query: Annotated[list[str], typer.Argument(help='Words, "a phrase", field:value, field:[1 TO 5], or * for all.')],
    user: User = None,
    anonymous: Anonymous = False,
    limit: Annotated[int, typer.Option(help="How many hits to show.")] = 10,
    offset: Annotated[int, typer.Option(help="How many hits to skip.")] = 0,
    sort: Annotated[str | None, typer.Option(metavar="FIELD", help="Sort by FIELD, or by FIELD:desc.")] = None,
    facet: Annotated[list[str] | None, typer.Option(metavar="FIELD", help="Count the hits by FIELD.")] = None,
    mode: Annotated[
        Literal["all", "best"], typer.Option(help="all: require every word. best: rank for a question.")
    ] = "all",
) -> int:
    """Search the index: all of it, or only what one user may read."""
    from indexfeed.job.identity.reader import choose_reader
    from indexfeed.model.content.standard_fields import as_text
    from indexfeed.query.search import search

    with call.components() as components:
        reader = choose_reader(components, user, anonymous)
        results = search(components, " ".join(query), reader, limit, offset, sort, facet or (), mode=mode)
        give_notices(components, reader, results.notes, has_hits=bool(results.total))
    if call.json:
        output.json(results)
        return OK
    shown = len(results.hits)
    page = f", showing {offset + 1:,} to {offset + shown:,}" if 0 < shown < results.total else ""
    output.line(f"{results.total:,} {'hit' if results.total == 1 else 'hits'}{page}")
    if results.suggestion:
        output.line("Did you mean: ", output.text(results.suggestion, "bold"))
    for hit in results.hits:
        cite(hit)
        pieces = [html.unescape(piece) for piece in re.split("</?b>", hit.snippet)]
        if hit.snippet and "".join(pieces) != hit.title:
            output.line("  ", *(output.text(piece, "bold yellow" if at % 2 else "") for at, piece in enumerate(pieces)))
        elif not hit.title:
            output.line("  ", ", ".join(f"{name}: {as_text(value)}" for name, value in hit.fields.items())[:200])
    for name, values in results.facets.items():
        output.line()
        output.table([name, "hits", "to narrow, add"], ([one.value, one.count, one.query] for one in values))
    return OK


def cite(found: "Hit | FoundPassage") -> None:
    output.line()
    output.line(output.text(found.title or "(no title)", "bold"), output.text(f"  {found.source} {found.id}", "dim"))
    if found.url:
        output.line(output.text(f"  {found.url}", "cyan"))
    if place := ", ".join(filter(None, [f"page {found.page:,}" if found.page else None, found.heading])):
        output.line(output.text(f"  {place}", "dim"))


def give_notices(components: "Components", reader: "Reader | None", notes: list[str], has_hits: bool) -> None:
    from indexfeed.job.identity.notices import reader_notices

    for notice in [*reader_notices(components, reader), *notes]:
        output.notice(notice)
    if not has_hits and not components.target.markers():
        output.notice(
            "the index has no documents of this job; run `indexfeed sync`, or `indexfeed check` if you already did"
        )
