"""Takes every mention of some documents out of the ledger."""

import re
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

import msgspec
from sqlalchemy import select, update

from indexfeed.ledger.db.database import Database, chunks
from indexfeed.ledger.db.key_values import KeyValueStore
from indexfeed.ledger.db.tables import runs
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.ledger.live.inbox import Inbox
from indexfeed.model.errors import LedgerError

_IN_PLACE = "(this was about a document that has been forgotten)"
_MESSAGES = ("error", "notes", "reason", "unwatched")
_SHORTEST_NAME = 4
"""A shorter id, such as 12, would be found in messages that only count something."""
_COMPACT_SECONDS = 60


class Erasing:
    def __init__(self, database: Database) -> None:
        self._database = database

    def erase(self, source: SourceLedger, ids: Sequence[str], inboxes: Sequence[Inbox]) -> None:
        """For ids that the target no longer holds. The caller has the source's writing lock."""
        wanted, mentions = set(ids), _mentioning(ids)
        state = source.state
        with self._database.write():
            source.erase(ids)
            source.ocr_done.remove(ids)
            source.checkpoints.clear()
            for page in source.checksums.pages():
                source.checksums.remove([scope for scope in page if mentions(scope)])
            source.update(
                problems=[one for one in state.problems if not mentions(f"{one.scope} {one.reason}")],
                feed_problems=[one for one in state.feed_problems if not mentions(f"{one.scope} {one.reason}")],
                witnesses={field: one for field, one in state.witnesses.items() if wanted.isdisjoint(one.versions)},
            )
            source.acls.prune()
            for inbox in inboxes:
                _erase_hints(inbox, wanted)
                if mentions(inbox.error or ""):
                    inbox.error = _IN_PLACE

    def erase_from_reports(self, source: str, ids: Sequence[str]) -> None:
        """Those of past runs and of followers."""
        wanted, mentions = set(ids), _mentioning(ids)

        def without(body: str) -> str:
            report = _without_mentions(msgspec.json.decode(body), mentions)
            if own := report.get("sources", {}).get(source):
                own["slowest"] = [one for one in own.get("slowest", []) if one["id"] not in wanted]
            return msgspec.json.encode(report).decode()

        with self._database.write() as connection:
            for some in chunks(list(connection.scalars(select(runs.c.number)))):
                for number, body in connection.execute(
                    select(runs.c.number, runs.c.report).where(runs.c.number.in_(some))
                ).all():
                    if body and (new := without(body)) != body:
                        connection.execute(update(runs).where(runs.c.number == number).values(report=new))
            for owner, kind in (("job", "outcome"), ("live", "follower"), ("live", "pass")):
                store = KeyValueStore(self._database, owner, kind)
                store.replace({name: without(body) for name, body in store.all().items()})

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


def _mentioning(ids: Sequence[str]) -> Callable[[str], bool]:
    names = [id for id in ids if len(id) >= _SHORTEST_NAME]

    def mentions(text: str) -> bool:
        return any(name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for name in names)

    return mentions


def _without_mentions(value: Any, mentions: Callable[[str], bool], is_message: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _without_mentions(inner, mentions, key in _MESSAGES) for key, inner in value.items()}
    if isinstance(value, list):
        return [_without_mentions(inner, mentions, is_message) for inner in value]
    return _IN_PLACE if is_message and isinstance(value, str) and mentions(value) else value


def _erase_hints(inbox: Inbox, ids: Collection[str]) -> None:
    for stage in ("unread", "edits"):
        for chunk in inbox.filled(inbox.heads(stage, most=None)):
            rest = [id for id in chunk.ids if id not in ids]
            if len(rest) < len(chunk.ids):
                inbox.put([chunk._replace(ids=rest)] if rest else [], instead_of=[chunk])
