"""`indexfeed plan`."""

from indexfeed.cli import output
from indexfeed.cli.invocation import Invocation, Sources
from indexfeed.cli.running import Approve, Changes, Full, NoDelete, summarise, watched

_PRINCIPALS_SHOWN = 20


def plan(
    call: Invocation,
    sources: Sources = None,
    full: Full = False,
    changes: Changes = False,
    no_delete: NoDelete = False,
    approve_deletes: Approve = False,
) -> int:
    """Show what sync would do, and change nothing."""
    from indexfeed.sync.options import Options
    from indexfeed.sync.plan import plan

    with watched() as control, call.parts() as parts:
        report = plan(parts, Options(tuple(sources or ()), full, changes, not no_delete, approve_deletes), control)
    status = summarise(call, report)
    if not call.json:
        if shown := report.access[:_PRINCIPALS_SHOWN]:
            output.line()
            output.table(["principal", "gains", "loses"], ([one.principal, one.gains, one.loses] for one in shown))
        if len(report.access) > len(shown):
            output.line("and more; --json lists them")
        output.line()
        output.line("This is a plan. Nothing was changed.")
    return status
