"""How the last run of each kind went, for each source, each directory and the target.

A good run clears only a failure of its own kind, since a change feed that works says nothing of the deletes that a
complete run would find.
"""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import get_args

import msgspec
from sqlalchemy import select

from indexfeed.ledger.db.database import Database
from indexfeed.ledger.db.key_values import KeyValueStore
from indexfeed.ledger.db.tables import sources
from indexfeed.model.report import Report, RunKind, Status

TARGET = "target"
"""The place of what fails in a run and is no source's or directory's own."""

_KINDS: tuple[RunKind, ...] = get_args(RunKind)
_ENDED_EARLY = "its process ended before the run did"
_STOPPED = "it was stopped"


class Outcome(msgspec.Struct):
    """The result of the last run of one kind. It is kept after that run leaves the history."""

    run: int
    status: Status
    error: str | None
    kind: RunKind = "complete"
    is_counted: bool = False
    """It is partial for documents that failed or are held. The present counts tell whether that still holds."""
    progressed: float | None = None
    """When a run that has only begun last got further. None for the service's runs, which it watches itself."""


class Outcomes:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._stored = KeyValueStore(database, "job", "outcome")
        self._begun = KeyValueStore(database, "job", "begun")

    def by_place(self) -> dict[str, list[Outcome]]:
        """By place in the job file. The worst comes first, and among equals the newest."""
        found: dict[str, list[Outcome]] = {}
        for key, body in self._stored.all().items():
            outcome = _decode(body)
            found.setdefault(key.removeprefix(f"{outcome.kind}:"), []).append(outcome)
        for some in found.values():
            some.sort(key=lambda one: (one.status == "failed", one.error is not None, one.run), reverse=True)
        return found

    def unmended_runs(self) -> set[int]:
        """The runs whose failure still stands."""
        return {outcome.run for outcome in map(_decode, self._stored.all().values()) if outcome.error}

    def begin(self, number: int, names: Iterable[str], kind: RunKind) -> None:
        """Notes the outcome that these sources have if the run's process dies."""
        outcome = _encode(Outcome(number, "partial", _ENDED_EARLY, kind))
        self._begun.put({f"sources.{name}": outcome for name in names})

    def note_progress(self, number: int) -> None:
        with self._database.write():
            own = {place: begun for place, begun in self.begun().items() if begun.run == number}
            for begun in own.values():
                begun.progressed = time.time()
            self._begun.put({place: _encode(begun) for place, begun in own.items()})

    def begun(self) -> dict[str, Outcome]:
        """What `begin` has noted, for runs that are active or have died."""
        return {place: _decode(body) for place, body in self._begun.all().items()}

    def settle_dead(self, names: Sequence[str]) -> None:
        """For a caller that has just locked these sources, so that any run which began on them has died."""
        if dead := self._begun.some([f"sources.{name}" for name in names]):
            with self._database.write():
                self._put({place: _decode(body) for place, body in dead.items()})
                self._begun.remove(list(dead))

    def end(self, number: int, report: Report, kind: RunKind) -> None:
        outcomes = _outcomes(number, report, kind)
        with self._database.write() as connection:
            known = {f"sources.{name}" for name in connection.scalars(select(sources.c.name))}
            self._begun.remove([place for place, begun in self.begun().items() if begun.run == number])
            mended: list[str] = []
            for place, outcome in list(outcomes.items()):
                if place.startswith("sources.") and place not in known and not outcome.error:  # it has left the job
                    mended += [_key(place, each) for each in _KINDS]
                    del outcomes[place]
                elif kind == "complete" and not outcome.error:
                    mended.append(_key(place, "limited"))
            self._stored.remove(mended)
            self._put(outcomes)

    def edit_errors(self, places: Collection[str], edit: Callable[[str], str]) -> None:
        for key, body in self._stored.some([_key(place, kind) for place in places for kind in _KINDS]).items():
            if (outcome := _decode(body)).error:
                outcome.error = edit(outcome.error)
                self._stored.put({key: _encode(outcome)})

    def _put(self, outcomes: dict[str, Outcome]) -> None:
        """A run that did not finish has not mended the failure before it."""
        new = {_key(place, outcome.kind): outcome for place, outcome in outcomes.items()}
        unfinished = [key for key, outcome in new.items() if outcome.error and outcome.status != "failed"]
        for key, body in self._stored.some(unfinished).items():
            if _decode(body).status == "failed":
                del new[key]
        self._stored.put({key: _encode(outcome) for key, outcome in new.items()})


def _outcomes(number: int, report: Report, kind: RunKind) -> dict[str, Outcome]:
    """It leaves out directories that were skipped or interrupted."""
    found = {}
    for name, directory in report.directories.items():
        if directory.error or (directory.read and directory.status != "failed"):
            is_counted = directory.held > 0
            found[f"directories.{name}"] = Outcome(number, directory.status, directory.error, "complete", is_counted)
    for name, source in report.sources.items():
        if source.status == "failed" and not source.error:
            found[f"sources.{name}"] = Outcome(number, "partial", _STOPPED, kind)
        elif source.error or not report.error:  # a rebuild that did not take over has mended nothing
            is_counted = bool(source.failed or source.held)
            found[f"sources.{name}"] = Outcome(number, source.status, source.error, kind, is_counted)
    error = report.target.error
    if not any(source.error for source in report.sources.values()):  # or it only repeats theirs
        error = error or report.error
    if error and all(error != outcome.error for outcome in found.values()):
        found[TARGET] = Outcome(number, "failed", error, kind)
    elif not (error or report.error or report.interrupted):
        found[TARGET] = Outcome(number, report.target.status, None, kind)
    return found


def _key(place: str, kind: RunKind) -> str:
    return place if kind == "complete" else f"{kind}:{place}"


def _encode(outcome: Outcome) -> str:
    return msgspec.json.encode(outcome).decode()


_decode = msgspec.json.Decoder(Outcome).decode
