"""Exposure reports, as the service keeps them.

A report reads the whole ledger. So it is made in a child process, only when somebody asks, and the last one is served
meanwhile.
"""

import threading
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from indexfeed.job.components import Components
from indexfeed.job.file.job_file import JobFile
from indexfeed.query.explain import when
from indexfeed.query.exposure.request import check_request
from indexfeed.query.exposure.results import Exposure
from indexfeed.query.search import search
from indexfeed.service.live_job import LiveJob
from indexfeed.service.runs.child import Child
from indexfeed.sync.control.options import Options

_KEPT = 8
_AT_ONCE = 2
_SHARE_OF_TIME = 0.1
"""In the long run, reports that are merely out of date are made again for at most this share of the time."""
_CREDIT_SECONDS = 60
"""How far they may run ahead of that share, so that a single sync is followed by a new report at once."""
_QUICK_SECONDS = 5
_RETRY_SECONDS = 30
_GOOD_FOR_SECONDS = 3600
_LONGEST_SECONDS = 3600
_POLL_SECONDS = 0.05


class ExposureView(Struct):
    state: Literal["running", "done", "failed"]
    """Of the latest attempt. An earlier `report` stays while another is made, and after a failure."""
    report: Exposure | None = None
    made: str | None = None
    """When the report was begun."""
    outdated: str | None = None
    """What has changed since then."""
    error: str | None = None


class _Asked(NamedTuple):
    query: str
    sources: tuple[str, ...]


class _Basis(NamedTuple):
    """What a report rests on. It is quick to read, whatever the size of the index."""

    settings: str
    markers: dict[str, str | None]
    memberships: str | None
    forgotten: object
    """Changes when a document is forgotten, and again when it has been erased."""
    moment: float

    @classmethod
    def now(cls, components: Components, sources: Sequence[str]) -> "_Basis":
        ledgers = components.ledger.sources().values()
        markers = {one.name: one.state.marker for one in ledgers if one.name in sources or not sources}
        forgotten = components.ledger.forgotten.version(), components.ledger.forgotten.unfinished()
        return cls(components.file.text, markers, components.ledger.memberships.edition(), forgotten, time.time())

    def change_until(self, later: "_Basis") -> str | None:
        names = sorted({*self.markers, *later.markers})
        if synced := [name for name in names if self.markers.get(name) != later.markers.get(name)]:
            return f"a run has synced {', '.join(synced)}"
        if self.memberships != later.memberships:
            return "the memberships have changed"
        if self.settings != later.settings:
            return "the settings have changed"
        if later.moment - self.moment > _GOOD_FOR_SECONDS:
            return "more than an hour has passed"
        return None


class _Kept:
    """One query's latest report, and the attempt at the next."""

    def __init__(self, asked: _Asked) -> None:
        self.is_wanted = False
        """Whether an attempt is to start as soon as there is room."""
        self.child: Child | None = None
        self.took = 0.0
        self._asked = asked
        self._tried: _Basis | None = None
        self._made: tuple[Exposure, _Basis] | None = None
        self._error: str | None = None

    @property
    def is_busy(self) -> bool:
        return self.is_wanted or self.child is not None

    def is_due(self, now: _Basis, may_renew: bool) -> bool:
        if self._tried is None:
            return True
        may_retry = self._error is not None and now.moment - self._tried.moment > _RETRY_SECONDS
        return may_renew and (may_retry or self._tried.change_until(now) is not None)

    def start(self, file: JobFile, basis: _Basis) -> None:
        started = time.monotonic()

        def note_time() -> None:
            self.took = time.monotonic() - started

        self.is_wanted, self._tried, self.took = False, basis, 0
        self.child = Child("exposure", file, Options(self._asked.sources), self._asked.query, on_end=note_time)

    def settle(self) -> float:
        """Takes the outcome of an attempt that has ended. Returns how long that took, and otherwise 0."""
        if self.child is None or self._tried is None:
            return 0
        if not self.took:
            if time.time() - self._tried.moment > _LONGEST_SECONDS:
                self.child.kill()
            return 0
        if report := self.child.result(Exposure):
            self._made, self._error = (report, self._tried), None
        else:
            self._error = self.child.failure()
        self.child = None
        return self.took

    def view(self, now: _Basis, limit: int) -> ExposureView:
        view = ExposureView("done")
        if self.is_busy:
            view.state = "running"
        elif self._error:
            view.state, view.error = "failed", self._error
        if self._made:
            report, basis = self._made
            view.report = replace(report, documents=report.documents[:limit], folders=report.folders[:limit])
            view.made, view.outdated = when(int(basis.moment)), basis.change_until(now)
        return view

    def drop(self) -> None:
        if self.child:
            self.child.kill()
            self.child.ended.wait()
        self.is_wanted, self.child, self._made = False, None, None
        self._error = "the report was dropped before it was ready; ask again"


