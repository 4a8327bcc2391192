"""Runs a function in child processes, so that a hang or a crash costs only the item that caused it.

A child is a plain subprocess. One from multiprocessing would import the caller's main script again.
"""

import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, LifoQueue, SimpleQueue
from typing import Any

from indexfeed.clients.fence.child import FenceFailure, FenceLimits, kill_group, relay, write
from indexfeed.clients.fence.scratch import ScratchFolder, remove_abandoned_folders
from indexfeed.model.errors import describe

__all__ = ["Fence", "FenceFailure", "FenceLimits", "FencePool", "cores"]

_START_SECONDS = 120
_LOOK_SECONDS = 0.25
_PIPE_BYTES = 2**20
_SERVE = "from indexfeed.clients.fence.child import serve; serve()"

Build = Callable[[], Callable[[Any], Any]]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class FencePool:
    """Up to `size` fences, each started when it is first needed. Thread-safe."""

    def __init__(self, build: Build, limits: FenceLimits, size: int) -> None:
        self._fences = [Fence(build, limits) for _ in range(size)]
        self._idle: LifoQueue[Fence] = LifoQueue()
        for fence in self._fences:
            self._idle.put(fence)
        self._threads = ThreadPoolExecutor(size, "indexfeed-fence")

    def start(self) -> FenceFailure | None:
        """Make sure that one child is ready. Call this only while the pool is idle."""
        return self._idle.queue[-1].start()

    def map(self, batches: Sequence[Sequence[Any]]) -> list[Any]:
        """A result or a `FenceFailure` for each item of each batch, in order. The batches run in parallel."""
        return self.timed_map(batches)[0]

    def timed_map(self, batches: Sequence[Sequence[Any]]) -> tuple[list[Any], list[float]]:
        """As `map`, and with the seconds that each item took."""
        pairs = [pair for some in self._threads.map(self._run, batches) for pair in some]
        return [result for result, _ in pairs], [seconds for _, seconds in pairs]

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for fence in self._fences:
            fence.close()

    def _run(self, batch: Sequence[Any]) -> list[Any]:
        fence = self._idle.get()
        try:
            return fence.timed_map(batch)
        finally:
            self._idle.put(fence)


