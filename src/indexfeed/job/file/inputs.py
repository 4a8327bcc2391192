"""The files besides the job file that decide what a source's documents are: plug-ins, alias tables, queries."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_128_digest

from indexfeed.job.file.job_file import JobFile, Section, applies
from indexfeed.job.file.watched import WatchedJobFile
from indexfeed.model.settings.base import SecretValue, Settings
from indexfeed.pipeline.plugins.loader import code_files


class InputFiles:
    def __init__(self, file: JobFile, section: Section) -> None:
        self._file = file
        self._section = section
        self._stamps = {path: _stamp(path) for path in self._paths()}
        self._hashes = {path: _hash(path) for path in self._stamps}

    def have_changed(self) -> bool:
        """A file that was written again with the same bytes has not."""
        for path, known in self._stamps.items():
            if (stamp := _stamp(path)) != known:
                if _hash(path) != self._hashes[path]:
                    return True
                self._stamps[path] = stamp
        return False

    def _paths(self) -> list[Path]:
        file, name = self._file, self._section.name
        aliasers = [one.settings for one in file.aliasers if applies(one.settings.sources, name)]
        named = _paths_in([self._section.settings, *aliasers])
        paths = [path for path in named if not os.path.isdir(path)]  # noqa: PTH112 (Path's raises if it may not look)
        for plugin in file.settings.plugins:
            module = (plugin.call or "").rpartition(":")[0]
            if module.endswith(".py") and applies(plugin.sources, name):
                paths.append(file.folder / module)
                with suppress(OSError, ValueError):
                    paths += code_files(file.folder / module)
        return paths


class SettingsWatch:
    """Tells whether a source's settings on disk are still those that a run began with. Thread-safe."""

    def __init__(self, watched: WatchedJobFile, file: JobFile, name: str) -> None:
        self._watched = watched
        self._name = name
        self._begun_with = _concerning(file, name)
        self._inputs = InputFiles(file, file.sources[name])

    @property
    def present_file(self) -> JobFile:
        return self._watched.file

    def is_outdated(self) -> bool:
        file = self.present_file
        if self._name not in file.sources:
            return self._watched.is_settled
        return _concerning(file, self._name) != self._begun_with or self._inputs.have_changed()


def _concerning(file: JobFile, name: str) -> str:
    """The job without its other sources and the service."""
    rest = {key: value for key, value in file.document.items() if key not in ("sources", "service")}
    return ascii([rest, file.settings.sources.get(name)])


def _paths_in(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Settings | dict | list) and not isinstance(value, SecretValue):
        for inner in value if isinstance(value, list) else dict(value).values():
            yield from _paths_in(inner)


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _hash(path: Path) -> bytes | None:
    try:
        return xxh3_128_digest(path.read_bytes()) if path.is_file() else None
    except OSError:
        return None
