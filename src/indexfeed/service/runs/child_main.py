"""The process of one run, plan, check, turn of OCR, of embedding or of erasing, or of the followers."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import IO

import msgspec

from indexfeed.cluster.entry import open_cluster
from indexfeed.job.components import Components, open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.file.watched import WatchedJobFile
from indexfeed.model.errors import describe, storable
from indexfeed.model.report import Count, Report, VectorReport
from indexfeed.operations.check import Check, check
from indexfeed.operations.erasing import Erased, erase
from indexfeed.operations.live.followers import Followers
from indexfeed.operations.live.refresh import apply_hints
from indexfeed.operations.ocr import OcrReport, read_scans
from indexfeed.operations.plan import plan
from indexfeed.operations.vectors import make_vectors
from indexfeed.query.exposure.results import KEPT_ROWS, Exposure
from indexfeed.service.runs.messages import STOP, Beat, Done, Message, Progress, Refused, Said, Task
from indexfeed.sync.control.allocator import keep_little_in_reserve
from indexfeed.sync.control.locking import SourceBusy
from indexfeed.sync.control.options import Control
from indexfeed.sync.control.quick_answers import answering_quickly
from indexfeed.sync.run import run

_BEAT_SECONDS = 0.4
_CLOSE_SECONDS = 10


class _ServicePipe(logging.Handler):
    """Sends progress, log records and the result to the service."""

    def __init__(self, pipe: IO[bytes]) -> None:
        super().__init__()
        self.control = Control(progress=self._listed, landed=self._landed)
        self._pipe = pipe
        self._progress: dict[str, Progress] = {}

    def send(self, message: Message) -> None:
        self._pipe.write(msgspec.json.encode(message) + b"\n")  # one call, which other threads cannot split
        self._pipe.flush()

    def emit(self, record: logging.LogRecord) -> None:
        self.send(Said(record.levelno, storable(record.getMessage())))

    def beat(self) -> None:
        while True:
            heartbeats = self.control.heartbeats
            self.send(Beat(self._progress.copy(), *heartbeats.longest_silence(), heartbeats.answers))
            time.sleep(_BEAT_SECONDS)

    def _listed(self, source: str, listed: int, expected: int) -> None:
        if source not in self._progress:
            for earlier in self._progress.values():
                earlier.is_done = True
        progress = self._progress.setdefault(source, Progress())
        progress.listed, progress.expected = listed, expected

    def _landed(self, source: str, counts: Mapping[Count | None, int]) -> None:
        progress = self._progress.setdefault(source, Progress())
        more = {name: progress.landed.get(name, 0) + count for name, count in counts.items() if name}
        progress.landed = {**progress.landed, **more}  # type: ignore[dict-item]


def main() -> None:
    orders, line = os.fdopen(os.dup(0), "rb"), _ServicePipe(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # whatever a plug-in prints must not reach the pipe
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGTERM, lambda *_: line.control.stop.set())  # systemd signals every process of a service
    sys.setswitchinterval(0.1)  # every thread here works through a batch
    keep_little_in_reserve()
    logging.getLogger("indexfeed").addHandler(line)
    task = msgspec.json.decode(orders.readline(), type=Task)
    threading.Thread(target=_watch_for_stop, args=(orders, line.control), daemon=True).start()
    threading.Thread(target=line.beat, daemon=True).start()
    try:
        file = JobFile(Path(task.path), task.defines, task.resolve_placeholders, task.text)
        if task.kind == "follow":
            _follow(file, line.control)
            os._exit(0)
        with open_components(file, create=task.kind == "sync") as components:
            result = _carry_out(task, components, line.control)
            line.send(Done(msgspec.Raw(msgspec.json.encode(result))))
            if result.status == "failed":  # the cause of the failure may also block a component from closing
                threading.Timer(_CLOSE_SECONDS, os._exit, [0]).start()
            with line.control.heartbeats.awaiting("the closing of its connections"):
                components.close()
    except Exception as error:
        line.send(Refused(describe(error), isinstance(error, SourceBusy)))
    sys.stdout.flush()
    os._exit(0)  # a scan that was abandoned may still be waiting for its server


def _carry_out(
    task: Task, components: Components, control: Control
) -> Report | Check | OcrReport | VectorReport | Erased | Exposure:
    if task.kind == "check":
        return check(components, task.place)
    if task.kind == "plan":
        return plan(components, task.options, control)
    if task.kind == "exposure":
        from indexfeed.query.exposure.report import exposure

        return exposure(components, task.place or "", task.options.sources, KEPT_ROWS)
    if task.kind == "ocr":
        return read_scans(components, task.options, control)
    if task.kind == "vectors":
        return make_vectors(components, control, tidy=task.options.full)
    if task.kind == "forget":
        return erase(components, control, task.ids)
    if task.kind == "hints":
        [name] = task.options.sources
        apply_hints(components, name, control, is_done=lambda: not components.ledger.inbox(name).all_heads())
        return Report()
    with open_cluster(components) as cluster:
        return run(components, task.options, control, cluster, is_recorded=True)


def _follow(file: JobFile, control: Control) -> None:
    """The service makes the passes that they want."""
    watched = WatchedJobFile(file)
    with answering_quickly(), closing(Followers()) as followers:
        followers.apply(watched.file)
        while not control.stop.wait(_BEAT_SECONDS):
            followers.apply(watched.file)


def _watch_for_stop(orders: IO[bytes], control: Control) -> None:
    while orders.readline() == STOP:
        control.stop.set()
    os._exit(1)  # the service has died; exiting frees this run's locks for the next service


if __name__ == "__main__":
    main()
