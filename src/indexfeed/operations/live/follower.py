"""Follows one source or directory. One thread stores what the stream says, and another applies it.

So a stalled target never holds up the stream, and with it the source's log.
"""

import logging
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from msgspec.structs import replace

from indexfeed.job.components import Components, open_components
from indexfeed.job.file.inputs import InputFiles
from indexfeed.job.file.job_file import JobFile, Section
from indexfeed.ledger.live.board import FollowerState
from indexfeed.ledger.live.inbox import Chunk, Inbox, chunks_of
from indexfeed.model.contracts.forgetting import Forgotten, NoneForgotten
from indexfeed.model.contracts.live import Changed, Followable, Hint, Untraced, Unwatched
from indexfeed.model.errors import IndexfeedError, JobError, LedgerError, SourceError, describe, storable
from indexfeed.model.secrecy import redact
from indexfeed.operations.live.session import NotSynced, open_session
from indexfeed.sync.control.locking import writing_between_runs
from indexfeed.sync.control.options import Control, Interrupted, Options
from indexfeed.sync.live.looking_up import why_no_look_up
from indexfeed.sync.run import run

_BEAT_SECONDS = 5
_TICK_SECONDS = 0.25
_LOCK_SECONDS = 2
_WAITING_SECONDS = 0.05
_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 8
_MOST_CHUNKS = 20_000
"""With more hints waiting, a pass is the cheaper way to catch up."""

log = logging.getLogger(__name__)


