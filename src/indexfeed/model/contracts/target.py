"""The target contract. A target object serves one job, and never touches another's documents."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from threading import Event
from typing import Any, ClassVar, TypeAlias, TypeVar

from msgspec import Struct

from indexfeed.model.access.acl import Acl
from indexfeed.model.contracts.context import Extension
from indexfeed.model.contracts.operations import Operation
from indexfeed.model.contracts.search import FoundPassage, Query, Question, Results, Search
from indexfeed.model.report import TargetReport
from indexfeed.model.settings.base import Settings


class Rejected(Struct, frozen=True):
    """The operation had no effect."""

    reason: str


class Absent(Struct, frozen=True):
    """A `SetAcl` found no such document."""


class Unconfirmed(Struct, frozen=True):
    """The operation may have taken effect, or may yet."""

    reason: str


class Repeated(Struct, frozen=True):
    """The operation has taken effect. But it was sent twice, and the first copy may yet land after a later one."""


ALTERED = "altered"
"""In place of a hash: what the target holds is not as it was sent."""


@lru_cache(65_536)
def hash_of_acl(allow: tuple[str, ...], deny: tuple[str, ...]) -> str:
    """For a holding, from the principals that the target really has."""
    try:
        return Acl(allow, deny).digest
    except ValueError:
        return ALTERED


class Holding(Struct, frozen=True, gc=False):
    """What the target holds for one id."""

    id: str
    content_hash: str | None
    """None if the target keeps none."""
    acl_hash: str


Fault: TypeAlias = Rejected | Absent | Unconfirmed | Repeated


def in_rounds(
    operations: Sequence[Operation], write: Callable[[Sequence[Operation]], Sequence[Fault | None]]
) -> list[Fault | None]:
    """For a `write` that keeps no order, and so must not be given one id twice."""
    results: list[Fault | None] = []
    round: dict[str, Operation] = {}
    for operation in operations:
        if operation.id in round:
            results += write(list(round.values()))
            round = {}
        round[operation.id] = operation
    return [*results, *write(list(round.values()))]


S = TypeVar("S", bound=Settings)


class Target(Extension[S], ABC):
    """A search engine. `write` and `commit` are called from several threads at once, never for one id at once."""

    settings_model: ClassVar[type[Any]] = Settings
    late_seconds: float = 0
    """How long after a time-out or a crash a write may still take effect."""
    writes_at_once: int = 256
    """How many calls of `write` it can work on side by side. Workers make no batches that would only wait."""
    layout: str = ""
    """Stands for the settings that shape what it makes of a document. When it changes, all are sent again."""

    def prepare(self) -> None:
        """Bring the index in line with the settings. Called once at the start of a run, and never by `plan`."""

    def inspect(self) -> Sequence[str]:
        """For `check`: tries what `markers` does not, changes nothing, and gives notes."""
        return ()

    @abstractmethod
    def markers(self) -> Mapping[str, str]:
        """The last committed marker of each source, kept with the documents so that it shares their fate.

        This connects and checks, but creates nothing: with no index yet, there are no markers.
        """

    @abstractmethod
    def write(self, source: str, operations: Sequence[Operation]) -> Sequence[Fault | None]:
        """Apply the operations in order, with a result for each: None for success. Raise if the batch failed."""

    @abstractmethod
    def commit(self, source: str, marker: str | None) -> None:
        """Return once every finished `write` is durable, and `marker` with it. That may take minutes.

        A marker of None says that the source is gone.
        """


class Listable(ABC):
    """For a target that can say what it holds. Without it, a mismatch with the ledger sends everything again."""

    lists_all: bool = True
    """False if it cannot tell the job's documents from others'. Then only `look_up` is used."""
    lists_directly: bool = True
    """False if `holdings` rests on a list of its own, which may be damaged. Then what it lacks counts as altered."""

    @abstractmethod
    def holdings(self, source: str) -> Iterable[Sequence[Holding]]:
        """Every committed document of the source, in batches."""

    def look_up(self, source: str, ids: Collection[str]) -> list[Holding]:
        """The same for some ids."""
        wanted = set(ids)
        return [holding for batch in self.holdings(source) for holding in batch if holding.id in wanted]

    def count(self, source: str) -> int | None:
        """How many documents `holdings` would give, if that is quick to tell. Each run compares it with the ledger."""
        return None

    def check_integrity(self) -> None:
        """Raise `TargetError` for damage that `holdings` would not show. Only `verify` calls it, so it may be slow."""
        return

    def sources(self) -> Collection[str]:
        """Sources that it holds documents of, where it may have no marker for them."""
        return ()


WriteGuard: TypeAlias = Callable[[], int]
"""Raises if the caller may write no more. Gives a moment, which is later for a later write from any machine."""


class Shareable(Listable):
    """For a target that a cluster can feed: many processes write, and one's `commit` makes all their writes durable."""

    def expect_others(self) -> None:
        """Called in the process that commits, before others write."""

    @abstractmethod
    def write_fenced(self, source: str, operations: Sequence[Operation], fence: WriteGuard) -> Sequence[Fault | None]:
        """As `write`, calling `fence` before each request. If it can, it refuses what a later moment has replaced."""


