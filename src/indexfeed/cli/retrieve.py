"""`indexfeed retrieve`."""

from typing import Annotated

import typer

from indexfeed.cli import output
from indexfeed.cli.invocation import OK, Anonymous, Invocation, User
from indexfeed.cli.search import cite, give_notices


def retrieve(
    call: Invocation,
    question: Annotated[list[str], typer.Argument(help="A question. Phrases and fields in it must match.")],
    user: User = None,
    anonymous: Anonymous = False,
    limit: Annotated[int, typer.Option(help="How many passages to show.")] = 10,
    per_document: Annotated[int | None, typer.Option(metavar="N", help="At most N passages of one document.")] = None,
    filter: Annotated[str | None, typer.Option(metavar="QUERY", help="Only from the documents that match.")] = None,
) -> int:
    """Find the passages that best answer a question, with their pages and headings."""
    from indexfeed.job.identity.reader import choose_reader
    from indexfeed.query.search import retrieve

    with call.components() as components:
        reader = choose_reader(components, user, anonymous)
        found = retrieve(components, " ".join(question), reader, limit, per_document, filter)
        give_notices(components, reader, found.notes, has_hits=bool(found.passages))
    if call.json:
        output.json(found)
        return OK
    output.line(f"{len(found.passages):,} {'passage' if len(found.passages) == 1 else 'passages'}")
    for passage in found.passages:
        cite(passage)
        output.line("  ", " ".join(passage.text.split()))
    return OK
