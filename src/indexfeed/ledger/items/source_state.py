"""What the ledger remembers of a source as a whole, from one run to the next."""

import msgspec

from indexfeed.ledger.items.census import Baseline, Census
from indexfeed.ledger.items.summary import Summary


class Problem(msgspec.Struct):
    """A failure of the last run that belongs to no id."""

    scope: str
    reason: str


class AccessSettings(msgspec.Struct):
    """The settings that decide who may read a source's documents."""

    allow: list[str]
    deny: list[str]
    inputs: str = ""
    """Stands for where further principals come from: columns, fields or the source itself. Empty if none do."""
    rules: str = ""
    """The digest of its `permissions` rules, if it has any."""
    authority: str | None = None
    is_stated: bool = True
    """False if the source has no `acl`."""


class Witness(msgspec.Struct):
    """A few entries, of which one had a value in some field."""

    pipeline: str
    versions: dict[str, str]
    """By id."""


class SourceState(msgspec.Struct):
    marker: str | None = None
    """The last marker that the target confirmed."""
    attempted: str | None = None
    """A marker that was on its way to the target, and may have arrived."""
    fingerprint: str | None = None
    """The settings under which cursors, checkpoints and checksums were stored."""
    resolved_by: str | None = None
    """The naming under which every document has the ACL that it should. None if some may not."""
    translated_by: str | None = None
    """The version of the target's translator that last gave every document its ACL."""
    layout: str = ""
    """The target's, as of the last run."""
    baseline: Baseline | None = None
    """As of the last whole sweep that held nothing, or of the start of the standing hold."""
    unreported_deletes: int = 0
    """How many of the baseline's documents hints have deleted without a report from the source."""
    access: list[AccessSettings] = []
    """Those that its documents may have their permissions from. Several only while a change is being applied."""
    acl_rule: str | None = None
    """Their digest, in a ledger that does not have them yet."""
    shows_held: bool = False
    """It has `hide_held = false`. That is remembered for when it has left the job."""
    declared_fields: list[str] = []
    """The fields that its rules need, and that it was known to have."""
    witnesses: dict[str, Witness] = {}
    """For each needed field that only a document can show it to have."""
    narrowed: str = ""
    """Changes with each run that only narrows access."""
    aliasing: str | None = None
    """The settings that spelt the users in its documents' ACLs."""
    authority: str | None = None
    """The same for the groups."""
    member_filter: str = ""
    """The source's, under which its archives were opened."""
    parsers: list[str] = []
    """Those that were installed, each with its version. No settled document has been read by another."""
    ocr_limits: str = ""
    """The time and memory that OCR had for a page."""
    origin: str | None = None
    roots: dict[str, str] = {}
    """These two are those of its `SourceIdentity`. They are remembered for when it has left the job."""
    full_unfinished: bool = False
    released_acls: int = 0
    """How many items have lost an ACL since those that none uses were last forgotten."""
    last_good: int | None = None
    """When it, or its change feed, was last read to its end."""
    last_complete: int | None = None
    """When a complete run last read it to its end."""
    problems: list[Problem] = []
    """Of the last pass that listed it."""
    feed_problems: list[Problem] = []
    """Of the last run of only its change feed, if there was one since."""
    census: Census | None = None
    """As of the end of the last run. Any write to an item drops it."""
    summary: Summary = msgspec.field(default_factory=Summary)

    @property
    def all_problems(self) -> list[Problem]:
        return self.problems + [problem for problem in self.feed_problems if problem not in self.problems]