class Fence:
    """One child that calls `build()` once, and the function that it returns for each item. Not thread-safe."""

    def __init__(self, build: Build, limits: FenceLimits) -> None:
        self._build = build
        self._limits = limits
        self._child: _Child | None = None

    def start(self) -> FenceFailure | None:
        """Make sure that a child is ready."""
        if self._child is not None and self._child.is_alive():
            return None
        self.close()
        self._child = _Child(self._limits)
        answer = self._child.ask(pickle.dumps(self._build), _START_SECONDS)
        failure: FenceFailure | None = answer if isinstance(answer, FenceFailure) else pickle.loads(answer)
        if failure:
            self.close()
        return failure

    def map(self, items: Sequence[Any]) -> list[Any]:
        """A result or a `FenceFailure` for each item."""
        return [result for result, _ in self.timed_map(items)]

    def timed_map(self, items: Sequence[Any]) -> list[tuple[Any, float]]:
        """A result or a `FenceFailure` for each item, paired with the seconds that it took.

        Items before a crash are run again, because their results were lost.
        """
        results: list[Any] = [None] * len(items)
        waiting = [range(len(items))]
        while waiting:
            if not (span := waiting.pop()):
                continue
            started = time.monotonic()
            outcome = self._attempt(items[span.start : span.stop])
            if isinstance(outcome, list):
                results[span.start : span.stop] = outcome
                continue
            failure, culprit = outcome
            if culprit is None and len(span) > 1:
                waiting += [span[len(span) // 2 :], span[: len(span) // 2]]
            else:
                at = culprit or 0
                results[span[at]] = failure, time.monotonic() - started
                waiting += [span[at + 1 :], span[:at]]
        return results

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.end()

    def _attempt(self, items: Sequence[Any]) -> list[Any] | tuple[FenceFailure, int | None]:
        """The results, or else the failure and the position of the item that caused it, if that is known."""
        if failure := self.start():
            return [(FenceFailure(f"could not be started: {failure.reason}"), 0)] * len(items)
        assert self._child is not None
        try:
            request = pickle.dumps(items, pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            return FenceFailure(f"cannot be given it: {describe(error)}"), None
        answer = self._child.ask(request, self._limits.timeout)
        try:
            results = answer if isinstance(answer, FenceFailure) else pickle.loads(answer)
        except Exception as error:
            return FenceFailure(f"returned something that cannot be passed back: {describe(error)}"), None
        if isinstance(results, list):
            return results
        at = self._child.at
        if at >= 0 or isinstance(answer, FenceFailure):
            self.close()
        return results, at if at >= 0 else None


class _Child:
    def __init__(self, limits: FenceLimits) -> None:
        # A counter in shared memory shows which item is running, without a message for each item.
        handle, path = tempfile.mkstemp(prefix="indexfeed-")
        with os.fdopen(handle, "r+b", buffering=0) as file:
            file.write(bytes(8))
            self._progress = memoryview(mmap.mmap(handle, 8)).cast("q")
        self._path = path
        remove_abandoned_folders()
        self._scratch = ScratchFolder()
        pipe = subprocess.PIPE
        # The child gets its own session, so that the programs that it starts can be killed with it.
        command = [sys.executable, "-P", "-c", _SERVE, str(self._scratch.path)]
        environment = self._scratch.environment()
        try:
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)
        except BaseException:
            self._scratch.close()
            raise
        self._ended = False
        assert self._process.stdin and self._process.stdout
        self._requests = self._process.stdin
        if sys.platform == "linux":
            import fcntl

            for end in (self._requests, self._process.stdout):
                with suppress(OSError):
                    fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._answers: SimpleQueue[bytes | None] = SimpleQueue()
        threading.Thread(target=relay, args=(self._process.stdout, self._answers), daemon=True).start()
        self._send(pickle.dumps((sys.path, path, limits)))

    @property
    def at(self) -> int:
        """The position of the item that is running, or -1."""
        return self._progress[0]

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: bytes, timeout: float) -> bytes | FenceFailure:
        """`timeout` applies to each item. After a `FenceFailure`, the child cannot be used again."""
        self._progress[0] = -1
        self._send(request)
        at, since = self.at, time.monotonic()
        while True:
            with suppress(Empty):
                return self._answers.get(timeout=min(timeout, _LOOK_SECONDS)) or self._death()
            if at != self.at:
                at, since = self.at, time.monotonic()
            elif time.monotonic() - since > (timeout if at >= 0 else max(timeout, _START_SECONDS)):
                self.end()
                if at != self.at:  # the child moved on at the last moment, so no item is to blame
                    self._progress[0] = -1
                return FenceFailure(f"took longer than {timeout:g}s and was killed")
            if not self.is_alive() and self._answers.empty():  # a process that it started keeps the pipe open
                return self._death()

    def end(self) -> None:
        if not self._ended:  # once it has ended, its pid may belong to another process
            kill_group(self._process.pid)
        self._ended = True
        self._process.kill()
        with suppress(OSError):
            self._requests.close()
        self._process.wait()
        self._scratch.close()
        with suppress(OSError):
            os.unlink(self._path)  # noqa: PTH108 (the child has done so, where an open file can be removed)

    def _send(self, message: bytes) -> None:
        with suppress(OSError):  # `ask` notices a dead child
            write(self._requests, message)

    def _death(self) -> FenceFailure:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = self._process.returncode
        killer = next((one.name for one in signal.Signals if -one == status), None)
        return FenceFailure(
            f"ended its process (signal {killer})" if killer else f"ended its process (exit status {status})"
        )
