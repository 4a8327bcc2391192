"""Makes plans in the background, one at a time, and keeps the latest. A plan takes as long as a run."""

import threading
import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from indexfeed.job.components import Components
from indexfeed.job.file.inputs import InputFiles
from indexfeed.operations.plan import Plan
from indexfeed.query.explain import when
from indexfeed.service.live_job import LiveJob
from indexfeed.service.refusals import Conflict
from indexfeed.service.runs.child import Child
from indexfeed.service.runs.messages import Progress
from indexfeed.sync.control.options import Options
from indexfeed.sync.run import select

_GRACE_SECONDS = 5
_GOOD_FOR_SECONDS = 3600


class PlanView(Struct):
    state: Literal["none", "running", "done", "stopped", "failed"]
    started: str | None = None
    sources: tuple[str, ...] = ()
    """The sources that were asked for. Empty means all."""
    progress: dict[str, Progress] = {}
    plan: Plan | None = None
    error: str | None = None
    outdated: str | None = None
    """What has changed since the plan was begun. Changes in the sources themselves are not seen."""


class _Basis:
    """What a plan rests on."""

    def __init__(self, components: Components, names: Sequence[str]) -> None:
        file = self._file = components.file
        self._names = names
        self._started = time.time()
        sections = [*(file.sources[name] for name in names if name in file.sources), *file.directories.values()]
        self._inputs = [InputFiles(file, section) for section in sections]
        self._markers, self._answers = self._stored(components)

    def change(self, components: Components) -> str | None:
        markers, answers = self._stored(components)
        if components.file.text != self._file.text:
            return "the settings have changed"
        if any(inputs.have_changed() for inputs in self._inputs):
            return "a file that the job reads has changed"
        if synced := [name for name in self._names if markers.get(name) != self._markers.get(name)]:
            return f"a run has synced {', '.join(synced)}"
        if answers != self._answers:
            return "the memberships have changed"
        if time.time() - self._started > _GOOD_FOR_SECONDS:
            return "more than an hour has passed"
        return None

    @staticmethod
    def _stored(components: Components) -> tuple[dict[str, object], dict[str, str]]:
        states = {name: ledger.state for name, ledger in components.ledger.sources().items()}
        markers: dict[str, object] = {name: (state.marker, state.summary) for name, state in states.items()}
        return markers, {name: state.digest for name, state in components.ledger.memberships.states().items()}


class Planner:
    """Thread-safe."""

    def __init__(self, job: LiveJob) -> None:
        self._job = job
        self._mutex = threading.Lock()
        self._latest: tuple[Child, PlanView, _Basis] | None = None

    def start(self, options: Options) -> PlanView:
        with self._mutex, self._job.components() as components:
            basis = _Basis(components, select(components, options))
            if self.view().state == "running":
                raise Conflict("a plan is being made; wait for it, or stop it")
            self._latest = (
                Child("plan", components.file, options),
                PlanView("running", when(int(time.time())), options.sources),
                basis,
            )
        return self.view()

    def view(self) -> PlanView:
        if not self._latest:
            return PlanView("none")
        child, view, basis = self._latest
        if view.state == "running" and child.ended.is_set():
            plan = child.result(Plan)
            view.plan, view.error = plan, None if plan else child.failure()
            if not plan:
                view.state = "failed"
            elif plan.interrupted:
                view.state = "stopped"
            else:
                view.state = "done"
        if view.state == "done" and not view.outdated:
            with self._job.components() as components:
                view.outdated = basis.change(components)
        view.progress = child.beat.progress
        return view

    def stop(self) -> PlanView:
        if self._latest:
            child, view, _ = self._latest
            if not child.stop_and_wait(_GRACE_SECONDS):
                view.state = "stopped"
        return self.view()
