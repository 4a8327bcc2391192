"""The messages between the service and its child processes. Each is one line of JSON."""

from typing import Literal, TypeAlias

from msgspec import Raw, Struct

from indexfeed.sync.control.options import Options

STOP = b"stop\n"

TaskKind: TypeAlias = Literal["sync", "plan", "check", "ocr", "vectors", "follow", "hints", "exposure", "forget"]


class Task(Struct):
    """The first line that a child reads. `STOP` may follow."""

    kind: TaskKind
    path: str
    text: str
    defines: dict[str, str]
    resolve_placeholders: bool
    options: Options
    place: str | None
    """What to check, or the query of an exposure report."""
    ids: dict[str, list[str]]
    """What to erase, by source."""


class Progress(Struct):
    """The progress of one source."""

    listed: int = 0
    expected: int = 0
    """How many entries the source had in its last run."""
    landed: dict[str, int] = {}
    """How many changes are durable, by the names of a report's counts."""
    is_done: bool = False


class Beat(Struct, tag=True):
    progress: dict[str, Progress] = {}
    silence: float = 0
    """The longest that the run has been waiting for anything, in seconds."""
    silent: str = ""
    """What the run has been waiting for."""
    answers: int = 0
    """How many of its waits have ended."""


class Said(Struct, tag=True):
    level: int
    text: str


class Done(Struct, tag=True):
    result: Raw


class Refused(Struct, tag=True):
    """The task could not begin."""

    error: str
    is_busy: bool


Message: TypeAlias = Beat | Said | Done | Refused