class ExposureCache:
    """Thread-safe."""

    def __init__(self, job: LiveJob) -> None:
        self._job = job
        self._mutex = threading.Lock()
        self._kept: dict[_Asked, _Kept] = {}
        """The one that was asked for longest ago comes first."""
        self._forgotten: object = None
        self._paid_off = 0.0
        """When the time spent so far will be no more than `_SHARE_OF_TIME`."""

    def view(
        self, query: str, sources: Sequence[str], limit: int, wait: float | None = None, again: bool = False
    ) -> ExposureView:
        """The latest report. A new one is begun if one is due, or with `again`.

        It waits up to `wait` seconds for a new one. With None, it waits only for a quick one that it has begun itself.
        """
        asked = _Asked(query.strip(), tuple(sorted(set(sources))))
        with self._job.components() as components:
            check_request(components, *asked)
            if asked.query and asked not in self._kept:  # some mistakes show only against the index's fields
                search(components, asked.query, None, limit=0)
            file, now = components.file, _Basis.now(components, asked.sources)
        with self._mutex:
            if now.forgotten != self._forgotten:  # a report may name what is now forgotten
                self._drop_all()
                self._forgotten = now.forgotten
            self._settle()
            kept = self._use(asked)
            begins = not kept.is_busy and (again or kept.is_due(now, self._has_credit()))
            kept.is_wanted |= begins
            if wait is None:
                wait = _QUICK_SECONDS if begins and kept.took < _QUICK_SECONDS else 0
            self._start_if_wanted(kept, file, now)
            if not (wait and kept.is_busy):
                return kept.view(now, limit)
        deadline = time.monotonic() + wait
        while kept.is_busy and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            with self._mutex:
                self._settle()
                self._start_if_wanted(kept, file, now)
        with self._job.components() as components:
            now = _Basis.now(components, asked.sources)
        with self._mutex:
            return kept.view(now, limit)

    def close(self) -> None:
        """Stops the children and drops the reports. The next request begins anew."""
        with self._mutex:
            self._drop_all()

    def _drop_all(self) -> None:
        while self._kept:
            self._kept.popitem()[1].drop()

    def _use(self, asked: _Asked) -> _Kept:
        kept = self._kept.pop(asked, _Kept(asked))
        self._kept[asked] = kept
        if len(self._kept) > _KEPT:
            self._kept.pop(next(iter(self._kept))).drop()
        return kept

    def _settle(self) -> None:
        for kept in self._kept.values():
            if seconds := kept.settle():
                self._paid_off = max(self._paid_off, time.monotonic()) + seconds / _SHARE_OF_TIME

    def _has_credit(self) -> bool:
        return self._paid_off - time.monotonic() < _CREDIT_SECONDS

    def _start_if_wanted(self, kept: _Kept, file: JobFile, now: _Basis) -> None:
        if kept.is_wanted and sum(one.child is not None for one in self._kept.values()) < _AT_ONCE:
            kept.start(file, now)
