"""A user's rule that sees each document."""

import importlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator

from indexfeed.clients.fence import Breach, Fence
from indexfeed.model.context import Context
from indexfeed.model.digest import digest
from indexfeed.model.document import Document
from indexfeed.model.errors import describe
from indexfeed.model.outcomes import Failed, Skipped
from indexfeed.model.settings import Duration, Names, Settings, duration


class PluginSettings(Settings):
    call: str
    """The function: `FILE.py:NAME` or `PACKAGE.MODULE:NAME`."""
    stage: Literal["crawled", "parsed"] = "parsed"
    """Plug-ins at `crawled` run before those at `parsed`."""
    sources: Names | None = None
    """The sources that it applies to. By default, all."""
    fenced: bool = True
    """Run it in a child process, so that a hang or a crash fails one document only."""
    timeout: Duration = duration("30s")
    """How long a fenced plug-in may take over one document."""

    @field_validator("call")
    @classmethod
    def _names_a_function(cls, call: str) -> str:
        place, _, name = call.rpartition(":")
        if not place or not name.isidentifier():
            raise ValueError("write FILE.py:FUNCTION or PACKAGE.MODULE:FUNCTION")
        return call


class Plugin:
    def __init__(self, settings: PluginSettings, context: Context) -> None:
        self.settings = settings
        self._context = context
        self._load = partial(load, settings.call, context.folder)
        self._fence = Fence(self._load, settings.timeout)
        self._function: Callable[[Any], Any] | None = None
        self._mutex = threading.Lock()

    def checksum(self) -> str:
        """Changes with the plug-in's name, its stage, or the file that defines it."""
        module = self.settings.call.rpartition(":")[0]
        try:
            spec = None if module.endswith(".py") else importlib.util.find_spec(module)
            code = (self._context.folder / (spec.origin if spec and spec.origin else module)).read_bytes()
        except (OSError, ImportError, ValueError):
            raise self._context.error("call", f'cannot find "{module}"') from None
        return digest([self.settings.call, self.settings.stage, code])

    def start(self) -> None:
        """Load the function, or raise a JobError that says why it cannot be loaded."""
        with self._mutex:
            try:
                breach = self._fence.start() if self.settings.fenced else None
                if not self.settings.fenced and self._function is None:
                    self._function = self._load()
            except Exception as error:
                breach = Breach(describe(error))
        if breach:
            raise self._context.error("call", f'cannot load "{self.settings.call}": {breach.reason}')

    def apply(self, documents: Sequence[Document]) -> list[Document | Skipped | Failed]:
        """Call `start` first. Calls never overlap, so a plug-in need not be thread-safe."""
        ids = [document.id for document in documents]
        with self._mutex:
            results = self._fence.map(documents) if self.settings.fenced else list(map(self._call, documents))
        return [self._judge(id, result) for id, result in zip(ids, results, strict=True)]

    def close(self) -> None:
        self._fence.close()

    def _call(self, document: Document) -> Any:
        assert self._function is not None
        try:
            return self._function(document)
        except (Exception, SystemExit) as error:
            return Breach(f"raised {describe(error)}")

    def _judge(self, id: str, result: object) -> Document | Skipped | Failed:
        who = f"the plug-in {self.settings.call}"
        match result:
            case Document():
                return result if result.id == id else Failed(id, f"{who} changed the document's id")
            case None:
                return Skipped(id, f"{who} dropped it")
            case Breach(reason):
                return Failed(id, f"{who} {reason}")
        return Failed(id, f"{who} returned a {type(result).__name__}, not a Document or None")


def load(call: str, folder: Path) -> Callable[[Any], Any]:
    place, _, name = call.rpartition(":")
    if place.endswith(".py"):
        path = folder / place
        module = type(sys)(f"indexfeed_plugin_{digest(str(path))[:8]}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        # Not through the import system, whose cache could run older code than the checksum saw.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    else:
        module = importlib.import_module(place)
    function: Callable[[Any], Any] | None = getattr(module, name, None)
    if not callable(function):
        raise ImportError(f'it has no function "{name}"')
    return function
