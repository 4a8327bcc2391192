"""`indexfeed backup` and `restore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from indexfeed.cli import output
from indexfeed.cli.invocation import OK, Invocation, exit_status
from indexfeed.model.counting import counted

if TYPE_CHECKING:
    from indexfeed.operations.backup.archive import Contents

_CATCHING_UP = "Run `indexfeed sync` to catch up with the sources."
_GOING_BACK = (
    "The state has an earlier version's format. To go back, run that version's `indexfeed sync`. "
    "This version's `sync` and its other commands migrate the state, and the earlier one then refuses it."
)


def backup(
    call: Invocation, file: Annotated[Path, typer.Argument(help="The file to write.", show_default=False)]
) -> int:
    """Save the job's state as one file, with its pushed documents and tokens. Safe while anything else runs."""
    from indexfeed.operations.backup.saving import backup

    done = backup(call.job_file(), file)
    if call.json:
        output.json(done)
    else:
        output.line(f"Wrote {file} ({done.size:,} bytes): {_parts(done)}.")
        _print_notes(done.notes)
    return OK


def restore(
    call: Invocation, file: Annotated[Path, typer.Argument(help="A file that backup wrote.", show_default=False)]
) -> int:
    """Put a backup in place of the job's state. Later pushes are kept, and what was revoked stays so."""
    from indexfeed.operations.backup.restoring import has_earlier_format, restore

    job_file = call.job_file()
    done = restore(job_file, file)
    if call.json:
        output.json(done)
    else:
        output.line(f"Restored the backup of {done.created}: {_parts(done)}.")
        _print_notes(done.notes)
        output.line(_GOING_BACK if has_earlier_format(job_file) else _CATCHING_UP)
    return exit_status(done.status, job_error=False)


def _parts(contents: "Contents") -> str:
    parts = [f"the ledger of {counted(sum(contents.documents.values()), 'document')}"]
    if contents.index_format:
        parts.append("the local index")
    if contents.has_vectors:
        parts.append("the vectors")
    parts += [counted(sum(contents.pushed.values()), "pushed document"), counted(contents.tokens, "token")]
    return ", ".join(parts)


def _print_notes(notes: list[str]) -> None:
    for note in notes:
        output.line(f"note: {note}")
