"""Finds losses of access for a wanted pass that cannot get to them soon.

The pass waits for the run that is under way, and then for its own fetches. The scout only lists the source, fetches
nothing, and turns each missing entry and each change of permissions into a hint.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

from indexfeed.ledger.live.board import LiveBoard, WantedPass
from indexfeed.ledger.live.inbox import Inbox, chunks_of
from indexfeed.model.contracts.live import Changed
from indexfeed.model.contracts.outcomes import Entry, id_fault
from indexfeed.model.contracts.scope import covering
from indexfeed.model.errors import describe
from indexfeed.sync.control.options import Control
from indexfeed.sync.scan.compare import acl_digest
from indexfeed.sync.scan.listing import Listing
from indexfeed.sync.scan.pass_context import PassContext
from indexfeed.sync.scan.reader import Reader, first_partitions

_LOOK_SECONDS = 1
_LONGEST_REST_SECONDS = 60

log = logging.getLogger(__name__)


class Scout:
    def __init__(
        self, context: PassContext, board: LiveBoard, inbox: Inbox, is_in_run: bool, is_fetching: Callable[[], bool]
    ) -> None:
        self._context = replace(context, control=Control())
        self._board = board
        self._inbox = inbox
        self._is_in_run = is_in_run
        self._is_fetching = is_fetching
        self._at_start = context.ledger.census()
        self._stop = self._context.control.stop
        self._hinted = 0

    def start(self) -> None:
        threading.Thread(target=self._watch, daemon=True, name=f"indexfeed-scout-{self._context.ledger.name}").start()

    def stop(self) -> None:
        """It is not waited for, as it writes only hints."""
        self._stop.set()

    def _watch(self) -> None:
        scouted, rest = "", 0.0
        while not self._stop.wait(max(_LOOK_SECONDS, min(rest, _LONGEST_REST_SECONDS))):
            started = time.monotonic()
            try:
                wanted = self._board.wanted_passes().get(f"sources.{self._context.ledger.name}")
                if wanted and wanted.token != scouted and self._is_held_up(wanted):
                    scouted = wanted.token
                    self._list()
            except Exception as error:  # the pass will meet it too, and report it
                log.debug("%s: scouting failed: %s", self._context.ledger.name, describe(error))
            rest = time.monotonic() - started

    def _is_held_up(self, wanted: WantedPass) -> bool:
        if self._is_in_run and (not wanted.is_begun or wanted.next_since):  # it has to wait for the next run
            return True
        return self._at_start.documents > 0 and self._is_fetching()

    def _list(self) -> None:
        context, source = self._context, self._context.source
        self._hinted = 0
        with closing(Listing(self._at_start)) as listing:
            partitions = first_partitions(context, listing, source.partitions)
            with closing(Reader(context, listing, partitions, lambda one: source.scan(one, None)).rounds()) as rounds:
                for round in rounds:
                    if self._stop.is_set():
                        return
                    for entries in round.found:
                        if isinstance(entries, list):
                            self._compare([entry for entry in entries if not id_fault(entry.id)], listing)
            self._hint_at_the_missing(listing)

    def _compare(self, entries: list[Entry], listing: Listing) -> None:
        if not entries:
            return
        entries = list(self._context.pipeline.with_job_acl(entries))
        stamps = self._context.ledger.stamps([entry.id for entry in entries], None)
        known = [row for row in zip(entries, stamps.numbers, stamps.source_acls, strict=True) if row[1]]
        for _, number, _ in known:
            listing.seen.add(number or 0)
        ids = [entry.id for entry, _, acl in known if acl != acl_digest(entry)]
        self._hinted += len(ids)
        self._inbox.put(chunks_of(Changed(ids, among=self._hinted)))

    def _hint_at_the_missing(self, listing: Listing) -> None:
        total = sum(map(len, self._missing(listing)))  # first, so that no part of a large loss looks small
        for ids in self._missing(listing):
            self._inbox.put(chunks_of(Changed(ids, among=total)))

    def _missing(self, listing: Listing) -> Iterator[list[str]]:
        ledger = self._context.ledger
        passed_over = listing.unchanged_scopes | (listing.failed_scopes - listing.denied_scopes.keys())
        for page in ledger.unseen(listing.seen, outside=listing.unchanged_scopes):
            ids = [id for id, scope, is_member in page if not is_member and covering(scope, passed_over) is None]
            if self._stop.is_set():
                return
            yield [item.id for item in ledger.get(ids).values() if not item.held and not item.hidden]
