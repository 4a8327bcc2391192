"""A run, plan, check or turn of OCR in a process of its own: it can be killed, and never holds up a search."""

import logging
import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, TypeVar

import msgspec

from indexfeed.job.file.job_file import JobFile
from indexfeed.service.auth.tokens import ADMIN_VARIABLE
from indexfeed.service.runs.messages import STOP, Beat, Done, Message, Refused, Said, Task, TaskKind
from indexfeed.sync.control.options import Options

T = TypeVar("T")

log = logging.getLogger(__name__)


class Child:
    def __init__(
        self,
        kind: TaskKind,
        file: JobFile,
        options: Options,
        place: str | None = None,
        run: int | None = None,
        on_end: Callable[[], None] = lambda: None,
        ids: dict[str, list[str]] | None = None,
    ) -> None:
        self.file = file
        self.beat = Beat()
        self.progressed = time.time()
        """When it last got any further."""
        self.refusal: Refused | None = None
        self.ended = threading.Event()
        self._result: msgspec.Raw | None = None
        self._heard: float | None = None
        self._kill_at = math.inf
        self._stopping = threading.Event()
        self._context = {"fields": {"run": run} if run else {}}
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "indexfeed.service.runs.child_main"],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env={name: value for name, value in os.environ.items() if name != ADMIN_VARIABLE},
            start_new_session=True,  # the service decides what Ctrl-C means
        )
        task = Task(
            kind, str(file.shown_path), file.text, file.defines, file.resolves_placeholders, options, place, ids or {}
        )
        for work, argument in ((self._tell, task), (self._listen, on_end), (self._log_output, self._process.stderr)):
            threading.Thread(target=work, args=(argument,), daemon=True).start()

    @property
    def has_spoken(self) -> bool:
        """False while its process starts."""
        return self._heard is not None

    def result(self, kind: type[T]) -> T | None:
        return None if self._result is None else msgspec.json.decode(self._result, type=kind)

    def failure(self) -> str:
        """Why the process ended without a result."""
        if self.refusal:
            return self.refusal.error
        code = self._process.returncode
        return f"its process was killed by signal {-code}" if code < 0 else f"its process ended with status {code}"

    def silence(self) -> tuple[float, str]:
        """The longest silence of the process or of anything that it waits for, in seconds, and what was silent."""
        unheard = time.monotonic() - self._heard if self._heard else 0
        return max((self.beat.silence, self.beat.silent), (unheard, "its process"))

    def stop(self, grace: float) -> None:
        """Ask it to commit and end. After `grace` seconds, `enforce` kills it."""
        self._kill_at = min(self._kill_at, time.monotonic() + grace)
        self._stopping.set()

    def stop_and_wait(self, grace: float) -> bool:
        """Whether it has ended by itself within `grace` seconds. If not, it is killed."""
        self.stop(grace)
        if self.ended.wait(grace):
            return True
        self.kill()
        return False

    def enforce(self) -> None:
        if time.monotonic() >= self._kill_at:
            self.kill()

    def kill(self) -> None:
        self._process.kill()

    def _tell(self, task: Task) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:  # closing it would end a child that still lives
            pipe.write(msgspec.json.encode(task) + b"\n")
            pipe.flush()
            self._stopping.wait()
            pipe.write(STOP)
            pipe.flush()
            self.ended.wait()

    def _listen(self, on_end: Callable[[], None]) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe, suppress(msgspec.DecodeError):  # a kill may cut off the last line
            for line in pipe:
                self._heard = time.monotonic()
                match message := _decode(line):
                    case Beat():
                        if (message.progress, message.answers) != (self.beat.progress, self.beat.answers):
                            self.progressed = time.time()
                        self.beat = message
                    case Said(level, text):
                        log.log(level, "%s", text, extra=self._context)
                    case Done(result):
                        self._result = result
                    case Refused():
                        self.refusal = message
        self._process.wait()
        self.ended.set()
        self._stopping.set()
        on_end()

    def _log_output(self, pipe: IO[bytes]) -> None:
        with pipe:
            while line := pipe.readline(10_000):
                log.info("%s", line.decode(errors="replace").rstrip(), extra=self._context)


_decode: Callable[[bytes], Message] = msgspec.json.Decoder(Message).decode
