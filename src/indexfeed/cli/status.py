"""`indexfeed status`."""

from typing import Annotated

import typer

from indexfeed.cli import output
from indexfeed.cli.invocation import OK, Invocation, Sources

_COUNTS = ("documents", "pending", "failed", "skipped", "held", "hidden", "unmapped")


def status(
    call: Invocation,
    sources: Sources = None,
    limit: Annotated[int, typer.Option(min=0, help="How many held ids to list for each source.")] = 100,
) -> int:
    """Count each source's documents, and list the deletes that wait for approval."""
    from indexfeed.query.status import status

    with call.components() as components:
        found = status(components, sources or (), limit)
    if call.json:
        output.json(found)
        return OK
    output.table(
        ["source", *_COUNTS, "last good run"],
        (
            [
                name if one.in_job else f"{name} (removed)",
                *(getattr(one, c) for c in _COUNTS),
                one.last_good_run or "never",
            ]
            for name, one in found.sources.items()
        ),
    )
    for name, directory in found.directories.items():
        output.line(
            f"directory {name}: {directory.memberships:,} memberships, read {directory.last_good_run or 'never'}",
            output.text(", stale" if directory.stale else "", "yellow"),
            output.text(f", {directory.held:,} lost memberships held" if directory.held else "", "yellow"),
        )
    followed = [(name, one.live) for name, one in found.sources.items()]
    for name, live in [*followed, *((f"directory {name}", one.live) for name, one in found.directories.items())]:
        if live:
            colour = {"ok": "green", "partial": "yellow", "failed": "red"}[live.health]
            why = f"; {live.reason}" if live.reason else ""
            lag = "" if live.state == "stopped" else f", lag {live.lag:.1f}s"
            output.line(f"{name} is live: ", output.text(live.state, colour), lag, why)
    if found.without_vectors is not None:
        output.line(f"documents that wait for their vectors: {found.without_vectors:,}")
    for name, one in found.sources.items():
        if one.no_text:
            causes = ", ".join(f"{count:,} {cause}" for cause, count in one.no_text.items())
            output.line(f"without text in {name}: {causes}; `indexfeed failures {name} --no-text` lists them")
    for name, one in found.sources.items():
        if one.held_ids:
            more = f", and {rest:,} more (--limit)" if (rest := one.held - len(one.held_ids)) else ""
            output.line()
            output.line(f"held in {name}: {', '.join(one.held_ids)}{more}")
    return OK
