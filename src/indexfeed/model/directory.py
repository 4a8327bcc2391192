"""The contracts of directories and aliasers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

from indexfeed.model.context import Extension
from indexfeed.model.settings import Authority, Names, Settings


class Membership(NamedTuple):
    """Two principals, made by `Context.naming`."""

    group: str
    member: str


class DirectorySettings(Settings):
    """The keys that every directory takes."""

    authority: Authority | None = None
    """Gives this directory's groups a name space of their own: `group:AUTHORITY/NAME`."""


class AliaserSettings(Settings):
    """The keys that every aliaser takes."""

    sources: Names | None = None
    """The sources and directories that it applies to. By default, all."""


D = TypeVar("D", bound=DirectorySettings)
A = TypeVar("A", bound=AliaserSettings)


class Directory(Extension[D], ABC):
    """A system that knows group memberships."""

    settings_model: ClassVar[type[Any]] = DirectorySettings

    @abstractmethod
    def memberships(self) -> Iterable[Membership]:
        """Every membership. If this raises, the last complete answer stays in force."""


class Aliaser(Extension[A], ABC):
    """Renames users, in ACLs and memberships alike."""

    settings_model: ClassVar[type[Any]] = AliaserSettings

    @abstractmethod
    def rename(self, names: Sequence[str]) -> Mapping[str, str | None]:
        """The new name for each one, or None to drop the user. An outage raises; it is never "no such user"."""
