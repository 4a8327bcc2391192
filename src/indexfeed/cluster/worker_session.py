"""One worker's part in one pass: a connection to the ledger, the source's parts, and the partitions that it scans.

Whoever takes over one of its partitions ends that connection. It is never made again, so the session can then neither
mark the ledger nor pass the fence before a write.
"""

import json
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, count
from typing import Any, NamedTuple

import msgspec

from indexfeed.access.resolver import Resolver
from indexfeed.cluster.fingerprint import fingerprint
from indexfeed.cluster.messages import Brief, Done, ErrorReport, Findings, Listed, Message, Written, packed
from indexfeed.cluster.temporal import ClusterError, settings_of
from indexfeed.cluster.workflow import Task
from indexfeed.job.components import open_components
from indexfeed.job.context import Sharing
from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.cluster.pass_board import Claim, PassBoard
from indexfeed.ledger.cluster.registry import ClusterRegistry
from indexfeed.ledger.cluster.session_ledger import SessionLedger
from indexfeed.model.contracts.outcomes import Partition
from indexfeed.model.contracts.source import Source
from indexfeed.model.contracts.target import Target
from indexfeed.model.errors import JobError, LedgerError, TargetError, escaped, storable
from indexfeed.pipeline.pipeline import Pipeline
from indexfeed.sync.control.options import Control, Interrupted
from indexfeed.sync.deliver.delivery import Delivery
from indexfeed.sync.deliver.sender import Flight, Sender
from indexfeed.sync.deliver.steps import Steps
from indexfeed.sync.deliver.work import Work
from indexfeed.sync.recover.recovery import dismiss_workers
from indexfeed.sync.scan.full_scan import FullScan
from indexfeed.sync.scan.listing import Listing
from indexfeed.sync.scan.pass_context import PassContext

_BLOCK = 4096
_TRIES_ELSEWHERE = 2
_CHECKPOINT_SECONDS = _PROGRESS_SECONDS = 1

log = logging.getLogger(__name__)


class _Tools(NamedTuple):
    source: Source[Any]
    pipeline: Pipeline
    resolver: Resolver


class WorkerSession:
    """Thread-safe."""

    def __init__(self, file: JobFile, registry: ClusterRegistry, worker: str, expected: str, task: Task) -> None:
        self.id = secrets.token_hex(8)
        self.source = task.source
        self._worker = worker
        self._preparing = threading.Lock()
        self._slots = threading.Semaphore(file.settings.workers)
        settings = settings_of(file)
        with ExitStack() as stack:
            self._components = components = stack.enter_context(open_components(file, create=True))
            components.sharing = Sharing(settings.folder_depth, registry.turn)
            if fingerprint(file, components.ledger, registry.salt()) != expected:
                raise ClusterError("a plug-in or another of the job's files has changed, so it refuses the work")
            self._ledger = components.ledger.for_session(task.source, self.id, settings.heartbeat_timeout)
            self._board = components.ledger.board(task.source, task.pass_id)
            # First, so that either the run finds this session when it ends, or the session finds the run ended.
            self._ledger.sessions.begin(self.id, worker, settings.gone_after)
            brief = self._board.brief()
            self._brief = msgspec.json.decode(brief, type=Brief) if brief else None
            self._numbers = _Numbers(self._board, self._brief) if self._brief else None
            self.close = stack.pop_all().close

    def is_wanted(self) -> bool:
        """Whether its pass goes on. Raises if it has been cut off."""
        return self._board.brief() is not None

    def carry_out(self, number: int, scheduled: float, control: Control) -> None:
        """After any exception but Interrupted, the session must take nothing more."""
        if not (self._brief and (claim := self._take(number, scheduled))):
            return
        try:
            self._scan_whole(number, claim, control)
        except Interrupted:
            self._board.let_go(number, is_done=False)
            raise
        except (JobError, TargetError) as error:  # on one machine these would end the source's run too
            with suppress(LedgerError):
                self._board.tell(packed(ErrorReport.of(error, f"on {self._worker}: ")))
            raise

    def _take(self, number: int, scheduled: float) -> Claim | None:
        while self.is_wanted() and (claim := self._board.claim_of(number, scheduled)):
            if claim.session:
                log.warning(
                    "taking over partition %s of %s from a worker that has not finished it", number, self.source
                )
                dismiss_workers(self._ledger, self._components.target, claim.session)
            if self._board.take(number, scheduled, claim, self.id):
                return claim
        return None

    def _scan_whole(self, number: int, claim: Claim, control: Control) -> None:
        """As on one machine: what was never reached comes first, and only a whole scan can tell what is missing."""
        brief = self._brief
        assert brief
        stored = self._ledger.checkpoints.get(claim.partition.key) if brief.resumes or claim.attempts else None
        cursor, resend = json.loads(stored or "{}").get("cursor"), brief.resend
        if cursor and not brief.resumes:
            self._scan(number, claim.partition, cursor, resend, control)
            cursor, resend = None, False
        message, found = self._scan(number, claim.partition, cursor, resend, control)
        if report := message.findings.error:
            if not message.listed and not report.is_job_error and claim.attempts < _TRIES_ELSEWHERE:
                log.warning("partition %s of %s is left to another attempt: %s", number, self.source, report.text)
                raise Interrupted  # this machine may be the only one that cannot reach the source
            report.text += f" (on {self._worker})"
        message.is_retry = bool(claim.attempts)
        with self._ledger.transaction():  # together, as another attempt might split it differently
            message.clashing = [Partition(escaped(one.key), escaped(one.scope)) for one in self._board.add(found)]
            self._board.tell(packed(message))
            self._board.let_go(number, is_done=True)

    def _scan(
        self, number: int, partition: Partition, cursor: str | None, resend: bool, control: Control
    ) -> tuple[Done, list[Partition]]:
        brief = self._brief
        assert brief
        with self._preparing:
            source, pipeline, resolver = self._tools
        ledger, target, progress = self._ledger, self._components.target, _Progress(self._tell, number, control)
        sender = _Sender(ledger, target, resolver, pipeline, self._board, number)
        control = replace(control, progress=progress.note)
        workers = self._components.settings.workers
        delivery = Delivery(ledger, target, sender, workers, _CHECKPOINT_SECONDS, control, self._slots)
        work = Work(ledger, source, pipeline, brief.required, brief.may_delete)
        context = PassContext(ledger, source, pipeline, work, delivery, workers, control, resend)
        try:
            with closing(Listing(brief.before, self._numbers)) as listing, delivery:
                found, has_repeats = FullScan(context, listing).one_partition(partition, cursor)
                findings = Findings.of(listing)
        except Interrupted:
            delivery.check()  # a write may have failed since, and then the partition must not be let go
            raise
        unmapped, resolver.unmapped = resolver.unmapped, {}
        stages, slowest = pipeline.stopwatch.hand_over()
        return Done(
            number,
            sender.scan,
            findings,
            progress.listed,
            has_repeats=has_repeats,
            has_saved=ledger.has_saved,
            is_misaligned=ledger.is_misaligned,
            released_acls=sender.released_acls,
            unmapped={storable(name): storable(why) for name, why in unmapped.copy().items()},
            barriers=list(pipeline.barriers.copy()),
            stages=stages,
            slowest=slowest,
        ), found

    def _tell(self, message: Message) -> None:
        self._board.tell(packed(message))

    @cached_property
    def _tools(self) -> _Tools:
        source = self._components.source(self.source)
        pipeline = self._components.pipeline(self.source, source)
        pipeline.start()
        self._components.target.prepare()
        return _Tools(source, pipeline, self._components.resolver(self.source))


