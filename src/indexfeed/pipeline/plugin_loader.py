"""Loads a user's function, and checks what it leaves behind. A fenced child imports this, and little else."""

import ast
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from indexfeed.clients.fence_child import Breach
from indexfeed.model.digest import digest
from indexfeed.model.document import Document, detach
from indexfeed.model.errors import describe


def load(call: str, folder: Path, options: Mapping[str, Any]) -> Callable[[Document], Any]:
    """The function, made to answer with a `Breach` where it raises or spoils the document."""
    place, _, name = call.rpartition(":")
    module = _run_file(folder / place) if place.endswith(".py") else importlib.import_module(place)
    function: Callable[[Any], Any] | None = getattr(module, name, None)
    if not callable(function):
        raise ImportError(f'it has no function "{name}"')
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise TypeError(f"{name} must be a plain function that returns the document, without async or yield")
    try:
        inspect.signature(function).bind(None, **options)
    except TypeError:
        given = f" and the options {', '.join(options)}" if options else ""
        raise TypeError(f"{name}{inspect.signature(function)} cannot be called with a document{given}") from None
    return partial(_call, partial(function, **options) if options else function, module.__file__)


def code_files(path: Path) -> list[Path]:
    """A plug-in's file, and those beside it that it imports, however indirectly."""
    files = [path]
    for file in files:
        try:
            nodes = list(ast.walk(ast.parse(file.read_bytes())))
        except SyntaxError:  # loading it says where
            continue
        names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
        for top in sorted({name.partition(".")[0] for name in names}):
            beside = [path.parent / f"{top}.py", *sorted((path.parent / top).glob("**/*.py"))]
            files += [one for one in beside if one not in files and one.is_file()]
    return files


def _run_file(path: Path) -> Any:
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that a file of the job cannot take a library's place
    # Neither this nor its helpers come from a cache, which could hold older code than the checksum saw.
    helpers = set(map(str, code_files(path)))
    for name in [name for name, module in sys.modules.copy().items() if getattr(module, "__file__", None) in helpers]:
        if name != "__main__":
            del sys.modules[name]
    module = type(sys)(f"indexfeed_plugin_{digest(str(path))[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _call(function: Callable[[Any], Any], file: str | None, document: Document) -> Any:
    try:
        result = function(document)
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == file]
        return Breach(f"raised {describe(error)}" + (f" (line {lines[-1]})" if lines else ""))
    try:
        return detach(result) if type(result) is Document else result
    except ValueError as error:
        return Breach(f"returned an invalid document: {error}")
