"""`indexfeed sync`."""

import threading
from functools import partial
from typing import Annotated

import typer

from indexfeed.cli.invocation import Invocation, Sources
from indexfeed.cli.running import Approve, Changes, Full, NoDelete, summarise, watched


def sync(
    call: Invocation,
    sources: Sources = None,
    full: Full = False,
    changes: Changes = False,
    no_delete: NoDelete = False,
    approve_deletes: Approve = False,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Fill a new index, and swap it in at once.")] = False,
    every: Annotated[
        str | None, typer.Option("--every", metavar="DURATION", help="Keep running, and sync this often, such as 10m.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep running, and apply each change of the sources that have live = true.")
    ] = False,
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="ID", help="Read only this item again. May be repeated.")
    ] = None,
) -> int:
    """Bring the index up to date: directories, then content."""
    from indexfeed.cluster.entry import run_once
    from indexfeed.operations.ocr import read_waiting_scans, sync_with_ocr
    from indexfeed.operations.vectors import add_vectors, make_waiting_vectors
    from indexfeed.sync.control.options import Options

    options = Options(tuple(sources or ()), full, changes, not no_delete, approve_deletes, rebuild)

    if ids or follow:
        from indexfeed.cli import live

        given = {"--full": full, "--changes": changes, "--no-delete": no_delete, "--rebuild": rebuild}
        given |= {"--approve-deletes": approve_deletes}
        if ids:
            live.refuse_with("--id", given | {"--every": every is not None, "--follow": follow})
            return live.refresh(call, options.sources, ids)
        live.refuse_with("--follow", given)
        return live.follow(call, options.sources, every)

    stopped = threading.Event()

    if every is None:
        file = call.job_file()
        with watched(stopped) as control:
            report = sync_with_ocr(partial(run_once, file, control), file, options, control)
            report = add_vectors(file, report, options, control)
        return summarise(call, report)

    from indexfeed.cli.repeating import repeat
    from indexfeed.operations.beside import beside

    with beside(read_waiting_scans, stopped) as read_scans, beside(make_waiting_vectors, stopped) as make_vectors:

        def once() -> None:
            file = call.job_file()
            with watched(stopped) as control:
                report = run_once(file, control, options)
            summarise(call, report)
            read_scans(file, report)
            make_vectors(file, report)

        return repeat(once, every, options, stopped)
