"""Reads and checks a job file. It connects to nothing and reads no secret."""

import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from indexfeed.clients.text_file import read_text
from indexfeed.job.extensions import Kind, installed, load_extension
from indexfeed.job.file import placeholders
from indexfeed.job.file.settings import JobSettings, Table
from indexfeed.job.file.validation import validate
from indexfeed.model.contracts.live import Followable
from indexfeed.model.contracts.source import has_feed
from indexfeed.model.contracts.target import Shareable
from indexfeed.model.contracts.vectors import TakesVectors
from indexfeed.model.errors import JobError, suggest
from indexfeed.pipeline.plugins.rules import RULES

DEFAULT_NAME = "indexfeed.toml"
LIMIT_MB = 8
NEEDS_POSTGRES = (
    "must be in PostgreSQL with [cluster], because all workers write to it and a lost worker must be disconnected"
)


@dataclass(frozen=True)
class Section:
    """One extension's table."""

    place: str
    type: str
    extension: Any
    settings: Any

    @property
    def name(self) -> str:
        """Of a source or directory."""
        return self.place.partition(".")[2]

    @property
    def is_live(self) -> bool:
        return issubclass(self.extension, Followable) and bool(self.settings.live)


def applies(names: list[str] | None, name: str) -> bool:
    """Whether a `sources` setting covers `name`.

    If it covers a source, it covers the source's own directory, `SOURCE:TYPE`, too.
    """
    return names is None or name.partition(":")[0] in names


