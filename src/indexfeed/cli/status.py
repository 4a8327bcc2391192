"""`indexfeed status`."""

from typing import Annotated

import typer

from indexfeed.cli import output
from indexfeed.cli.invocation import OK, Invocation, Sources
from indexfeed.model.counting import counted

_COUNTS = ("documents", "pending", "failed", "skipped", "held", "hidden", "unmapped")


def status(
    call: Invocation,
    sources: Sources = None,
    limit: Annotated[int, typer.Option(min=0, help="How many held ids to list for each source.")] = 100,
) -> int:
    """Show each source's health and counts, and list the deletes that wait for approval."""
    from indexfeed.query.status import status

    with call.components() as components:
        found = status(components, sources or (), limit)
    if call.json:
        output.json(found)
        return OK
    rows = []
    for name, one in found.sources.items():
        counts = [getattr(one, count) for count in _COUNTS]
        shown_name = name if one.in_job else f"{name} (removed)"
        rows.append([shown_name, output.status(one.health), *counts, one.last_complete_run or "never"])
    output.table(["source", "health", *_COUNTS, "last complete run"], rows)
    for name, directory in found.directories.items():
        memberships = counted(directory.memberships, "membership")
        output.line(f"directory {name}: {memberships}, read {directory.last_good_run or 'never'}")
    concerns = {name: one.concerns for name, one in found.sources.items()}
    concerns |= {f"directory {name}": one.concerns for name, one in found.directories.items()}
    for name, some in [*concerns.items(), ("the target", found.target.concerns)]:
        for concern in some:
            colour = "red" if concern.health == "failed" else "yellow"
            output.line(f"{name}: ", output.text(concern.reason, colour), f": {concern.error}" if concern.error else "")
    followed = [(name, one.live) for name, one in found.sources.items()]
    for name, live in [*followed, *((f"directory {name}", one.live) for name, one in found.directories.items())]:
        if live:
            colour = {"ok": "green", "partial": "yellow", "failed": "red"}[live.health]
            lag = "" if live.state == "stopped" else f", lag {live.lag:.1f}s"
            output.line(f"{name} is live: ", output.text(live.state, colour), lag)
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
