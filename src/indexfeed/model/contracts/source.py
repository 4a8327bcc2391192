"""The source contract. A source only lists and fetches; state, deltas and deletes are the engine's."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BeforeValidator, Field

from indexfeed.model.access.acl_rule import AclSetting
from indexfeed.model.content.table import DocumentTable
from indexfeed.model.contracts.context import Extension
from indexfeed.model.contracts.outcomes import Entry, FetchOutcome, Partition, ScanOutcome
from indexfeed.model.settings.attribute import DeclaredAttribute
from indexfeed.model.settings.base import Authority, Settings
from indexfeed.model.settings.extraction import ExtractionSettings
from indexfeed.model.settings.link import Link
from indexfeed.model.settings.schedule import ScheduleSetting

_EMPTY_IS_NONE = BeforeValidator(
    lambda value: None if value == "" else value, json_schema_input_type=Authority | Literal[""] | None
)


class SourceSettings(Settings):
    """The keys that every source takes."""

    acl: AclSetting = None
    """Who may read: `"public"`, a table, or `"source"` for its own permissions. Required where it has none."""
    authority: Annotated[Authority | None, _EMPTY_IS_NONE] = None
    """Gives this source's groups a name space of their own: `group:AUTHORITY/NAME`. `""` for none."""
    link: Link | None = None
    """A template for `url`, such as `https://shop.example/a/{id}`. Values are escaped."""
    skip_unchanged: bool = True
    """Leave unchanged documents alone. If false, every run sends everything."""
    delete_missing: bool = True
    """Delete documents that the source no longer lists."""
    hide_held: bool = True
    """Hide documents while their delete waits for approval."""
    attributes: dict[str, DeclaredAttribute] = Field(default={})
    """Values with a checked type, and their roles, by name. Each is a type, or a table."""
    archives: bool = True
    """Index the members of archives and the attachments of mails."""
    extraction: ExtractionSettings = Field(default_factory=ExtractionSettings)
    """Limits and choices for turning binary content into text."""
    batch_size: int = Field(default=1000, ge=1, le=10_000)
    """The most entries that one worker takes at a time."""
    # Excluded from dumps, so that a new schedule keeps the stored cursors and checksums.
    schedule: ScheduleSetting | None = Field(default=None, exclude=True)
    """When `serve` syncs it: `every 10m`, or a cron line such as `30 2 * * * Europe/Berlin`."""
    changes_schedule: ScheduleSetting | None = Field(default=None, exclude=True)
    """When `serve` reads only its change feed, between those runs."""

    def is_open_to_all(self) -> bool:
        """Whether anybody could read the source just as we do. Only then is it public without an `acl`."""
        return False

    def has_key_attributes(self) -> bool:
        """Whether its documents' ids are made from attributes, and are not the source's own."""
        return any(attribute.key for attribute in self.attributes.values())

    def shape(self) -> object:
        """The settings that decide what a document looks like. When they change, every entry is fetched again."""
        return self.model_dump(mode="json", exclude=set(SourceSettings.model_fields) - {"link"})


@dataclass
class Proposal:
    """One source for `init` to write."""

    name: str
    settings: dict[str, Any]
    comments: dict[str, str] = field(default_factory=dict)
    """What to say above a key."""
    access: str = ""
    """What to tell the user about who may read. Without it, `init` says what follows from `acl`."""
    is_anonymous: bool = False
    """It is a site or feed that is read without credentials, so it may be public with no `acl`."""
    warnings: list[str] = field(default_factory=list)
    """What will stop a sync, or spoil it, until the user has dealt with it."""


@dataclass(frozen=True)
class DeadLink:
    """A link that gave no page."""

    id: str
    reason: str
    found_on: str | None = None
    """The id of a page that has the link, or None if the job names the address."""


@dataclass(frozen=True)
class Absence:
    """Why a source does not list an id."""

    reason: str
    exists: bool = False
    """The system has the item, and the job leaves it out."""


S = TypeVar("S", bound=SourceSettings)


