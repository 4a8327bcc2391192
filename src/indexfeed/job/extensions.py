"""Finds sources, targets, directories, aliasers and embedders by their entry points, built-in ones included."""

from typing import Any, Literal

from indexfeed.model.contracts.context import Extension
from indexfeed.model.contracts.directory import Aliaser, Directory
from indexfeed.model.contracts.embedder import Embedder
from indexfeed.model.contracts.source import Source
from indexfeed.model.contracts.target import Target
from indexfeed.model.errors import describe, suggest
from indexfeed.model.installed import installed_entry_points

Kind = Literal["sources", "targets", "directories", "aliasers", "embedders"]
_CONTRACTS: dict[Kind, type] = {
    "sources": Source,
    "targets": Target,
    "directories": Directory,
    "aliasers": Aliaser,
    "embedders": Embedder,
}


def installed(kind: Kind) -> list[str]:
    return sorted(installed_entry_points(f"indexfeed.{kind}").names)


def load_extension(kind: Kind, name: str) -> type[Extension[Any]]:
    """Import one extension. Raises ValueError if there is none of that name, or it is broken."""
    found = {point.value: point for point in installed_entry_points(f"indexfeed.{kind}").select(name=name)}
    if not found:
        raise ValueError(f'"{name}" is not installed; {suggest(name, installed(kind))}')
    if len(found) > 1:
        raise ValueError(f'several installed packages provide "{name}": {", ".join(sorted(found))}')
    [point] = found.values()
    try:
        extension: type[Extension[Any]] = point.load()
    except Exception as error:
        raise ValueError(f'"{name}" cannot be loaded from {point.value}: {describe(error)}') from None
    if not (isinstance(extension, type) and issubclass(extension, _CONTRACTS[kind])):
        raise ValueError(f"{point.value} is not a subclass of indexfeed.{_CONTRACTS[kind].__name__}")
    return extension
