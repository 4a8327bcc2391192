"""A run: take the locks, sync the directories, then each source, and record how it went."""

import logging
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from indexfeed.job.components import Components, open_components
from indexfeed.job.file.inputs import SettingsWatch
from indexfeed.job.file.watched import WatchedJobFile
from indexfeed.job.identity.notices import unresolved_notice
from indexfeed.job.identity.reader import staleness
from indexfeed.ledger.identity.memberships import DirectoryState
from indexfeed.model.contracts.source import has_feed
from indexfeed.model.contracts.target import RunHooks
from indexfeed.model.errors import IndexfeedError, JobError, LedgerError, TargetError, describe
from indexfeed.model.report import DirectoryReport, Report, SourceReport, TargetReport
from indexfeed.model.secrecy import redact
from indexfeed.sync.access.contested import bar_contested_groups
from indexfeed.sync.access.directories import note_hold, sync_directory
from indexfeed.sync.access.expansions import Expansions
from indexfeed.sync.access.principals import keep_principals
from indexfeed.sync.access.renaming import note_renames, note_source_renames, renames_in
from indexfeed.sync.control.collector import collecting_rarely
from indexfeed.sync.control.locking import REBUILDING, SourceBusy, lock_rebuild, lock_sources
from indexfeed.sync.control.options import Control, Interrupted, Options, Outdated, Review
from indexfeed.sync.control.progress_notes import noting_progress
from indexfeed.sync.live.passes_beside import passes_beside
from indexfeed.sync.recover.rebuild import Rebuild, require_rebuildable
from indexfeed.sync.scan.pass_context import Cluster
from indexfeed.sync.source_turn import sync_source

_DIRECTORY_LOCK_SECONDS = 600

log = logging.getLogger(__name__)


def run(
    components: Components,
    options: Options,
    control: Control,
    cluster: Cluster | None = None,
    is_recorded: bool = False,
    is_locked: bool = False,
) -> Report:
    """A source or directory that fails is reported, and the others go on. Raises only if the run cannot begin.

    If it `is_recorded`, the caller keeps the history. If it `is_locked`, the caller has its sources' locks.
    """
    if components.settings.unresolved and not components.is_rehearsal:
        raise components.file.error("unresolved", unresolved_notice(components.settings.unresolved))
    started, in_target = time.monotonic(), list[str]()
    if isinstance(components.target, RunHooks):
        components.target.begin(control.stop)
    with suppress(TargetError):  # each source reports it, and the directories can still be synced
        in_target += components.target.markers()
    names = select(components, options, in_target)
    report = Report()
    with collecting_rarely(), ExitStack() as rebuilding, ExitStack() as locks, ExitStack() as watching:
        lock_sources(components.ledger, () if is_locked else names, locks)
        watches = _settings_watches(components, names, options)
        if options.rebuild:
            lock_rebuild(components.ledger, rebuilding)
        elif names and components.ledger.rebuilding_run() is not None:
            if options.full:
                raise SourceBusy(REBUILDING)
            options = replace(options, narrow_only=True)
        report.narrowed_only = options.narrow_only
        if not is_locked:
            components.ledger.history.by_kind.settle_dead(names)
        number = None if is_recorded else _record_start(components, names, options)
        if number is not None:
            control = watching.enter_context(noting_progress(components, number, names, options, control))
        if options.rebuild:
            components.ledger.facts.put({"rebuild": str(number or "")})
        expansions = Expansions(components, names, control, cluster, report.target)
        try:
            with _reporting(report, TargetReport()):  # an aliaser's own fault is reported with its sources
                note_source_renames(components)
            behind = _directories(components, options, control, report)
            _principals(components, report, options.full or options.rebuild)  # at once, for those who have left a group
            with _reporting(report, TargetReport()):  # what fails here is tried again below, and reported then
                expansions.follow(afresh=options.full)
            _sources(components, names, options, control, cluster, report, locks, watches)
            _catch_up(components, report, behind)
            if options.approve_deletes and not options.sources:
                components.ledger.renames.forget_former()
            _principals(components, report, False)  # and again, for the derived groups that documents have brought
            _finish(components, control, report, expansions)
            with _reporting(report, report):
                components.ledger.forget_unused_ocr()
        except Interrupted:
            report.interrupted = True
        expansions.count(report)
        report.seconds = round(time.monotonic() - started, 3)
        report.add_up()
        try:
            if number is not None:
                components.ledger.history.end(number, report, options.kind)
        except LedgerError as error:
            report.status = "failed"
            log.warning("the run could not be recorded: %s", describe(error))
    return report


