"""`indexfeed explain`."""

from typing import Annotated

import typer

from indexfeed.cli import output
from indexfeed.cli.invocation import OK, Anonymous, Invocation, User


def explain(
    call: Invocation,
    source: Annotated[str, typer.Argument(help="The source's name.")],
    id: Annotated[str, typer.Argument(help="The document's id, path, address or file name.")],
    user: User = None,
    anonymous: Anonymous = False,
) -> int:
    """Say why a document is or is not in the index, and why a user can or cannot see it."""
    from indexfeed.job.identity.reader import choose_reader
    from indexfeed.query.explain import explain

    with call.components() as components:
        reader = choose_reader(components, user, anonymous)
        found = explain(components, source, id, reader)
    for notice in found.notes or ():
        output.notice(notice)
    if call.json:
        output.json(found)
        return OK
    output.line(f"{source} {found.id or id}: ", output.text(found.state, "bold"))
    output.line(f"  {found.reason}")
    for candidate in found.candidates or ():
        output.line(f"    {candidate}")
    names = found.names or {}
    if found.allow is not None:
        output.line(f"  allow: {', '.join(names.get(one, one) for one in found.allow) or 'nobody'}")
    if found.deny:
        output.line(f"  deny: {', '.join(names.get(one, one) for one in found.deny)}")
    if found.visible is not None:
        verdict = output.text(found.verdict(), "green" if found.visible else "red")
        output.line(f"  {user or 'somebody anonymous'} ", verdict, f": {found.access}")
    for step in found.chain or ():
        output.line(f"    {step}")
    return OK
