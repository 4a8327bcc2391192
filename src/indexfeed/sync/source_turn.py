"""One source's turn in a run: it takes over from the follower, and settles what that was waiting for."""

from indexfeed.job.components import Components
from indexfeed.job.file.inputs import SettingsWatch
from indexfeed.ledger.live.inbox import Inbox
from indexfeed.model.report import SourceReport
from indexfeed.sync.control.locking import writing
from indexfeed.sync.control.options import Control, Options, Outdated
from indexfeed.sync.live.looking_up import why_no_look_up
from indexfeed.sync.scan.pass_context import Cluster
from indexfeed.sync.source_run import SourceRun


def sync_source(
    components: Components,
    name: str,
    options: Options,
    control: Control,
    cluster: Cluster | None,
    report: SourceReport,
    watch: SettingsWatch | None = None,
) -> bool:
    """The caller holds the source's lock. Returns whether every scope was listed. Raises as `SourceRun.run` does."""
    place, board, inbox = f"sources.{name}", components.ledger.live, _inbox(components, name)
    is_whole = options.kind == "complete"
    with writing(components.ledger, name, control):
        if watch and watch.is_outdated():
            raise Outdated
        components.target.prepare()
        wanted = board.begin_pass(place) if is_whole else None
        stuck = inbox.all_heads() if is_whole and inbox and inbox.error else []
        source_run = SourceRun(components, name, options, control, cluster, report, inbox, watch)
        source_run.run()
        board.end_pass(place, wanted)
        if inbox and stuck and source_run.is_listed:  # they could not be looked up, and this pass has covered them
            inbox.remove(stuck)
            inbox.error = None
        if name not in components.file.sources:
            components.ledger.inbox(name).clear()
    return source_run.is_listed


def _inbox(components: Components, name: str) -> Inbox | None:
    """A plan and a rebuild work on copies of the ledger, whose hints are not theirs to apply."""
    section = components.file.sources.get(name)
    is_copy = components.is_rehearsal or components.ledger is not components.home
    return None if section is None or is_copy or why_no_look_up(section) else components.ledger.inbox(name)
