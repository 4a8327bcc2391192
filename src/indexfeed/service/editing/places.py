"""Finds a job's sections and values by their path of keys, such as `("sources", "wiki", "url")`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from indexfeed.job.file.job_file import JobFile
from indexfeed.model.settings.base import SecretValue, Settings

KeyPath: TypeAlias = tuple[str | int, ...]
NAMED, LISTED = ("sources", "directories", "connections"), ("aliasers", "plugins")


def at(value: Any, place: KeyPath) -> Any:
    """The value at `place`, or None."""
    for step in place:
        if isinstance(value, list):
            value = value[step] if isinstance(step, int) and step < len(value) else None
        else:
            value = value[step] if isinstance(value, dict) and step in value else None
    return value


def named(place: KeyPath) -> str:
    """The path as messages write it, such as `aliasers[1].file`."""
    return "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")


def key_of(place: KeyPath) -> str:
    return next((step for step in reversed(place) if isinstance(step, str)), "")


def section_of(place: KeyPath) -> KeyPath:
    return place[: 2 if place[0] in NAMED + LISTED else 1]


def is_built_in(settings: object) -> bool:
    """Whether these are not the settings of an extension, whose keys could mean anything."""
    return isinstance(settings, Settings) and type(settings).__module__.startswith("indexfeed.")


def leaves(value: Any, place: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Every plain value in a table or in settings, with its path."""
    if isinstance(value, Settings | dict | list):
        for step, inner in enumerate(value) if isinstance(value, list) else dict(value).items():
            yield from leaves(inner, (*place, step))
    else:
        yield place, value


def sections(file: JobFile) -> dict[KeyPath, Any]:
    """The settings of each section that is written in the file."""
    job = file.settings
    found: dict[KeyPath, Any] = {("ledger",): job.ledger, ("service",): job.service, ("target",): file.target.settings}
    if file.embedding:
        found["embedding",] = file.embedding.settings
    found |= {("connections", name): settings for name, settings in job.connections.items()}
    found |= {("sources", name): section.settings for name, section in file.sources.items()}
    found |= {("directories", name): file.directories[name].settings for name in job.directories}
    found |= {("aliasers", number): section.settings for number, section in enumerate(file.aliasers)}
    return found | {("plugins", number): settings for number, settings in enumerate(job.plugins)}


def secrets_and_paths(file: JobFile) -> dict[KeyPath, SecretValue | Path]:
    """Every secret and file path, by its path in the settings.

    For a secret, that is also its path in the file, unless it is inherited.
    """
    values = (pair for section, settings in sections(file).items() for pair in leaves(settings, section))
    return {place: value for place, value in values if isinstance(value, SecretValue | Path)}
