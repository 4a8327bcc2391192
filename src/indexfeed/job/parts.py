"""Builds a job's parts, each when it is first needed, and closes them together."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

from sqlalchemy.engine import URL

from indexfeed.access.resolver import Resolver
from indexfeed.clients.sql_url import parse_url
from indexfeed.job.context import PartContext, reveal
from indexfeed.job.job_file import JobFile, Section
from indexfeed.ledger.ledger import Ledger, open_ledger
from indexfeed.model.digest import digest
from indexfeed.model.directory import Aliaser, Directory
from indexfeed.model.naming import Naming
from indexfeed.model.source import Source
from indexfeed.model.target import Target
from indexfeed.pipeline.pipeline import Pipeline
from indexfeed.pipeline.plugin import Plugin


class Parts(ExitStack):
    def __init__(self, file: JobFile, ledger: Ledger) -> None:
        super().__init__()
        self.file = file
        self.settings = file.settings
        self.ledger = ledger
        stored = ledger.facts.get("job")
        if stored and file.settings.name and stored != file.settings.name:
            raise file.error("name", f'the ledger belongs to the job "{stored}"; use that name, or another ledger')
        # The ledger's word comes before the path, so that a job survives being moved as well as losing its ledger.
        self.job = file.settings.name or stored or f"job-{digest(ascii(file.path.resolve().as_posix()))[:12]}"
        sections = [*file.sources.values(), *file.directories.values()]
        self._authorities = frozenset(s.settings.authority.lower() for s in sections if s.settings.authority)

    @cached_property
    def target(self) -> Target[Any]:
        target: Target[Any] = self._build(self.file.target)
        return target

    def source(self, name: str) -> Source[Any]:
        source: Source[Any] = self._build(self.file.sources[name])
        return source

    def directory(self, name: str) -> Directory[Any]:
        directory: Directory[Any] = self._build(self.file.directories[name])
        return directory

    def pipeline(self, name: str, source: Source[Any]) -> Pipeline:
        return Pipeline(name, source, [plugin for plugin in self._plugins if _applies(plugin.settings.sources, name)])

    def resolver(self, name: str) -> Resolver:
        """For the source or directory called `name`."""
        aliasers = [aliaser for aliaser in self._aliasers if _applies(aliaser.settings.sources, name)]
        return Resolver(aliasers, self.settings.ignore_case)

    def aliasing(self, name: str) -> str:
        """The digest of the settings that spell the users of the source or directory called `name`."""
        aliasers = [section for section in self.file.aliasers if _applies(section.settings.sources, name)]
        rules = [(section.type, section.settings.model_dump(mode="json", exclude={"sources"})) for section in aliasers]
        return digest([self.settings.ignore_case, rules])

    @cached_property
    def _aliasers(self) -> list[Aliaser[Any]]:
        return [self._build(section) for section in self.file.aliasers]

    @cached_property
    def _plugins(self) -> list[Plugin]:
        plugins = [Plugin(s, self._context(f"plugins[{n}]")) for n, s in enumerate(self.settings.plugins, 1)]
        for plugin in plugins:
            self.callback(plugin.close)
        return plugins

    def _build(self, section: Section) -> Any:
        context = self._context(section.place, getattr(section.settings, "authority", None))
        part = section.extension(section.settings, context)
        self.callback(part.close)
        return part

    def _context(self, place: str, authority: str | None = None) -> PartContext:
        naming = Naming(authority, self._authorities, self.settings.ignore_case)
        return PartContext(self.job, naming, self.file, self.ledger, place)


@contextmanager
def open_parts(file: JobFile, create: bool = False) -> Iterator[Parts]:
    """Without `create`, a job that has never run leaves no trace."""
    with open_ledger(_ledger_url(file), create) as ledger, Parts(file, ledger) as parts:
        if create and ledger.facts.get("job") is None:
            ledger.facts.put({"job": parts.job})
        yield parts


def _ledger_url(file: JobFile) -> URL:
    if file.settings.ledger is None:
        return URL.create("sqlite", database=str(file.state_folder / "ledger.sqlite"))
    try:
        return parse_url(reveal(file, "ledger", file.settings.ledger), file.folder)
    except ValueError as error:
        raise file.error("ledger", str(error)) from None


def _applies(names: list[str] | None, name: str) -> bool:
    return names is None or name in names