class Searchable(ABC):
    """For a target that can search."""

    @abstractmethod
    def search(self, request: Search, principals: Collection[str] | None, barred: Collection[str] = ()) -> Results:
        """Hits, total and facets over only what `Acl.permits`. None is the operator's view of everything."""

    @abstractmethod
    def retrieve(
        self,
        question: Question,
        limit: int,
        per_document: int,
        principals: Collection[str] | None,
        barred: Collection[str] = (),
    ) -> list[FoundPassage]:
        """The best passages, of the same documents."""

    @abstractmethod
    def matching(self, query: Query) -> Iterable[tuple[str, str]]:
        """The source and id of every hit in the operator's view, however many there are."""

    @abstractmethod
    def known_fields(self, names: Collection[str]) -> set[str]:
        """Those of `names` that a query can name before a colon."""

    @abstractmethod
    def corrections(
        self, words: Sequence[str], principals: Collection[str] | None, barred: Collection[str] = ()
    ) -> dict[str, str]:
        """For each word that none of those documents has, the nearest word that one has, if any is near."""

    def other_languages(self) -> Sequence[str]:
        """The languages that documents are stemmed in besides the target's. Synonym rules are matched in these too."""
        return ()


class Filterable(ABC):
    """For a target that applications search by themselves."""

    @abstractmethod
    def filter(self, principals: Collection[str], barred: Collection[str] = ()) -> object:
        """What they add to a query, so that it finds only what `Acl.permits`: text, or a JSON value."""


class Rebuildable(ABC):
    """For a target that can fill a new index beside the one that serves."""

    @abstractmethod
    def size(self, besides: Collection[str] = ()) -> int:
        """How many documents the index holds, whoever put them there, `besides` those of these sources."""

    @abstractmethod
    def successor(self) -> Target[Any]:
        """A target of this class on a new, empty index with the same settings, which no search sees yet."""

    @abstractmethod
    def give_way_to(self, successor: Target[Any]) -> None:
        """Put its index in the place of this one, at once. From then on this target works on that index."""

    @abstractmethod
    def discard(self) -> None:
        """Called on every successor in the end. Removes its index, unless that now serves."""


class UserPrincipals(Struct, frozen=True):
    user: str
    allowing: Sequence[str]
    denying: Sequence[str]
    """The same, and the barred ones."""


class KeepsPrincipals(ABC):
    """For a target that can also hold each user's principals, so that applications need not ask for a filter."""

    @property
    @abstractmethod
    def keeps_principals(self) -> bool: ...

    @abstractmethod
    def keep_principals(self, version: str, users: Iterable[UserPrincipals], compare: bool) -> None:
        """Hold exactly these. While `version` is as it was, so are they, and only `compare` has them read."""

    @abstractmethod
    def wrong_principals(self, users: Iterable[UserPrincipals]) -> int:
        """For how many users it holds something else."""


class RunHooks(ABC):
    """For a target that waits for something outside during a run, or has something to say at its end."""

    @abstractmethod
    def begin(self, stop: Event) -> None:
        """Before a run's first request. Every wait ends once `stop` is set."""

    @abstractmethod
    def finish(self, patience: float, report: TargetReport, meanwhile: Callable[[], None]) -> None:
        """After its last commit. It may take `patience` seconds, or for 0 any time.

        While it waits, it calls `meanwhile` now and then, which may write and commit.
        """


class Crawled(ABC):
    """For a target whose durable writes reach the index only when the engine comes for them."""

    @abstractmethod
    def pending(self, source: str) -> int:
        """How many writes still wait."""

    @abstractmethod
    def pending_since(self, source: str, id: str) -> int | None:
        """When the id's last write was made, in seconds since 1970, if it still waits."""
