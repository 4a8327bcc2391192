"""`indexfeed plan`."""

from typing import TYPE_CHECKING

from indexfeed.cli import output
from indexfeed.cli.invocation import Invocation, Sources
from indexfeed.cli.running import Approve, Changes, Full, NoDelete, summarise, watched

if TYPE_CHECKING:
    from indexfeed.operations.plan import Plan

_PRINCIPALS_SHOWN = 20
_GROUPS_SHOWN = 3


def plan(
    call: Invocation,
    sources: Sources = None,
    full: Full = False,
    changes: Changes = False,
    no_delete: NoDelete = False,
    approve_deletes: Approve = False,
) -> int:
    """Show what sync would do, and change nothing."""
    from indexfeed.operations.plan import plan
    from indexfeed.sync.control.options import Options

    with watched() as control, call.components() as components:
        report = plan(components, Options(tuple(sources or ()), full, changes, not no_delete, approve_deletes), control)
    status = summarise(call, report)
    if not call.json:
        _show_failures(report)
        if shown := report.access[:_PRINCIPALS_SHOWN]:
            output.line()
            output.table(["principal", "gains", "loses"], ([one.principal, one.gains, one.loses] for one in shown))
        if len(report.access) > len(shown):
            output.line("and more; --json lists them")
        if users := report.users[:_PRINCIPALS_SHOWN]:
            output.line()
            output.table(
                ["user", "gains", "loses", "joins", "leaves"],
                ([one.user, one.gains, one.loses, _some(one.joins), _some(one.leaves)] for one in users),
            )
        if len(report.users) > len(users):
            output.line(f"and {len(report.users) - len(users):,} more; --json lists them")
        if report.more_users:
            output.line("More users are affected than a plan can evaluate.")
        output.line()
        output.line("This is a plan. Nothing was changed.")
    return status


def _show_failures(plan: "Plan") -> None:
    rows = [[name, one.scope or "-", one.reason] for name, problems in plan.problems.items() for one in problems]
    for name, causes in plan.failures.items():
        for cause in causes:
            reasons = cause.reasons or [cause.reason] * len(cause.ids)
            rows += [[name, id, reason] for id, reason in zip(cause.ids, reasons, strict=True)]
            if more := cause.count - len(cause.ids):
                rows.append([name, f"and {more:,} more", cause.reason])
    if rows:
        output.line()
        output.table(["source", "would fail", "reason"], rows)


def _some(groups: list[str]) -> str:
    return ", ".join(groups[:_GROUPS_SHOWN]) + (", …" if len(groups) > _GROUPS_SHOWN else "")
