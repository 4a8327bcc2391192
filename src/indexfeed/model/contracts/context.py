"""What a part is given, so that it needs no neighbour."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from indexfeed.model.access.naming import Naming
from indexfeed.model.contracts.forgetting import Forgotten
from indexfeed.model.contracts.outcomes import Failed, Skipped
from indexfeed.model.contracts.request import Request
from indexfeed.model.contracts.store import Store
from indexfeed.model.errors import JobError
from indexfeed.model.settings.base import SecretValue, Settings


class Secrets(Protocol):
    """All that a client needs of a context."""

    def error(self, key: str, message: str) -> JobError:
        """An error to raise about this part's setting `key`."""

    def reveal(self, key: str, secret: SecretValue) -> str:
        """The text of the secret in the setting `key`. From then on it is removed from every message."""


class Context(Secrets, Protocol):
    """One part's view of the job. Its methods may be called from any thread."""

    @property
    def job(self) -> str:
        """The job's id. A target makes it part of every key."""

    @property
    def name(self) -> str:
        """This source's or directory's name in the job."""

    @property
    def sources(self) -> Sequence[str]:
        """The names of the job's sources."""

    @property
    def folder(self) -> Path:
        """The job file's folder, where relative paths start."""

    @property
    def state_folder(self) -> Path:
        """Where the job keeps its own files. It may not exist yet."""

    @property
    def own_files(self) -> Sequence[Path]:
        """The files and folders that must never be indexed: the job file, its secrets, its ledger and its index."""

    @property
    def plugins_see_data(self) -> bool:
        """Whether a plug-in could make use of raw content that no parser reads, such as an image."""

    @property
    def plugins_keep_out(self) -> bool:
        """Whether a plug-in may drop or close a document for the values that it has."""

    @property
    def embeds(self) -> bool:
        """Whether the job has an embedder."""

    @property
    def has_live_source(self) -> bool:
        """Whether a target should expect many small commits, each of which somebody waits for."""

    @property
    def naming(self) -> Naming:
        """Makes principals under this part's authority."""

    @property
    def store(self) -> Store:
        """This part's own. In `check` it starts empty, and neither that nor `plan` changes it."""

    @property
    def forgotten(self) -> Forgotten:
        """This source's forgotten ids, as of now. It may list them, but must store nothing of them."""

    @property
    def folder_depth(self) -> int:
        """Down to which depth a tree should make a partition of each branch. 0 on one machine."""

    def why_unwanted(self, mime_type: str | None) -> str | None:
        """Why content of this type is not worth fetching, or None if a parser or a plug-in could make use of it."""

    def turn(self, server: str, gap: float) -> float:
        """The seconds to wait so that the whole cluster's requests to `server` are `gap` apart. 0 on one machine."""

    def checksums(self, scopes: Sequence[str]) -> Mapping[str, str]:
        """The checksums from `ScopeListed`, for those of `scopes` that the target still mirrors exactly."""

    def last_memberships(self) -> Iterator[tuple[str, str]]:
        """For a directory: each group and member of its last complete answer."""

    def before_request(self, request: Request) -> Request | Skipped | Failed:
        """What the plug-ins at the `request` stage make of it."""


S = TypeVar("S", bound=Settings)


class Extension(Generic[S]):
    """A source, target, directory or aliaser. Building one does no I/O: it connects when first used."""

    settings_model: ClassVar[type[Any]]

    def __init__(self, settings: S, context: Context) -> None:
        self.settings = settings
        self.context = context

    def close(self) -> None:
        """Release connections, files and locks."""