def _record_start(components: Components, names: Sequence[str], options: Options) -> int:
    history = components.ledger.history
    with components.ledger.transaction():
        number = history.begin(names, keep=components.settings.history)
        if not options.rebuild:  # it gives up its sources' locks, and the old index loses nothing if it dies
            history.by_kind.begin(number, names, options.kind)
    return number


def select(components: Components, options: Options, in_target: Sequence[str] = ()) -> list[str]:
    """The sources to run. Those that have left the job come from the ledger, or the target if the ledger was lost."""
    if options.rebuild:
        require_rebuildable(components, options)
    file = components.file
    known = dict.fromkeys([*file.sources, *components.ledger.sources(), *in_target])
    directories = {*file.directories, *components.ledger.memberships.states()}
    if not known and not directories:
        raise file.error("", "has no sources; add a [sources.NAME] table")
    file.require_sources(options.sources, {*known, *directories})
    names = [name for name in known if name in options.sources or not options.sources]
    if not options.changes:
        return names
    sections = {name: file.sources[name] for name in names if name in file.sources}
    feeds = [name for name, section in sections.items() if has_feed(section.extension, section.settings)]
    if not feeds or (options.sources and feeds != names):
        without = ", ".join(name for name in names if name not in feeds)
        raise JobError(
            f"reading only the changes (`--changes`) needs a source with a change feed; these have none: {without}"
        )
    return feeds


def _directories(components: Components, options: Options, control: Control, report: Report) -> dict[str, str]:
    """Sources need all of them. A run that names only directories takes just those. Returns `Renames.behind`."""
    if _may_skip_all(components, options):  # then a slow directory's own run holds up no source
        for name, known in components.ledger.memberships.states().items():
            report.directories[name] = DirectoryReport(memberships=known.count)
            _note_hold_and_age(components, name, known, report.directories[name])
        return components.ledger.renames.behind()
    with components.ledger.lock_directories(_DIRECTORY_LOCK_SECONDS) as taken:
        if not taken:
            raise LedgerError("another process has been syncing the directories for ten minutes")
        states, asked = components.ledger.memberships.states(), set(options.sources)
        names = list(dict.fromkeys([*components.file.directories, *states]))
        are_alone = asked and asked <= set(names) and asked.isdisjoint(components.file.sources)
        for name in [name for name in names if name in asked or not are_alone]:
            state = states.get(name)
            is_reviewed = options.reviewed in (None, state and Review(state.held, answer=state.digest))
            approve = options.approve_deletes and is_reviewed and (name in asked or not asked)
            own = report.directories[name] = DirectoryReport(memberships=state.count if state else 0)
            with _reporting(report, own):
                if state:
                    note_renames(components, name, state)
                is_wanted = name in asked or options.full or approve
                if not state or is_wanted or not _is_fresh(components, name, state, name in options.skip_directories):
                    wanted = components.ledger.live.begin_pass(f"directories.{name}")
                    report.directories[name] = sync_directory(components, name, approve, control)
                    components.ledger.live.end_pass(f"directories.{name}", wanted)
                    continue
                if name not in options.skip_directories:
                    own.notes.append("it was not read, as its last answer is younger than refresh_after")
            if state:
                _note_hold_and_age(components, name, state, own)
        for name, refusal in bar_contested_groups(components).items():
            with _reporting(report, report.directories.setdefault(name, DirectoryReport())):
                raise refusal
        return components.ledger.renames.behind()


def _may_skip_all(components: Components, options: Options) -> bool:
    if not options.skip_directories or not set(options.skip_directories).isdisjoint(options.sources):
        return False
    states = components.ledger.memberships.states()
    with suppress(IndexfeedError):  # an aliaser's outage, which the ordinary way reports
        return states.keys() == components.file.directories.keys() and all(
            _is_fresh(components, name, state, name in options.skip_directories)
            and not renames_in(components, name, state)
            for name, state in states.items()
        )
    return False


def _note_hold_and_age(components: Components, name: str, state: DirectoryState, own: DirectoryReport) -> None:
    note_hold(name, state, own)
    if (section := components.file.directories.get(name)) and (stale := staleness(section, state)):
        own.stale, own.notes = True, [*own.notes, stale]


