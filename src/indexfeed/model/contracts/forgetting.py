"""What sources and targets do for `forget`, which erases a document and keeps it out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

FORGOTTEN = "it was forgotten"


class Forgotten(Protocol):
    """A source's forgotten ids. They can be tested for, and not listed. It is false if there are none."""

    def __bool__(self) -> bool: ...

    def holds(self, id: str) -> bool: ...

    def holds_member(self, id: str, entry_id: str) -> bool:
        """Whether this member of that entry is forgotten, or anything that it is in."""

    def refresh(self) -> None:
        """Takes in what other processes have forgotten meanwhile."""

    def note_found(self) -> None:
        """One of them has turned up in the ledger or the target, so its traces must be erased again."""


class NoneForgotten:
    def __bool__(self) -> bool:
        return False

    def holds(self, id: str) -> bool:
        return False

    def holds_member(self, id: str, entry_id: str) -> bool:
        return False

    def refresh(self) -> None:
        pass

    def note_found(self) -> None:
        pass


@runtime_checkable
class Addressed(Protocol):
    """For the settings of a source whose ids can be made into whole paths or URLs."""

    def address_roots(self) -> dict[str, str]:
        """For each beginning of an id, what it stands for in the address, which is the same in every source."""


class StoresItems(ABC):
    """For a source that keeps ids or content itself. It stores nothing for which `Context.forgotten` holds."""

    @abstractmethod
    def erase_forgotten(self) -> None:
        """Removes what it stored of those before they were forgotten."""


class DropsAtOnce(ABC):
    """For a target that can delete beside a run of another process."""

    @abstractmethod
    def drop(self, source: str, ids: Sequence[str]) -> None:
        """Returns once searches no longer find these documents. It moves no marker."""


class KeepsTraces(ABC):
    """For a target in whose own files a deleted document lingers."""

    @abstractmethod
    def wipe(self, source: str, ids: Sequence[str]) -> list[str]:
        """Removes the traces of these deleted documents. Returns notes on what it has to keep."""
