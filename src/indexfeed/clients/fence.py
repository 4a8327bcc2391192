"""Runs a function in a child process, so that a hang or a crash costs only the item that caused it.

The child is a plain subprocess. One from multiprocessing would import the caller's main script again.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import IO, Any

from indexfeed.model.errors import describe

_START_SECONDS = 120


@dataclass(frozen=True)
class Breach:
    """The result for an item whose call raised, crashed or took too long."""

    reason: str


class Fence:
    """One child that calls `build()` once, and the function that it returns for each item. Not thread-safe."""

    def __init__(self, build: Callable[[], Callable[[Any], Any]], timeout: float) -> None:
        self._build = build
        self._timeout = timeout
        self._child: subprocess.Popen[bytes] | None = None
        self._answers: SimpleQueue[bytes | None] = SimpleQueue()

    def start(self) -> Breach | None:
        """Make sure that a child is ready."""
        if self._child is not None:
            return None
        command = [sys.executable, "-P", "-c", "from indexfeed.clients.fence import serve; serve()"]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._answers = SimpleQueue()
        threading.Thread(target=_relay, args=(self._child.stdout, self._answers), daemon=True).start()
        self._send(sys.path)
        self._send(self._build)
        breach: Breach | None = self._receive(_START_SECONDS)
        if breach:
            self.close()
        return breach

    def map(self, items: Sequence[Any]) -> list[Any]:
        """A result or a `Breach` for each item. Results come one by one, so the first without one is the culprit."""
        results: list[Any] = []
        while len(results) < len(items):
            if breach := self.start():
                return results + [breach] * (len(items) - len(results))
            self._send(items[len(results) :])
            while self._child is not None and len(results) < len(items):
                results.append(self._receive(self._timeout))
        return results

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None and child.stdin:
            child.kill()
            with suppress(OSError):
                child.stdin.close()
            child.wait()

    def _send(self, message: object) -> None:
        if self._child is not None and self._child.stdin:
            with suppress(OSError):  # a dead child shows in _receive
                _write(self._child.stdin, message)

    def _receive(self, timeout: float) -> Any:
        child = self._child
        try:
            answer = self._answers.get(timeout=timeout)
        except Empty:
            self.close()
            return Breach(f"took longer than {timeout:g}s and was killed")
        if answer is None:
            with suppress(subprocess.TimeoutExpired):
                if child is not None:
                    child.wait(1)
            self.close()
            return Breach(f"ended its process (exit status {child and child.returncode})")
        try:
            return pickle.loads(answer)
        except Exception as error:
            return Breach(f"returned something that cannot be passed back: {describe(error)}")


def _write(pipe: IO[bytes], message: object) -> None:
    # Pickled twice: the outer layer frames the message, so one that cannot be loaded does not derail the rest.
    pickle.dump(pickle.dumps(message), pipe)
    pipe.flush()


def _relay(pipe: IO[bytes], messages: SimpleQueue[bytes | None]) -> None:
    with pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            messages.put(pickle.load(pipe))
    messages.put(None)


def serve() -> None:
    """The child's side."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the function prints must not reach the pipe
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    inbox: SimpleQueue[bytes | None] = SimpleQueue()

    def listen() -> None:
        _relay(requests, inbox)
        os._exit(0)  # the parent is gone, and the function may be hanging

    def take() -> Any:
        return pickle.loads(inbox.get() or pickle.dumps([]))

    threading.Thread(target=listen, daemon=True).start()
    sys.path[:] = take()
    try:
        function = take()()
    except Exception as error:
        _write(answers, Breach(describe(error)))
        return
    _write(answers, None)
    while True:
        for item in take():
            try:
                _write(answers, function(item))
            except Exception as error:
                _write(answers, Breach(f"raised {describe(error)}"))
