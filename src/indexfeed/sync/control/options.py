"""What a run is asked to do, and how it is watched and stopped."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from indexfeed.model.access.edge import Edge
from indexfeed.model.report import Count, RunKind
from indexfeed.sync.control.heartbeats import Heartbeats


@dataclass(frozen=True)
class Review:
    """The held deletes that somebody has seen."""

    count: int
    newest: int = 0
    """Of a source: when the last of them was held."""
    answer: str = ""
    """Of a directory: the digest of the answer that lacks them."""


@dataclass(frozen=True)
class Options:
    sources: tuple[str, ...] = ()
    """Sources and directories. Empty for all."""
    full: bool = False
    changes: bool = False
    delete: bool = True
    approve_deletes: bool = False
    rebuild: bool = False
    reconcile: bool = False
    """Compare the ledger with the target first, even if their markers agree."""
    reviewed: Review | None = None
    """Narrows `approve_deletes`, for a run that starts some time after it was given."""
    skip_directories: tuple[str, ...] = ()
    """Directories whose last answer will do, however old it is."""
    narrow_only: bool = False
    """Apply deletes and changes of permissions, and add nothing. For while another run is paused or rebuilding."""

    @property
    def kind(self) -> RunKind:
        if self.changes:
            return "changes"
        return "limited" if self.narrow_only or not self.delete else "complete"


class Interrupted(Exception):
    """The run was asked to stop."""


class Outdated(Exception):
    """A live source's settings have changed during its turn, which begins again under the new ones."""


@dataclass(frozen=True)
class Control:
    stop: threading.Event = field(default_factory=threading.Event)
    progress: Callable[[str, int, int], None] = lambda source, listed, expected: None
    """Told how many entries a source has listed, and how many it had last time."""
    landed: Callable[[str, Mapping[Count | None, int]], None] = lambda source, counts: None
    """Told what has just become durable."""
    heartbeats: Heartbeats = field(default_factory=Heartbeats)
    edges_changed: Callable[[Sequence[Edge]], None] = lambda edges: None
    """Told what a directory gains and loses."""

    def check(self) -> None:
        if self.stop.is_set():
            raise Interrupted