class _Sender(Sender):
    """It leaves commits to the run, which one refresh of the engine then serves for all workers."""

    def __init__(
        self,
        ledger: SessionLedger,
        target: Target[Any],
        resolver: Resolver,
        pipeline: Pipeline,
        board: PassBoard,
        number: int,
    ) -> None:
        super().__init__(
            ledger,
            target,
            resolver,
            index_is_new=False,
            patience=0,
            stopwatch=pipeline.stopwatch,
            guard=board.moment,
            forgotten=pipeline.forgotten,
        )
        self.scan = secrets.randbits(62)
        self._board = board
        self._partition = number

    def send(self, batch: Steps, resend: bool = False) -> Iterator[Flight]:
        for flight in super().send(batch, resend):
            counts = {name: count for name, count in flight.counts.items() if name}
            message = Written(self._partition, self.scan, flight.number, counts, flight.incomplete, flight.example)
            with self._ledger.transaction():
                if flight.number:
                    self._ledger.sessions.note_written(flight.number)
                self._board.tell(packed(message))
            yield flight._replace(number=None)

    def open(self) -> None:
        pass


class _Numbers:
    """For new entries, from blocks that no other session has."""

    def __init__(self, board: PassBoard, brief: Brief) -> None:
        starts = (brief.before.last_number + 1 + (board.next_block() - brief.first_block - 1) * _BLOCK for _ in count())
        self._numbers = chain.from_iterable(range(start, start + _BLOCK) for start in starts)
        self._mutex = threading.Lock()

    def __iter__(self) -> Iterator[int]:
        return self

    def __next__(self) -> int:
        with self._mutex:
            return next(self._numbers)


class _Progress:
    def __init__(self, tell: Callable[[Message], None], partition: int, control: Control) -> None:
        self.listed = 0
        self._tell = tell
        self._partition = partition
        self._control = control
        self._told = time.monotonic()

    def note(self, source: str, listed: int, expected: int) -> None:
        self.listed = listed
        self._control.progress(source, listed, expected)
        if time.monotonic() - self._told >= _PROGRESS_SECONDS:
            self._told = time.monotonic()
            self._tell(Listed(self._partition, listed))
