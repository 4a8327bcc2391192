"""`sync --follow` and `sync --id`."""

import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from indexfeed.cli import output
from indexfeed.cli.invocation import INTERRUPTED, Invocation
from indexfeed.cli.repeating import interval_of
from indexfeed.cli.running import stopping_on_signals, summarise, watched
from indexfeed.model.errors import JobError

if TYPE_CHECKING:
    from indexfeed.model.report import Report


def refuse_with(option: str, others: Mapping[str, bool]) -> None:
    for other, is_given in others.items():
        if is_given:
            raise JobError(f"{option} cannot be used with {other}")


def refresh(call: Invocation, sources: Sequence[str], ids: Sequence[str]) -> int:
    from indexfeed.operations.live.refresh import refresh_and_enrich

    if len(sources) != 1:
        raise JobError("--id needs the name of one source, as in `indexfeed sync orders --id 42`")
    file = call.job_file()
    with watched() as control:
        report = refresh_and_enrich(file, sources[0], ids, control)
    return summarise(call, report)


def follow(call: Invocation, sources: tuple[str, ...], every: str | None) -> int:
    from indexfeed.cluster.entry import run_once
    from indexfeed.operations.live.follow import FollowCommand, Hooks
    from indexfeed.sync.control.allocator import keep_little_in_reserve

    stop, printing, stdout = threading.Event(), threading.Lock(), sys.stdout
    errors: dict[str, str | None] = {}

    def show(report: "Report", reason: str | None) -> None:
        """After the first runs, only those that have something to tell."""
        has_written = report.added or report.updated or report.acl_updated or report.deleted
        if report.interrupted or (reason and not has_written and report.status == "ok" and not call.verbose):
            return
        names, error = ", ".join(report.sources), report.first_error()
        is_repeat, errors[names] = error and errors.get(names) == error, error
        if is_repeat and not has_written and not call.verbose:
            return
        with printing, redirect_stdout(stdout):
            if reason:
                output.notice(f"{names}: a whole pass, as {reason}")
            summarise(call, report)
            stdout.flush()

    def ready(places: list[str]) -> None:
        output.notice(f"following {', '.join(places)}; press Ctrl-C to stop")

    keep_little_in_reserve()
    following = FollowCommand(
        call.job_file(), sources, interval_of(every) if every else None, Hooks(run_once, show, ready), stop
    )
    with stopping_on_signals(stop), redirect_stdout(sys.stderr):  # what a plug-in prints is no part of a report
        following.run()
    return INTERRUPTED