class Follower:
    def __init__(self, file: JobFile, section: Section) -> None:
        self.section = section
        self.state = FollowerState()
        self.is_busy = False
        """Another process is following it."""
        self.has_tried = threading.Event()
        """Set once the stream has connected or failed. A pass that begins after that leaves no gap."""
        self._file = file
        self._is_source = section.place.startswith("sources.")
        self._inputs = InputFiles(file, section)
        """Replaced when they change, which ends the session that has read them."""
        self._stop = threading.Event()
        self._errors: dict[str, str] = {}
        """By the part that has failed."""
        self._thread = _start(self._keep_following)

    def stop(self) -> None:
        self._stop.set()

    def join(self) -> None:
        self._thread.join()

    def _keep_following(self) -> None:
        retry = _Retry(self._stop)
        while not self._stop.is_set():
            try:
                with open_components(self._file, create=True) as components:
                    self._follow(components)
            except Exception as error:
                self._fail("ledger", error)
            self.has_tried.set()
            retry.wait()

    def _follow(self, components: Components) -> None:
        """Until it is stopped, or the ledger fails."""
        ledger, place = components.ledger, self.section.place
        with ledger.lock_follower(place, _LOCK_SECONDS) as taken:
            self.is_busy = not taken
            if not taken:
                raise LedgerError("another process is following it")
            self._errors.clear()
            self.state.is_connected = False
            end, inbox = threading.Event(), ledger.inbox(self.section.name if self._is_source else place)
            reading = _start(lambda: self._keep_reading(components, inbox, end))
            applying = _start(lambda: self._keep_applying(components, inbox, end))
            try:
                self._watch(components, inbox)
            finally:
                end.set()
                inbox.arrived.set()
                applying.join()
                reading.join(_LOCK_SECONDS)  # it may be waiting for a server that never answers
                with suppress(LedgerError):
                    ledger.live.publish(place, FollowerState())

    def _watch(self, components: Components, inbox: Inbox) -> None:
        """Publishes the state, and asks for passes while the stream does not show every change."""
        board, place = components.ledger.live, self.section.place
        published, last_pass = FollowerState(), time.monotonic()
        while True:
            components.ledger.require_same_file()
            if self._inputs.have_changed():
                self._inputs = InputFiles(self._file, self.section)
                board.want_pass(place, "a file that the job names has changed")
            state = replace(self.state, beat=published.beat, error=next(iter(self._errors.copy().values()), None))
            is_time = time.time() - published.beat >= _BEAT_SECONDS
            if state != published or is_time:
                board.publish(place, published := replace(state, beat=time.time()))
            if is_time and len(heads := inbox.all_heads()) > _MOST_CHUNKS:
                board.want_pass(place, "too many changes were waiting")
                inbox.remove([head for head in heads if not head.request])
            sees_all = state.is_connected and not state.unwatched
            if sees_all or place in board.wanted_passes():
                last_pass = time.monotonic()
            elif time.monotonic() - last_pass >= self.section.settings.fallback_interval:
                board.want_pass(place, state.unwatched or "its changes cannot be followed")
            if self._stop.wait(_TICK_SECONDS):
                return

    def _keep_reading(self, outer: Components, inbox: Inbox, end: threading.Event) -> None:
        retry = _Retry(end)
        while not end.is_set():
            try:
                with Components(outer.file, outer.ledger) as components:
                    self._read(components, inbox, end)
            except Exception as error:
                if end.is_set():
                    return
                if "stream" not in self._errors:
                    with suppress(LedgerError):
                        outer.ledger.live.want_pass(self.section.place, "its changes cannot be followed")
                self.state.needs_setup = isinstance(error, JobError)
                self._fail("stream", error)
            self.state.is_connected = False
            self.has_tried.set()
            retry.wait()

    def _read(self, components: Components, inbox: Inbox, end: threading.Event) -> None:
        followed: Followable = components.followed(self.section)
        with closing(followed.follow(end)) as stream:
            hints = next(stream)
            if self.has_tried.is_set():
                log.warning("%s: its changes are followed again, after a pass that catches up", self.section.place)
            self._store(components, inbox, [Untraced("changes may have been missed while it was not followed")])
            self._errors.pop("stream", None)
            self.state.is_connected, self.state.needs_setup = True, False
            self.state.unwatched = None
            while not end.is_set():
                self._store(components, inbox, hints)
                self.has_tried.set()
                if (more := next(stream, None)) is None:
                    return
                hints = more

    def _store(self, components: Components, inbox: Inbox, hints: Sequence[Hint]) -> None:
        place, chunks, reason = self.section.place, list[Chunk](), None
        forgotten = components.forgotten(self.section.name) if hints and self._is_source else NoneForgotten()
        for hint in hints:
            if isinstance(hint, Unwatched) and hint.reason != self.state.unwatched:
                log.warning("%s: %s, so it falls back to ordinary passes", place, hint.reason)
                self.state.unwatched = reason = storable(hint.reason)
            elif isinstance(hint, Untraced):
                reason = hint.reason
            elif isinstance(hint, Changed) and self._is_source and not why_no_look_up(self.section):
                chunks += chunks_of(_without_forgotten(hint, forgotten))
            elif isinstance(hint, Changed):
                reason = "it has changed"
        inbox.put(chunks)
        if reason:
            components.ledger.live.want_pass(place, reason)
            inbox.arrived.set()

    def _keep_applying(self, components: Components, inbox: Inbox, end: threading.Event) -> None:
        retry = _Retry(end)
        while not end.is_set():
            try:
                if self._is_source:
                    self._apply_hints(components, inbox, end)
                else:
                    self._read_directory(components, inbox, end)
            except Interrupted:
                return
            except NotSynced as error:
                with suppress(LedgerError):  # the pass that every stream begins with should mend it
                    if self.has_tried.is_set() and self.section.place not in components.ledger.live.wanted_passes():
                        self._fail("applying", error)
                        components.ledger.live.want_pass(self.section.place, "it was last synced under other settings")
                        retry.wait()
                end.wait(_TICK_SECONDS)
            except Exception as error:
                self._fail("applying", error)
                with suppress(LedgerError):  # it may have left documents in flight
                    components.ledger.live.want_pass(self.section.place, "applying its changes failed")
                retry.wait()

    def _apply_hints(self, components: Components, inbox: Inbox, end: threading.Event) -> None:
        """One session, if no run is writing the source."""
        ledger, name, before = components.ledger, self.section.name, self.state.written
        inputs = self._inputs
        with writing_between_runs(ledger, name) as is_mine:
            if not is_mine:
                end.wait(_WAITING_SECONDS)
                return
            with open_session(components, name, inbox, Control(end), finishes=lambda: False) as session:
                if session.needs_pass:
                    ledger.live.want_pass(self.section.place, session.needs_pass)
                while not end.wait(_TICK_SECONDS) and inputs is self._inputs and not session.is_over():
                    session.tend()
                    self.state.written = before + session.worker.written
                    if session.worker.error:  # new components may mend it, as after a change of columns
                        raise session.worker.error
                    if session.worker.written or session.worker.is_idle:
                        self._errors.pop("applying", None)
            self.state.written = before + session.worker.written

    def _read_directory(self, components: Components, inbox: Inbox, end: threading.Event) -> None:
        """All of it, whenever any of it has changed."""
        inbox.arrived.clear()
        if self.section.place not in components.ledger.live.wanted_passes():
            self._errors.pop("applying", None)
            inbox.arrived.wait(_TICK_SECONDS)
            return
        with Components(components.file, components.ledger) as own:
            report = run(own, Options((self.section.name,)), Control(end), is_recorded=True)
        if error := report.first_error():
            raise SourceError(error)
        end.wait(min(report.seconds, _LONGEST_RETRY_SECONDS))  # so that a busy table is not read all the time

    def _fail(self, part: str, error: Exception) -> None:
        text = storable(describe(error))
        if self._errors.get(part) != text:
            log.warning("%s", text if self.section.place in text else f"{self.section.place}: {text}")
            if not isinstance(error, IndexfeedError):
                log.debug("%s", redact(traceback.format_exc()))
        self._errors[part] = self.state.error = text


class _Retry:
    """Waits longer after each failure that follows closely on the last."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._pause = 0.0
        self._last = 0.0

    def wait(self) -> None:
        has_lasted = time.monotonic() - self._last > _LONGEST_RETRY_SECONDS
        self._pause = _FIRST_RETRY_SECONDS if has_lasted else min(2 * self._pause, _LONGEST_RETRY_SECONDS)
        self._stop.wait(self._pause)
        self._last = time.monotonic()


def _start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True, name="indexfeed-follow")
    thread.start()
    return thread


def _without_forgotten(hint: Changed, forgotten: Forgotten) -> Changed:
    """So that the ledger does not get their names again."""
    return replace(hint, ids=[id for id in hint.ids if not forgotten.holds(id)]) if forgotten else hint
