"""`indexfeed forget`."""

from typing import Annotated

import typer

from indexfeed.cli import output
from indexfeed.cli.invocation import OK, Invocation
from indexfeed.cli.running import watched
from indexfeed.model.counting import counted
from indexfeed.model.errors import JobError


def forget(
    call: Invocation,
    source: Annotated[str | None, typer.Argument(help="The source's name.", show_default=False)] = None,
    ids: Annotated[list[str] | None, typer.Argument(help="The documents' ids.", show_default=False)] = None,
    anyway: Annotated[bool, typer.Option("--anyway", help="Also keep out an id that is not known.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Let syncs index these ids again.")] = False,
    finish: Annotated[bool, typer.Option("--finish", help="Only finish the erasing of what was forgotten.")] = False,
) -> int:
    """Erase a document from the index and from the job's state, and keep it out of later syncs."""
    from indexfeed.operations import forget as forgetting
    from indexfeed.operations.erasing import Erased
    from indexfeed.sync.control.options import Interrupted

    if finish and (source or undo):
        raise JobError("--finish takes no source, id or --undo")
    if not finish and not (source and ids):
        raise JobError("name the source and the document: indexfeed forget SOURCE ID")
    try:
        with watched() as control:
            if source and ids and undo:
                forgetting.allow_again(call.job_file(), source, ids, control)
                erased = Erased()
            elif source and ids:
                erased = forgetting.forget(call.job_file(), source, ids, control, anyway)
            else:
                erased = forgetting.erase_forgotten(call.job_file(), control)
    except Interrupted:
        if not undo:
            output.notice("it is kept out, but not yet erased everywhere; run `indexfeed forget --finish`")
        raise KeyboardInterrupt from None
    if call.json:
        output.json(erased)
    elif undo:
        output.line("No longer kept out. The next complete sync indexes what the source still has.")
    else:
        output.line(f"Erased {counted(erased.documents, 'document')}. Later syncs keep out what was forgotten.")
    for note in erased.notes:
        output.notice(note)
    return OK