class Source(Extension[S], ABC):
    """A system that holds content. Its methods are called from several threads at once."""

    settings_model: ClassVar[type[Any]] = SourceSettings
    has_permissions: ClassVar[bool] = False
    """Its entries carry the source's own ACLs, for jobs that set no `acl`."""
    applies_rules: ClassVar[bool] = False
    """It applies `acl` and `link` itself, since it can do so earlier or from more than a document's fields."""
    takes_request_plugins: ClassVar[bool] = False
    """It shows each request to `Context.before_request`."""
    is_local: ClassVar[bool] = False
    """Its content is in the job's state folder, so a cluster's workers cannot read it."""

    lists_from_store: ClassVar[bool] = False
    """It lists items that only `Context.store` still has. After a lost ledger, their deletes wait however few."""

    def partitions(self) -> Iterable[Partition]:
        """The pieces to scan. They run in parallel."""
        return [Partition()]

    @abstractmethod
    def scan(self, partition: Partition, cursor: str | None) -> Iterable[ScanOutcome]:
        """List the partition, in batches, from its start or from a `Cursor` that it yielded.

        Returning says that all of it has been listed: what is not there will be deleted. In doubt, raise.
        """

    def may_miss_entries(self) -> bool:
        """Whether a whole scan can miss an item that is being edited. Then only what two scans miss is deleted."""
        return False

    @abstractmethod
    def fetch(self, entries: Sequence[Entry]) -> Iterable[FetchOutcome]:
        """One outcome for each entry, in any order."""

    def fetch_table(self, entries: Sequence[Entry]) -> DocumentTable | None:
        """A quicker `fetch`, for a source whose scan has already read the content, such as a database's rows.

        The table has a row for each entry that has one document, with no `data` and no notes, and whose version
        and ACL are as listed. `fetch` is asked for the other entries, and for all if the job has plug-ins.
        """
        return None

    def peek(self, entries: Sequence[Entry]) -> Iterable[FetchOutcome]:
        """As `fetch`, but the documents need no content. Key and hash attributes ask this of every entry."""
        return self.fetch(entries)

    def inspect(self) -> Iterable[str]:
        """For `check`: lines that show what it makes of the system's answers."""
        return ()

    def field_names(self) -> Collection[str] | None:
        """The fields that its documents can have before parsing, with `title`, `content` and `data` if they have those.

        A rule that needs another is refused. With None, documents are read ahead until one has that field.
        """
        return None

    def why_left_out(self, id: str) -> str | None:
        """For `explain`: why a scan does not list this id, if the item exists and a setting leaves it out."""
        return None

    def ids_for(self, location: str) -> Sequence[str]:
        """For `explain`: the ids that a path or an address may stand for, the likeliest first."""
        return ()

    def why_missing(self, id: str) -> Absence | None:
        """For `explain`: why there is no such item, once neither a run nor `look_up` has found it."""
        return None

    def dead_links(self) -> Iterable[DeadLink]:
        """For `failures --links`: the links that gave no page in the last whole scan. It must not ask the system."""
        return ()

    def member_filter(self) -> str:
        """Changes whenever `why_member_left_out` could answer otherwise. Archives and mails are then opened again."""
        return ""

    def why_member_left_out(self, id: str) -> str | None:
        """Why a setting keeps out this member of an archive or a mail, such as `box.zip!/dir/a.txt`."""
        return None

    @classmethod
    def own_directory(cls, settings: S) -> Mapping[str, Any] | None:
        """The table of the directory that knows the groups in this source's own ACLs. The job gets it unasked."""
        return None

    @classmethod
    def propose(cls, location: str, folder: Path) -> Sequence[Proposal] | None:
        """For `init`: sources for a job in `folder` that reads `location`, or None if that is not this kind."""
        return None


class ChangeFeed(ABC):
    """For a source that can say what changed without listing everything: `sync --changes`."""

    @classmethod
    def has_feed(cls, settings: Any) -> bool:
        """False if these settings give it none."""
        return True

    def positions(self) -> Mapping[str, str]:
        """The cursors of this moment, by partition. If none is stored, a whole scan that follows starts the feed."""
        return {}

    @abstractmethod
    def changes(self, partition: Partition, cursor: str | None) -> Iterable[ScanOutcome]:
        """Entries and `Gone`s since `cursor`, oldest first, and a `Cursor` after them."""

    @abstractmethod
    def find(self, locators: Mapping[str, str | None]) -> Iterable[ScanOutcome]:
        """The present entry, or `Gone`, for ids that failed after the cursor had passed them. The rest stay failed."""


class LeadingFeed(ChangeFeed):
    """For a source that is too costly to list on every run. An ordinary `sync` follows its feed too.

    Each partition's scope is its key. One is listed whole while it has no cursor, when it is due, and after a
    `Relist`. Its scan ends with a `FeedStart`. In a scan as in the feed, the last word about an id counts.
    """

    @abstractmethod
    def is_due(self, partition: Partition, cursor: str) -> bool:
        """Whether it is time to list it whole, for what its feed does not report."""


def has_feed(extension: type[Source[Any]], settings: SourceSettings) -> bool:
    return issubclass(extension, ChangeFeed) and extension.has_feed(settings)


def feed_of(source: Source[Any]) -> ChangeFeed | None:
    return source if isinstance(source, ChangeFeed) and source.has_feed(source.settings) else None
