"""The child process of a fence (a sandbox), and the messages between it and its parent."""

import gc
import math
import mmap
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from time import perf_counter
from typing import IO, Any, NamedTuple, NoReturn

from indexfeed.clients.fence.scratch import remove_folder
from indexfeed.model.errors import describe

_ORPHAN_SECONDS = 10


class FenceFailure(NamedTuple):
    """The result for an item whose call raised, crashed, or passed a limit."""

    reason: str


class FenceLimits(NamedTuple):
    timeout: float
    """Seconds for each item."""
    memory: int
    """Bytes for the process. Only Linux enforces it."""


def write(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8))
    pipe.write(message)
    pipe.flush()


def relay(pipe: IO[bytes], messages: SimpleQueue[bytes | None]) -> None:
    with pipe, suppress(OSError, MemoryError):
        while (size := int.from_bytes(pipe.read(8))) and len(message := pipe.read(size)) == size:
            messages.put(message)
            del message
    messages.put(None)


def kill_group(leader: int) -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def serve() -> None:
    """The process's one argument is its temporary folder."""
    scratch = Path(sys.argv.pop())
    try:
        _serve(scratch)
    finally:  # as when an answer cannot be written, because the parent is gone
        remove_folder(scratch)


def _serve(scratch: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the function prints must not reach the pipe
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    inbox: SimpleQueue[bytes | None] = SimpleQueue()

    def end_as_orphan() -> NoReturn:
        remove_folder(scratch)
        kill_group(os.getpid())
        os._exit(1)

    def listen() -> None:
        relay(requests, inbox)
        end_as_orphan()  # the parent is gone, and the function may be hanging

    def take() -> Any:
        return pickle.loads(inbox.get() or end_as_orphan())

    threading.Thread(target=listen, daemon=True).start()
    sys.path[:], path, limits = take()
    with Path(path).open("r+b") as file:
        progress = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
    with suppress(OSError):
        Path(path).unlink()
    _confine(limits)
    try:
        function = take()()
    except (Exception, SystemExit) as error:
        write(
            answers,
            pickle.dumps(_too_much(limits) if isinstance(error, MemoryError) else FenceFailure(describe(error))),
        )
        return
    gc.freeze()
    gc.set_threshold(50_000)  # a batch has many objects and no reference cycles
    write(answers, pickle.dumps(None))
    while True:
        try:
            answer = pickle.dumps(_apply(function, take(), progress, limits), pickle.HIGHEST_PROTOCOL)
        except MemoryError:
            answer = pickle.dumps(_too_much(limits))
        except Exception as error:
            answer = pickle.dumps(
                FenceFailure(f"was given or returned something that cannot be passed: {describe(error)}")
            )
        write(answers, answer)
        del answer


def _apply(function: Callable[[Any], Any], items: list[Any], progress: memoryview, limits: FenceLimits) -> list[Any]:
    """Replaces each item with its result and the seconds that it took."""
    # Native code that hangs keeps `listen` from running. An alarm then ends this process, even if the parent is gone.
    alarm, seconds = getattr(signal, "alarm", int), math.ceil(limits.timeout) + _ORPHAN_SECONDS
    for at, item in enumerate(items):
        progress[0] = at
        alarm(seconds)
        started = perf_counter()
        try:
            result = function(item)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            result = FenceFailure(f"raised {describe(error)}")
        items[at] = result, perf_counter() - started
    progress[0] = -1
    alarm(0)
    return items


def _confine(limits: FenceLimits) -> None:
    if sys.platform == "linux":
        import resource

        # Limit the data segment and not the address space: libraries reserve far more address space than they use.
        ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(
            resource.RLIMIT_DATA, (limits.memory if ceiling < 0 else min(limits.memory, ceiling), ceiling)
        )
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold documents, perhaps inside a root


def _too_much(limits: FenceLimits) -> FenceFailure:
    return FenceFailure(f"needed more than its {limits.memory >> 20:,} MB of memory")
