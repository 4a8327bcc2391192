"""Takes every mention of some documents out of the ledger."""

import re
import time
from collections.abc import Callable, Sequence

from indexfeed.ledger.db.database import Database
from indexfeed.ledger.history import History
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.ledger.items.source_state import Problem
from indexfeed.ledger.live.board import LiveBoard
from indexfeed.ledger.live.inbox import Inbox
from indexfeed.ledger.outcomes import TARGET
from indexfeed.model.errors import LedgerError
from indexfeed.model.report import Report

_IN_PLACE = "(a forgotten document)"
_SHORTEST_NAME = 4
"""A shorter id, such as 12, would be found in messages that only count something."""
_COMPACT_SECONDS = 60


class Erasing:
    def __init__(self, database: Database, history: History, live: LiveBoard) -> None:
        self._database = database
        self._history = history
        self._live = live

    def erase(self, source: SourceLedger, ids: Sequence[str], inboxes: Sequence[Inbox]) -> None:
        """For ids that the target no longer holds. The caller has the source's writing lock."""
        wanted, unnamed, state = set(ids), _unnaming(ids), source.state

        def unnamed_problems(problems: list[Problem]) -> list[Problem]:
            return [Problem(unnamed(problem.scope), unnamed(problem.reason)) for problem in problems]

        with self._database.write():
            source.erase(ids)
            source.ocr_done.remove(ids)
            source.checkpoints.clear()
            for page in source.checksums.pages():
                source.checksums.remove([scope for scope in page if unnamed(scope) != scope])
            source.update(
                problems=unnamed_problems(state.problems),
                feed_problems=unnamed_problems(state.feed_problems),
                witnesses={field: one for field, one in state.witnesses.items() if wanted.isdisjoint(one.versions)},
            )
            source.acls.prune()
            for inbox in inboxes:
                inbox.remove_ids(wanted)
                inbox.error = inbox.error and unnamed(inbox.error)

    def erase_from_reports(self, source: str, ids: Sequence[str]) -> None:
        """Those of past runs and of the source's follower."""
        wanted, unnamed = set(ids), _unnaming(ids)

        def edit(report: Report) -> None:
            if own := report.sources.get(source):
                own.slowest = [one for one in own.slowest if one.id not in wanted]
                own.notes = [note for note in own.notes if unnamed(note) == note]  # one may also quote a value
                own.error, report.error = own.error and unnamed(own.error), report.error and unnamed(report.error)

        with self._database.write():
            self._history.edit_reports(edit)
            self._history.by_kind.edit_errors([f"sources.{source}", TARGET], unnamed)
            self._live.edit_reasons(f"sources.{source}", unnamed)

    def compact(self) -> bool:
        """Rewrites a SQLite ledger, whose free pages and log still have what was deleted. False for a server."""
        if not self._database.is_sqlite:
            return False
        with self._database.read() as connection:
            connection.exec_driver_sql("VACUUM")
        deadline = time.monotonic() + _COMPACT_SECONDS
        while True:
            with self._database.read() as connection:
                is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            if not is_busy:
                return True
            if time.monotonic() > deadline:
                raise LedgerError("another process keeps reading the ledger, so its log could not be emptied")
            time.sleep(0.1)


def _unnaming(ids: Sequence[str]) -> Callable[[str], str]:
    names = sorted((id for id in ids if len(id) >= _SHORTEST_NAME), key=len, reverse=True)

    def unnamed(text: str) -> str:
        for name in names:
            if name in text:
                text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", _IN_PLACE, text)
        return text

    return unnamed
