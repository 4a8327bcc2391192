"""What `sync` and `plan` share: their options, the progress bar, Ctrl-C and the summary."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from indexfeed.cli import output
from indexfeed.cli.invocation import INTERRUPTED, Invocation, exit_status
from indexfeed.model.counting import counted

if TYPE_CHECKING:
    from indexfeed.model.report import Report
    from indexfeed.sync.control.options import Control

Full = Annotated[bool, typer.Option("--full", help="Send everything again, changed or not.")]
Changes = Annotated[bool, typer.Option("--changes", help="Read only the change feeds, of sources that have one.")]
NoDelete = Annotated[bool, typer.Option("--no-delete", help="Keep documents that are missing from their source.")]
Approve = Annotated[
    bool,
    typer.Option("--approve-deletes", help="Delete the documents and memberships that are held and still missing."),
]


@contextmanager
def watched(stopped: threading.Event | None = None) -> Iterator["Control"]:
    """A progress bar on a terminal. The first Ctrl-C or SIGTERM stops cleanly, and the second at once."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    from indexfeed.sync.control.allocator import keep_little_in_reserve
    from indexfeed.sync.control.options import Control

    keep_little_in_reserve()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=output.console(stderr=True), transient=True, refresh_per_second=4)
    tasks: dict[str, TaskID] = {}

    def show(source: str, listed: int, expected: int) -> None:
        if source not in tasks:
            for earlier in tasks.values():
                bar.remove_task(earlier)
            tasks.clear()
            tasks[source] = bar.add_task(output.plain(source), total=None)
        bar.update(tasks[source], completed=listed, total=max(expected, listed) if expected else None)

    control = Control(stopped or threading.Event(), show)

    with ExitStack() as stack:
        # Every thread here works through a batch, and nobody waits on a quick answer. Let each finish its turn.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(0.1)
        stack.enter_context(stopping_on_signals(control.stop))
        if sys.stderr.isatty():
            stack.enter_context(bar)
        stack.enter_context(redirect_stdout(sys.stderr))  # what a plug-in prints is no part of the report
        yield control


@contextmanager
def stopping_on_signals(stopped: threading.Event) -> Iterator[None]:
    def stop(number: int, frame: object) -> None:
        stopped.set()
        signal.signal(number, signal.SIG_DFL)  # dying is always safe
        output.notice("stopping: keeping what is done. Press Ctrl-C again to stop at once")

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, stop))
        yield


def summarise(call: Invocation, report: "Report") -> int:
    """Print the report, and return the exit status."""
    from indexfeed.model.report import COUNTS

    if call.json:
        output.json(report)
    else:
        rows = [*report.sources.items(), *([("total", report)] if len(report.sources) != 1 else [])]
        if report.sources:
            output.table(
                ["source", *(count.removesuffix("_updated") for count in COUNTS), "status"],
                ([name, *(getattr(row, count) for count in COUNTS), output.status(row.status)] for name, row in rows),
            )
        for name, directory in report.directories.items():
            if directory.status != "failed":
                change = "changed" if directory.changed else "unchanged"
                output.line(f"directory {name}: {counted(directory.memberships, 'membership')}, {change}")
        if report.vectors:
            waiting = f", documents that wait: {report.vectors.waiting:,}" if report.vectors.waiting else ""
            output.line(f"passages embedded: {report.vectors.embedded:,}{waiting}")
        if call.verbose:
            _show_times(report)
    explain(report)
    return INTERRUPTED if report.interrupted else exit_status(report.status, report.job_error)


def _show_times(report: "Report") -> None:
    from indexfeed.model.report import STAGES

    if not report.sources:
        return
    output.line()
    output.line("Seconds by stage. Stages overlap, and the times of threads that work side by side are added.")
    output.table(
        ["source", "total", *STAGES],
        (
            [name, source.seconds, *(source.stages.get(stage, 0.0) for stage in STAGES)]
            for name, source in report.sources.items()
        ),
    )
    slow = [(name, one) for name, source in report.sources.items() for one in source.slowest]
    if slow:
        output.line()
        output.line("The slowest documents:")
        output.table(
            ["source", "id", "stage", "seconds"], ([name, one.id, one.stage, one.seconds] for name, one in slow)
        )


def explain(report: "Report") -> None:
    """Its notes and errors."""
    causes: dict[str, list[str]] = {}
    for name, source in report.sources.items():
        for note in source.notes:
            output.notice(f"{name}: {note}")
        if source.error:
            causes.setdefault(source.error, []).append(f"sources.{name}")
    for name, directory in report.directories.items():
        for note in directory.notes:
            output.notice(f"directory {name}: {note}")
        if directory.error:
            causes.setdefault(directory.error, []).append(f"directories.{name}")
    for note in report.target.notes:
        output.notice(f"target: {note}")
    if report.vectors and report.vectors.note:
        output.notice(f"vectors: {report.vectors.note}")
    if report.target.error and report.target.error not in causes:
        causes[report.target.error] = ["target"]
    for cause, places in causes.items():
        output.error(cause if places[0] in cause else f"{', '.join(places)}: {cause}")
    if report.error and report.error not in causes:
        output.error(report.error)
    if report.narrowed_only:
        output.notice("a rebuild is under way, so only deletes and changes of permissions were applied")
    if report.rebuilt:
        output.notice("the new index now serves")
    if report.interrupted:
        output.notice("interrupted; the next sync goes on from here")
