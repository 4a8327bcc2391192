"""Loads a user's function. A fenced child imports this, and little else."""

import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from indexfeed.model.digest import digest


def load(call: str, folder: Path, options: Mapping[str, Any]) -> Callable[[Any], Any]:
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
    try:
        inspect.signature(function).bind(None, **options)
    except TypeError:
        given = f" and the options {', '.join(options)}" if options else ""
        raise TypeError(f"{name}{inspect.signature(function)} cannot be called with a document{given}") from None
    return partial(function, **options) if options else function
