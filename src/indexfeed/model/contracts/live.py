"""Contracts for staying current between runs: looking items up by id, and following a change stream.

A change stream is only a hint. It says which ids to read again, and never what they hold.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from threading import Event
from typing import Any, TypeAlias

from msgspec import Struct
from pydantic import Field

from indexfeed.model.contracts.outcomes import Missing, ScanOutcome
from indexfeed.model.settings.base import PositiveDuration, Settings

SMALL_CHANGE = 100
"""Changes of fewer ids are all equally urgent."""


class LooksUp(ABC):
    """For a source that can read single items: `sync --id`, and the ids of a change stream."""

    @classmethod
    def why_no_look_up(cls, settings: Any) -> str | None:
        """The reason, if these settings leave it no way to."""
        return None

    @abstractmethod
    def look_up(self, ids: Sequence[str]) -> Iterable[ScanOutcome | Missing]:
        """The entries as a scan would list them now, and `Missing` for each id that a scan would not list.

        An id that gets no answer stays as it is. In doubt, raise.
        """


class Changed(Struct):
    """These items may have changed, and `look_up` would now see that."""

    ids: Sequence[str] = ()
    prefixes: Sequence[str] = ()
    """So may all known items whose ids begin with one of these."""
    are_deletes: bool = False
    """The system said that they were deleted. Those that are missing are deleted, however many they are."""
    among: int = 0
    """How many ids changed together, if not just these. Small changes overtake large ones."""
    age: float = 0
    """How many seconds ago it happened."""
    may_be_misspelt: bool = False
    """An id may stand for one that is spelt otherwise. If neither source nor ledger has it, a pass follows."""


class Untraced(Struct, frozen=True):
    """Something has changed, and the stream cannot say which items. An ordinary pass follows."""

    reason: str


class Unwatched(Struct, frozen=True):
    """Some changes will give no hint. Ordinary passes are made for as long as this stream lasts."""

    reason: str


Hint: TypeAlias = Changed | Untraced | Unwatched


class StreamCheck(Struct):
    notes: list[str] = []
    """What is followed, and how."""
    missing: list[str] = []
    """The statements and settings without which it cannot be followed."""
    unwatched: str | None = None
    """Why some changes will give no hint."""


class LiveSettings(Settings):
    # Excluded from dumps, so that switching it on keeps the stored cursors and checksums.
    live: bool = Field(default=False, exclude=True)
    """Have `sync --follow` and `serve` apply each change as it happens."""
    fallback_interval: PositiveDuration = Field(default="30s", validate_default=True, exclude=True)
    """With `live`: the time between ordinary passes while changes cannot be followed."""


class Followable(ABC):
    """For a source or directory with a change stream. Its settings include `LiveSettings`."""

    @abstractmethod
    def follow(self, stop: Event) -> Generator[list[Hint], None, None]:
        """Yields hints as they come, and an empty list at least once a second.

        The first list says that every later change will be reported. A pass then catches up on the earlier ones.
        Raise or return when changes may have been missed: it is called again, and another pass follows.
        Raise JobError if somebody has to set something up first. A long wait before the first list ends at `stop`.
        """

    @abstractmethod
    def inspect_stream(self, planned: set[str]) -> StreamCheck:
        """For `check`. It changes nothing.

        All of a job's streams get the same `planned`, in which each may note what it needs, so that none asks twice.
        """
