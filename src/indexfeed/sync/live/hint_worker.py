"""Applies the hints in a source's inbox, on a thread of whoever is writing that source.

look up -> triage -> deletes and permissions: write, commit
                  -> edits: fetch, pipeline, write, commit, on other threads; or back to the inbox while those are busy
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import chain

from indexfeed.job.components import Components
from indexfeed.job.file.inputs import SettingsWatch
from indexfeed.ledger.live.inbox import SMALL, Chunk, Inbox, chunks_of
from indexfeed.model.contracts.live import Changed
from indexfeed.model.errors import LedgerError, describe, storable
from indexfeed.model.report import Count
from indexfeed.sync.control.options import Interrupted, Outdated
from indexfeed.sync.control.quick_answers import answering_quickly
from indexfeed.sync.deliver.delivery import Delivery
from indexfeed.sync.deliver.overtaking import Overtaking
from indexfeed.sync.deliver.steps import Steps
from indexfeed.sync.deliver.work import Work
from indexfeed.sync.live.choosing import Chooser
from indexfeed.sync.live.looking_up import Answer, look_up
from indexfeed.sync.live.scout import Scout
from indexfeed.sync.live.triage import Triage
from indexfeed.sync.scan.compare import Change, acl_digest
from indexfeed.sync.scan.pass_context import PassContext

_LARGE_EDITS_AT_ONCE = 2
"""Few, since a revocation is found by searches only after a commit, which takes longer the more has been written."""
_BUSY_POLL_SECONDS = 0.02
_IDLE_POLL_SECONDS = 0.25
_RETRY_SECONDS = 1


class HintWorker:
    """For one source, whose writing lock the caller holds. It works within `running`."""

    def __init__(
        self,
        context: PassContext,
        components: Components,
        inbox: Inbox,
        numbers: Iterator[int],
        run_steps: Overtaking | None,
        settings_watch: SettingsWatch | None = None,
    ) -> None:
        """`run_steps` lets it overtake the run's own steps, if this works beside a run."""
        self.error: Exception | None = None
        """Why the last look-up failed. It is tried again."""
        self.written = 0
        """How many documents have been written and committed."""
        settings, ledger = context.source.settings, context.ledger
        work = Work(ledger, context.source, context.pipeline, context.work.required, settings.delete_missing)
        control = replace(context.control, landed=self._count)
        self._context = replace(context, work=work, control=control)
        self._components = components
        self._inbox = inbox
        self._settings_watch = settings_watch
        self._next_look_at_settings = 0.0
        self._run_steps = run_steps
        self._is_live = components.file.sources[ledger.name].is_live
        # A follower is woken by its stream. Beside a run, hints come from another process.
        self._poll_seconds = _BUSY_POLL_SECONDS if run_steps and self._is_live else _IDLE_POLL_SECONDS
        self._triage = Triage(self._context, numbers, ledger.census().baseline)
        self._chooser = Chooser(inbox)
        self._edit_steps = Overtaking(inbox.read_again)
        self._taken: set[str] = set()
        """The names of the chunks that have been sent, until that is durable."""
        self._large_edits: set[str] = set()
        """The same, for the first chunk of each batch of edits that is part of a large change."""
        self._editing: dict[str, str] = {}
        """The digest of the ACL with which each entry was last given to a worker, until it has been written."""
        self._delivery: Delivery
        self._thread: threading.Thread
        self._ending = threading.Event()
        self._finishes_until = 0.0
        """At the end, the hints from before this time are still applied."""
        self._crash: BaseException | None = None
        self._is_failing = inbox.error is not None

    @contextmanager
    def running(self, finishes: Callable[[], bool]) -> Iterator[None]:
        """If `finishes` says so at the end, that waits until the inbox is empty. Raises what has stopped the thread."""
        self._start()
        is_in_run = self._run_steps is not None
        scout = Scout(self._context, self._components.home.live, self._inbox, is_in_run, self._is_fetching)
        if self._is_live and self._components.ledger is self._components.home:
            scout.start()
        try:
            yield
            if finishes():
                self._finishes_until = math.inf
            elif self._context.resend or (self._run_steps and self._run_steps.has_dropped):
                # A follower would not send a document again whose entry is unchanged.
                self._finishes_until = time.time_ns()
        finally:
            self._end()
            scout.stop()
        self.check()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a short block that changes items without sending steps."""
        self._end()
        self.check()
        yield
        self._start()

    def _start(self) -> None:
        self._ending.clear()
        name = f"indexfeed-hints-{self._context.ledger.name}"
        self._thread = threading.Thread(target=self._run, daemon=True, name=name)
        self._thread.start()

    def _end(self) -> None:
        self._ending.set()
        self._inbox.arrived.set()
        self._thread.join()

    def check(self) -> None:
        if self._crash:
            raise self._crash

    @property
    def is_idle(self) -> bool:
        return not self._taken

    def _run(self) -> None:
        context = self._context
        try:
            target, sender = self._components.target, context.delivery.sender
            interval = self._components.settings.commit_interval
            self._delivery = Delivery(
                context.ledger, target, sender, context.workers, interval, context.control, overtaking=self._edit_steps
            )
            with self._delivery, answering_quickly() if self._is_live else nullcontext():
                while self._step():
                    self._delivery.check()
                    self._require_present_settings()
        except BaseException as error:
            self._crash = error
            if not isinstance(error, Interrupted):  # a run that went on alone would keep every hint waiting
                context.delivery.fail(error)

    def _require_present_settings(self) -> None:
        """A run may last for hours, and must not go on adding documents under permissions that were withdrawn."""
        if self._settings_watch and time.monotonic() >= self._next_look_at_settings:
            self._next_look_at_settings = time.monotonic() + _IDLE_POLL_SECONDS
            if self._settings_watch.is_outdated():
                raise Outdated

    def _step(self) -> bool:
        """Applies some hints, or waits for some. Returns False when it is time to end."""
        self._inbox.arrived.clear()
        is_leaving = self._ending.is_set() and self._has_finished()
        if is_leaving and not self._editing_now():  # until then, it goes on with what narrows access
            self._delivery.drain()
            return False
        takes_edits, taken = not is_leaving, set(self._taken)  # before the inbox is read, which a chunk leaves first
        chunks = self._chooser.next(
            taken, lambda rank: takes_edits and self._has_room(rank), lambda chunk: bool(self._delivery.busy(chunk.ids))
        )
        if chunks:
            self._apply(chunks, takes_edits)
            if self.error:
                self._ending.wait(_RETRY_SECONDS)
        else:
            self._inbox.arrived.wait(_BUSY_POLL_SECONDS if self._taken or self._ending.is_set() else self._poll_seconds)
        return True

    def _has_finished(self) -> bool:
        if self.error or not self._finishes_until:
            return True
        return all(head.since_ns > self._finishes_until for head in self._inbox.all_heads())

    def _has_room(self, rank: int) -> bool:
        return self._delivery.has_room and (rank == SMALL or len(self._large_edits) < _LARGE_EDITS_AT_ONCE)

    def _apply(self, chunks: Sequence[Chunk], takes_edits: bool) -> None:
        if folders := [chunk for chunk in chunks if chunk.prefixes]:
            self._expand(folders)
            return
        ids = list(dict.fromkeys(id for chunk in chunks for id in chunk.ids))
        found = self._look_up(ids)
        # The run may have sent a newer reading before the claim. A claim before any answer could drop the steps
        # that hide documents while their source is away.
        if found and self._run_steps and self._run_steps.claim([*ids, *found.entries]):
            found = self._look_up(ids)
        if found is None:
            return
        self._keep_for_a_rebuild(chunks)
        ids = list(dict.fromkeys([*ids, *found.entries]))  # a database may spell an id otherwise than its log
        busy = self._delivery.busy(ids)
        same = self._claim(ids, busy, found)
        result = self._triage.sort(chunks, [id for id in ids if id not in same], found)
        if self._run_steps:
            self._run_steps.scopes.update(result.scopes)
        else:  # beside a run, a step that changes no item may stand in for one that resolves its ACL again
            result.at_once = [step for step in result.at_once if step.new != step.old]
        edits = []
        if takes_edits and self._has_room(chunks[0].rank):
            edits = [change for change in result.edits if change.entry.id not in busy][: self._context.batch_size]
        later = same.union(change.entry.id for change in result.edits).difference(one.entry.id for one in edits)
        self._send(chunks, Steps.of(result.at_once), edits, _deferred(chunks, later))
        if result.why_pass or self._delivery.sender.has_doubts:
            self._delivery.sender.has_doubts = False
            self._want_pass(result.why_pass or "the target refused a write, or did not confirm it")

    def _look_up(self, ids: Sequence[str]) -> Answer | None:
        try:
            found = look_up(self._context, ids)
        except (LedgerError, Interrupted):
            raise
        except Exception as error:
            if self.error is None:
                self._want_pass(f"a look-up failed: {describe(error)}")
            self.error, self._is_failing = error, True
            self._inbox.error = storable(describe(error))
            return None
        if self._is_failing:
            self.error, self._is_failing, self._inbox.error = None, False, None
        return found

    def _claim(self, ids: Sequence[str], busy: set[str], found: Answer) -> set[str]:
        """Returns those that are left to the worker that has them, because it is sending them for the same readers."""
        if self._run_steps:
            self._run_steps.claim(ids)
        same = {id for id in busy if id in found.entries and acl_digest(found.entries[id]) == self._editing.get(id)}
        self._edit_steps.claim(busy - same)
        return same

    def _send(self, chunks: Sequence[Chunk], at_once: Steps, edits: Sequence[Change], later: Sequence[Chunk]) -> None:
        names = [chunk.name for chunk in chunks]

        def landed() -> None:
            self._inbox.remove(chunks)
            self._taken.difference_update(names)
            self._large_edits.discard(names[0])
            self._inbox.arrived.set()

        if not at_once.new_items and not edits:
            self._inbox.put(later, instead_of=chunks)
            return
        self._taken.update(names)
        self._inbox.put(later)
        if at_once.new_items:
            self._delivery.send_now([at_once], (lambda: None) if edits else landed)
        if not edits:
            return
        ids = [change.entry.id for change in edits]
        narrowed = self._context.ledger.get([item.id for item in at_once.new_items])
        for change in edits:
            change.item = narrowed.get(change.entry.id, change.item)
        self._editing = {id: self._editing[id] for id in self._editing_now()}
        self._editing.update((change.entry.id, acl_digest(change.entry)) for change in edits)
        self._edit_steps.release(ids)
        if chunks[0].rank > SMALL:
            self._large_edits.add(names[0])
        resend = self._context.resend
        self._delivery.submit(ids, self._context.work.changed(edits, resend), resend, landed)

    def _is_fetching(self) -> bool:
        return self._context.delivery.is_working or self._delivery.is_working

    def _editing_now(self) -> set[str]:
        return self._delivery.busy(self._editing)

    def _expand(self, chunks: Sequence[Chunk]) -> None:
        """Replaces prefixes by the ids that begin with them."""
        self._keep_for_a_rebuild(chunks)
        for chunk in chunks:
            prefixes = tuple(chunk.prefixes)
            if self._run_steps:
                self._run_steps.claim(prefixes=prefixes)
            among = 0
            editing = [id for id in self._editing_now() if id.startswith(prefixes)]
            pages = (page for prefix in prefixes for page in self._context.ledger.ids_beginning(prefix))
            for ids in chain([editing], pages):
                among += len(ids)
                found = chunks_of(Changed(ids, are_deletes=chunk.are_deletes, among=among))
                self._inbox.put([one._replace(since_ns=chunk.since_ns) for one in found])
        self._inbox.remove(chunks)

    def _keep_for_a_rebuild(self, chunks: Sequence[Chunk]) -> None:
        """The new index may have been filled from an earlier reading."""
        home = self._components.home
        if self._components.ledger is home and home.rebuilding_run(patience=0) is not None:
            home.replays(self._context.ledger.name).put([chunk._replace(stage="unread") for chunk in chunks])

    def _want_pass(self, reason: str) -> None:
        if self._is_live:
            self._components.home.live.want_pass(f"sources.{self._context.ledger.name}", reason)

    def _count(self, source: str, counts: Mapping[Count | None, int]) -> None:
        self.written += sum(number for count, number in counts.items() if count != "unchanged")


def _deferred(chunks: Sequence[Chunk], ids: set[str]) -> list[Chunk]:
    """Chunks of edits for `ids`, each as old as the first hint at it. Those that somebody waits for stay apart."""
    parts: dict[str, Chunk] = {}
    for chunk in chunks:
        if own := [id for id in chunk.ids if id in ids]:
            part = parts.setdefault(
                chunk.request, chunk._replace(ids=[], are_deletes=False, may_be_misspelt=False, stage="edits")
            )
            parts[chunk.request] = part._replace(ids=list(dict.fromkeys([*part.ids, *own])))
    if unasked := ids.difference(*(chunk.ids for chunk in chunks)):
        return [
            *parts.values(),
            chunks[0]._replace(ids=list(unasked), are_deletes=False, may_be_misspelt=False, stage="edits"),
        ]
    return list(parts.values())
