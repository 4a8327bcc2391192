"""What an exposure report holds."""

from typing import Literal

from msgspec import Struct

KEPT_ROWS = 1000
"""How many documents, and how many folders, the service keeps of a report."""


class Share(Struct):
    """What one user or group adds to a document's readers, or takes from them."""

    principal: str
    """By its name, if the ACL has an id that a directory knows."""
    people: int
    """How many of the readers it lets in, or how many people it keeps out. Shares may overlap."""
    nested: list["Share"] = []
    """The groups directly inside it that bring the most readers."""
    unknown: str | None = None
    """Why it may have members who are not counted."""


class Readers(Struct):
    """Who can read a document."""

    public: bool
    """Whether anybody can, even if no directory knows them."""
    people: int | None
    """How many people can. None if it is public."""
    denied: int
    """How many more could, were it not for the denies."""
    at_least: bool
    """Whether it allows a group whose members are not all known, so that there may be more readers."""
    why: str
    """All of the following, in words."""
    allows: list[Share]
    """The largest first. Only the first few are given."""
    more_allows: int
    denies: list[Share]
    more_denies: int
    rules: list[str]
    """For each derived group, who is in it. Ordered entries and the folders above a file make such groups."""


class ExposedDocument(Struct):
    source: str
    id: str
    readers: Readers
    title: str | None = None
    url: str | None = None


class ExposedFolder(Struct):
    source: str
    folder: str
    """How its documents' ids begin. It is empty for the whole source."""
    readers: Readers
    """Those of `example`."""
    example: str
    """The id of one of its most open documents, leaving aside a subfolder that is more open still."""
    exposed: int
    """How many of its documents are that open."""
    total: int
    """How many documents it has, with those of its subfolders. With a query, only hits count."""


class Exposure(Struct):
    status: Literal["ok"] = "ok"
    query: str | None = None
    total: int = 0
    """How many documents were looked at: all in the index, or all of the query's hits."""
    public: int = 0
    """How many of those anybody can read."""
    closed: int = 0
    """How many of those nobody can read. They are not listed."""
    people: int = 0
    """How many people the directories know, without disabled accounts."""
    documents: list[ExposedDocument] = []
    """The most exposed first."""
    total_documents: int = 0
    """How many would be listed without a limit."""
    folders: list[ExposedFolder] = []
    total_folders: int = 0
    notes: list[str] = []
    """What the counts may miss."""