class JobFile:
    obeys_switch = True
    """Whether the environment can turn placeholders on."""

    def __init__(
        self,
        path: Path,
        defines: Mapping[str, str] | None = None,
        resolve_placeholders: bool = False,
        text: str | None = None,
    ) -> None:
        """If `text` is given, it is used in place of the file's content."""
        self.defines = dict(defines or {})
        self.resolves_placeholders = resolve_placeholders
        self.shown_path = path
        self.path = path.absolute()
        self.folder = self.path.parent
        # Job files in one folder must not share a ledger: each would treat the other's sources as removed.
        state = self.folder / ".indexfeed"
        self.state_folder = state if path.name == DEFAULT_NAME else state / "jobs" / path.name
        self.text = self._read() if text is None else text
        document = self.parse(self.text)
        if resolve_placeholders or (self.obeys_switch and placeholders.switched_on()):
            document = placeholders.resolve(document, defines or {}, self.error)
        elif defines:
            raise JobError(f"-D has no effect without --resolve-placeholders or {placeholders.SWITCH}=true")
        self.document = document
        self.settings = settings = validate(JobSettings, document, "", self.folder, self.error)
        self.target = self._section("targets", "target", {"type": "local", **settings.target})
        self.embedding = None
        if settings.embedding is not None:
            self.embedding = self._section("embedders", "embedding", {"type": "onnx", **settings.embedding})
            if not issubclass(self.target.extension, TakesVectors):
                raise self.error("embedding", f'a "{self.target.type}" target takes no vectors; remove this table')
        self.sources = {n: self._section("sources", f"sources.{n}", t) for n, t in settings.sources.items()}
        self.directories = {
            n: self._section("directories", f"directories.{n}", t) for n, t in settings.directories.items()
        }
        self.aliasers = [self._section("aliasers", f"aliasers[{n}]", t) for n, t in enumerate(settings.aliasers, 1)]
        for section in self.aliasers:
            self._check_names(section.place, section.settings.sources, [*self.sources, *self.directories])
        for number, plugin in enumerate(settings.plugins, 1):
            self._check_names(f"plugins[{number}]", plugin.sources, list(self.sources))
            kinds = [section.extension for name, section in self.sources.items() if applies(plugin.sources, name)]
            if plugin.stage == "request" and not any(kind.takes_request_plugins for kind in kinds):
                raise self.error(f"plugins[{number}].stage", '"request" needs a web source, and it applies to none')
            if plugin.rule:
                validate(RULES[plugin.rule], plugin.options, f"plugins[{number}].options", self.folder, self.error)
        for name, section in self.sources.items():
            if section.settings.changes_schedule and not has_feed(section.extension, section.settings):
                raise self.error(f"{section.place}.changes_schedule", "needs a change feed, and this source has none")
            if table := section.extension.own_directory(section.settings):
                own = f"{name}:{table['type']}"
                self.directories[own] = self._section("directories", f"directories.{own}", table)
        for section in self.directories.values():
            for name in section.settings.shares_groups_with:
                if name not in self.directories:
                    hint = suggest(name, self.directories)
                    raise self.error(f"{section.place}.shares_groups_with", f'the job has no "{name}"; {hint}')
        if settings.cluster:
            self._check_cluster()

    def sections(self) -> list[Section]:
        optional = [self.embedding] if self.embedding else []
        return [self.target, *optional, *self.sources.values(), *self.directories.values(), *self.aliasers]

    def live_sections(self) -> list[Section]:
        """The directories and sources that are followed."""
        return [section for section in (*self.directories.values(), *self.sources.values()) if section.is_live]

    def error(self, place: str, message: str) -> JobError:
        error = JobError(": ".join(filter(None, [str(self.shown_path), place, message])))
        error.place = place
        return error

    def require_sources(self, names: Iterable[str], known: Collection[str]) -> None:
        """Raises JobError for a name that is not `known`.

        That may include removed sources that the ledger still has.
        """
        for name in names:
            if name not in known:
                raise self.error("", f'has no source "{name}"; {suggest(name, known)}')

    def with_text(self, text: str | None) -> "JobFile":
        """The same job, read from `text`. For None, the file is read again."""
        return JobFile(self.shown_path, self.defines, self.resolves_placeholders, text)

    def _check_cluster(self) -> None:
        if not issubclass(self.target.extension, Shareable):
            raise self.error(
                "cluster",
                f'a "{self.target.type}" target takes its writes from one process, so workers cannot feed it; '
                "use opensearch, elasticsearch or solr",
            )
        if self.settings.ledger is None:
            raise self.error("ledger", NEEDS_POSTGRES)
        if self.settings.name is None:
            raise self.error("name", "is required with [cluster], so that every machine uses the same job name")

    def _read(self) -> str:
        if not self.path.exists():
            raise JobError(
                f"there is no job file {self.shown_path}; write one with `indexfeed init`, or name one with -c"
            )
        try:
            return read_text(self.path, LIMIT_MB)
        except ValueError as error:
            raise self.error("", str(error)) from None

    def parse(self, text: str) -> Table:
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            backslash = str(error).startswith(("Unescaped", "Escaped", "Invalid hex value"))
            hint = "; put text with backslashes in 'single quotes'" if backslash else ""
            raise self.error("", f"is not valid TOML: {error}{hint}") from None
        except RecursionError:
            raise self.error("", "is nested too deeply") from None
        except ValueError as error:
            raise self.error("", str(error)) from None

    def _section(self, kind: Kind, place: str, table: Table) -> Section:
        name = table.get("type")
        if not isinstance(name, str):
            raise self.error(f"{place}.type", f"is required; choose from {', '.join(installed(kind))}")
        try:
            extension = load_extension(kind, name := name.strip().lower())
        except ValueError as error:
            raise self.error(f"{place}.type", str(error)) from None
        rest = {key: value for key, value in table.items() if key != "type"}
        if "live" in rest and "live" not in extension.settings_model.model_fields:
            raise self.error(
                f"{place}.live", f'"{name}" has no change stream to follow; remove this, and set a schedule'
            )
        connections = self.settings.connections
        settings = validate(extension.settings_model, rest, place, self.folder, self.error, connections=connections)
        return Section(place, name, extension, settings)

    def _check_names(self, place: str, names: list[str] | None, known: list[str]) -> None:
        if names == []:
            raise self.error(f"{place}.sources", "is empty, so this would apply to nothing; leave it out to mean all")
        for name in names or []:
            if name not in known:
                raise self.error(f"{place}.sources", f'the job has no "{name}"; {suggest(name, known)}')
