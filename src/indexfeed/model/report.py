"""What a run did."""

from collections.abc import Iterable
from typing import Literal, TypeAlias, get_args

from msgspec import Struct, field

Count: TypeAlias = Literal["added", "updated", "acl_updated", "unchanged", "deleted", "held", "skipped", "failed"]
COUNTS: tuple[Count, ...] = ("added", "updated", "acl_updated", "unchanged", "deleted", "held", "skipped", "failed")
Status: TypeAlias = Literal["ok", "partial", "failed"]
RunKind: TypeAlias = Literal["complete", "changes", "limited"]
"""A `limited` run lists everything, but applies no deletes or adds nothing."""
Stage: TypeAlias = Literal["scan", "compare", "fetch", "extract", "plugins", "ledger", "write", "commit", "sweep"]
STAGES: tuple[Stage, ...] = get_args(Stage)


class Counts(Struct):
    status: Status = "ok"
    added: int = 0
    updated: int = 0
    acl_updated: int = 0
    unchanged: int = 0
    deleted: int = 0
    held: int = 0
    skipped: int = 0
    failed: int = 0


class SlowDocument(Struct):
    id: str
    stage: Stage
    seconds: float


class SourceReport(Counts):
    error: str | None = None
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    stages: dict[Stage, float] = field(default_factory=dict)
    """Seconds in each stage, summed over the threads that work side by side."""
    slowest: list[SlowDocument] = field(default_factory=list)
    needs_ocr: int = 0
    """How many of its documents still wait for OCR."""


class DirectoryReport(Struct):
    status: Status = "ok"
    memberships: int = 0
    read: bool = False
    """False if it failed, or its last answer was young enough."""
    changed: bool = False
    held: int = 0
    """Memberships that it has lost, and that go on denying until that is approved."""
    stale: bool = False
    error: str | None = None
    notes: list[str] = field(default_factory=list)


class TargetReport(Struct):
    """What is the target's own business, and no source's."""

    status: Status = "ok"
    acl_updated: int = 0
    """Documents that a change of memberships rewrote, in sources that the run did not read."""
    pending: int = 0
    """Writes that wait for the engine's crawl."""
    error: str | None = None
    notes: list[str] = field(default_factory=list)

    def fall_short(self, note: str) -> None:
        """The run is then partial at best."""
        self.notes.append(note)
        if self.status == "ok":
            self.status = "partial"


class VectorReport(Struct):
    status: Status = "ok"
    embedded: int = 0
    """Texts that went to the embedder. The cache had the other passages' vectors."""
    waiting: int = 0
    """Documents that still lack vectors."""
    note: str | None = None


class Report(Counts):
    """Totals, and the same counts for each source."""

    sources: dict[str, SourceReport] = field(default_factory=dict)
    directories: dict[str, DirectoryReport] = field(default_factory=dict)
    target: TargetReport = field(default_factory=TargetReport)
    vectors: VectorReport | None = None
    """For a job with an embedder."""
    seconds: float = 0.0
    interrupted: bool = False
    rebuilt: bool = False
    error: str | None = None
    """What failed that has no report of its own."""
    job_error: bool = False
    """Something failed because the job file is wrong, not because of an outage."""
    narrowed_only: bool = False
    """Another run was paused or rebuilding, so this one left new content to that."""

    def by_place(self) -> dict[str, SourceReport | DirectoryReport]:
        """Under their places in the job file, in the order in which they ran."""
        directories = {f"directories.{name}": one for name, one in self.directories.items()}
        return {**directories, **{f"sources.{name}": one for name, one in self.sources.items()}}

    def first_error(self) -> str | None:
        errors = (f"{place}: {one.error}" for place, one in self.by_place().items() if one.error)
        return next(errors, self.error or (self.target.error and f"target: {self.target.error}"))

    def add_up(self) -> None:
        for count in COUNTS:
            setattr(self, count, sum(getattr(source, count) for source in self.sources.values()))
        self.acl_updated += self.target.acl_updated
        statuses = [self.target.status, *(one.status for one in self.by_place().values())]
        if self.vectors:
            statuses.append(self.vectors.status)
        self.status = "failed" if self.interrupted or self.error else worst(statuses)


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=("ok", "partial", "failed").index, default="ok")
