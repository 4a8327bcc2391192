"""The files besides the job file that decide what a source's documents are: plug-ins, alias tables, queries."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from indexfeed.job.file.job_file import JobFile, Section, applies
from indexfeed.model.settings.base import Settings
from indexfeed.pipeline.plugins.loader import code_files


class InputFiles:
    def __init__(self, file: JobFile, section: Section) -> None:
        self._file = file
        self._section = section
        self._stamps = _stamps(self._paths())

    def have_changed(self) -> bool:
        """Since the last call."""
        if _stamps(list(self._stamps)) == self._stamps:
            return False
        self._stamps = _stamps(self._paths())
        return True

    def _paths(self) -> list[Path]:
        file, name = self._file, self._section.name
        aliasers = [one.settings for one in file.aliasers if applies(one.settings.sources, name)]
        paths = [path for path in _paths_in([self._section.settings, *aliasers]) if not path.is_dir()]
        for plugin in file.settings.plugins:
            module = (plugin.call or "").rpartition(":")[0]
            if module.endswith(".py") and applies(plugin.sources, name):
                paths.append(file.folder / module)
                with suppress(OSError, ValueError):
                    paths += code_files(file.folder / module)
        return paths


def _paths_in(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Settings | dict | list):
        for inner in value if isinstance(value, list) else dict(value).values():
            yield from _paths_in(inner)


def _stamps(paths: list[Path]) -> dict[Path, tuple[int, int, int] | None]:
    stamps: dict[Path, tuple[int, int, int] | None] = dict.fromkeys(paths)
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                status = path.stat()
                stamps[path] = status.st_ino, status.st_size, status.st_mtime_ns
    return stamps