def _catch_up(components: Components, report: Report, behind: dict[str, str]) -> None:
    if behind and not report.error:  # such as a rebuild that did not take over
        places = [f"sources.{name}" for name, source in report.sources.items() if source.status != "failed"]
        places += [f"directories.{name}" for name, one in report.directories.items() if one.read and not one.held]
        components.ledger.renames.caught_up(places, behind)
        if report.directories and (left := ", ".join(sorted(components.ledger.renames.behind()))):
            note = (
                "the aliasers renamed some users. Until these are synced, "
                f"the old names find only public documents: {left}"
            )
            next(iter(report.directories.values())).notes.append(note)


def _is_fresh(components: Components, name: str, state: DirectoryState, is_skipped: bool) -> bool:
    section = components.file.directories.get(name)
    if state.groups is None or f"directories.{name}" in components.ledger.renames.behind():
        return False
    if section is None or (state.aliasing, state.authority) != (components.aliasing(name), section.settings.authority):
        return False
    return is_skipped or bool(0 <= time.time() - state.synced < section.settings.refresh_after)


def _principals(components: Components, report: Report, compare: bool) -> None:
    with _reporting(report, report):
        keep_principals(components, compare)


def _finish(components: Components, control: Control, report: Report, expansions: Expansions) -> None:
    def follow() -> None:
        """Another process may have read a directory, and cannot rewrite the sources whose locks this one holds."""
        with _reporting(report, report.target):
            expansions.follow(is_last=True)

    follow()
    if isinstance(components.target, RunHooks):
        with _reporting(report, report.target):
            components.target.finish(components.settings.completion_timeout, report.target, follow)
        follow()
        control.check()


def _sources(
    components: Components,
    names: list[str],
    options: Options,
    control: Control,
    cluster: Cluster | None,
    report: Report,
    locks: ExitStack,
    watches: Mapping[str, SettingsWatch],
) -> None:
    def run_source(components: Components, name: str, options: Options, own: SourceReport) -> bool:
        control.check()
        control.progress(name, 0, 0)
        with _reporting(report, own):
            try:
                return sync_source(components, name, options, control, cluster, own, watches.get(name))
            except Outdated:
                _go_on_with(own, name, run_afresh(replace(options, sources=(name,)), control))
                control.check()
        return False

    def run_afresh(options: Options, control: Control) -> Report:
        """For one live source, under the job as it is now."""
        with open_components(watches[options.sources[0]].present_file) as fresh:
            return run(fresh, options, control, is_recorded=True, is_locked=True)

    if options.rebuild:
        with _reporting(report, report):
            Rebuild(components, options, control, report, run_source).run(names, locks)
        return
    is_alone = len(names) == 1 or options.narrow_only
    followed = [] if is_alone else [name for name in watches if components.ledger.is_followed(f"sources.{name}")]
    with passes_beside(components.file, followed, run_afresh) as note_current:
        for name in names:
            control.check()
            note_current(name)
            run_source(components, name, options, report.sources.setdefault(name, SourceReport()))


def _settings_watches(components: Components, names: Sequence[str], options: Options) -> dict[str, SettingsWatch]:
    """For the live sources. Any other keeps the settings that its run began with."""
    if options.rebuild or components.is_rehearsal:
        return {}
    file, watched = components.file, WatchedJobFile(components.file)
    live = [name for name in names if name in file.sources and file.sources[name].is_live]
    return {name: SettingsWatch(watched, file, name) for name in live}


def _go_on_with(own: SourceReport, name: str, later: Report) -> None:
    """Adds the run that has finished a source's turn."""
    after = later.sources.get(name, SourceReport("failed", error=later.first_error()))
    for count in ("added", "updated", "acl_updated", "deleted"):
        setattr(own, count, getattr(own, count) + getattr(after, count))
    own.status, own.error, own.needs_ocr = after.status, after.error, after.needs_ocr
    own.unchanged, own.held, own.skipped, own.failed = after.unchanged, after.held, after.skipped, after.failed
    own.notes += ["its settings changed during the run, so it was read again under the new ones", *after.notes]


@contextmanager
def _reporting(report: Report, part: Report | SourceReport | DirectoryReport | TargetReport) -> Iterator[None]:
    try:
        yield
    except Interrupted:
        part.status = "failed"
        raise
    except Exception as error:
        if not isinstance(error, IndexfeedError):
            log.debug("%s", redact(traceback.format_exc()))
        part.status = "failed"
        report.job_error = report.job_error or isinstance(error, JobError)
        part.error = part.error or describe(error)
