"""What the log of each kind of database offers."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy.engine import URL

from indexfeed.clients.sql.logs.transaction import Transaction
from indexfeed.clients.sql.logs.watched import Wanted, Watched
from indexfeed.model.contracts.context import Secrets


class ChangeLog(ABC):
    """It only reads, and never lets a driver's own exception escape. It leaves nothing behind in the database."""

    repeats: Sequence[float] = ()
    """If `visible` can only guess: after how many seconds each transaction is reported again."""

    def __init__(self, url: URL, context: Secrets) -> None:
        self.watched = Watched()
        """What `transactions` looks for. It may be replaced meanwhile."""
        self.schema_may_differ = threading.Event()
        self.planned: set[str] | None = None
        """In `check`: what the job's earlier streams need."""
        self._url = url
        self._context = context

    @abstractmethod
    def resolve(self, wanted: Wanted) -> Watched:
        """Asks the catalog."""

    @abstractmethod
    def try_to_open(self, watched: Watched) -> list[str]:
        """For `check`: what is missing, of what only an attempt shows."""

    @abstractmethod
    def open(self, stop: threading.Event) -> None:
        """Once it returns, a query sees every transaction that `transactions` will not report."""

    @abstractmethod
    def transactions(self, stop: threading.Event) -> Iterator[Transaction]:
        """The committed ones, on a thread of its own. It ends only by `stop` or an error, and closes its connection."""

    @abstractmethod
    def visible(self, tokens: Sequence[Any]) -> list[bool]:
        """Whether a new query would see each of these transactions. A log names a commit a moment before that."""

    @abstractmethod
    def close(self) -> None:
        """All but the connection of `transactions`."""
