"""The context that each source, directory, aliaser, plug-in and target is given."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

from indexfeed.clients.text_file import read_text
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.origin import identity_of
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.access.naming import Naming
from indexfeed.model.contracts.forgetting import Forgotten
from indexfeed.model.contracts.outcomes import Failed, Skipped
from indexfeed.model.contracts.request import Request
from indexfeed.model.contracts.store import MemoryStore, Store
from indexfeed.model.errors import JobError, escaped
from indexfeed.model.secrecy import conceal, declare_public
from indexfeed.model.settings.base import SecretValue, Settings
from indexfeed.pipeline.extract.wanted import WantedTypes
from indexfeed.pipeline.plugins.plugin import Plugin

_BESIDE_A_STORE = ("", "-wal", "-shm", "-journal", ".lock", ".locks", ".state", ".state.new")
_declared: WeakSet[JobFile] = WeakSet()
"""The job files whose names redaction has been told about."""


class Sharing(NamedTuple):
    """What components do differently when a cluster runs them on several machines."""

    folder_depth: int = 0
    turn: Callable[[str, float], float] = lambda server, gap: 0


@dataclass(frozen=True)
class ComponentContext:
    job: str
    naming: Naming
    _file: JobFile
    _ledger: Ledger
    _place: str
    _plugins: Sequence[Plugin] = ()
    _is_trial: bool = False
    _sharing: Sharing = field(default_factory=Sharing)

    @property
    def name(self) -> str:
        return self._place.partition(".")[2]

    @property
    def sources(self) -> Sequence[str]:
        return list(self._file.sources)

    @property
    def folder(self) -> Path:
        return self._file.folder

    @property
    def state_folder(self) -> Path:
        return self._file.state_folder

    @property
    def own_files(self) -> Sequence[Path]:
        file = self._file
        secrets = list(_secret_files([file.settings, *(section.settings for section in file.sections())]))
        stores = [value for _, value in file.target.settings if isinstance(value, Path)]
        stores += filter(None, [self._ledger.path])
        secrets += filter(None, [file.settings.service.tls_cert, file.settings.service.tls_key])
        beside = [Path(f"{path}{end}") for path in stores for end in _BESIDE_A_STORE]
        return [file.path, file.state_folder, *secrets, *beside]

    @property
    def plugins_see_data(self) -> bool:
        return any(plugin.settings.call and plugin.settings.stage != "request" for plugin in self._plugins)

    @property
    def plugins_keep_out(self) -> bool:
        return any(plugin.may_keep_out for plugin in self._plugins)

    @property
    def embeds(self) -> bool:
        return self._file.embedding is not None

    @property
    def has_live_source(self) -> bool:
        return any(section.is_live for section in self._file.sources.values())

    @cached_property
    def store(self) -> Store:
        return MemoryStore() if self._is_trial else self._ledger.marks(self._place, "store")

    @property
    def forgotten(self) -> Forgotten:
        return self._ledger.forgotten.of(identity_of(self._file, self._ledger, self.name))

    @property
    def folder_depth(self) -> int:
        return self._sharing.folder_depth

    def why_unwanted(self, mime_type: str | None) -> str | None:
        return self._wanted.why_not(mime_type)

    @cached_property
    def _wanted(self) -> WantedTypes:
        settings = self._file.sources[self.name].settings.extraction
        return WantedTypes(settings, self.plugins_see_data, self._ledger.ocr_texts.any())

    def turn(self, server: str, gap: float) -> float:
        return self._sharing.turn(server, gap)

    def error(self, key: str, message: str) -> JobError:
        return self._file.error(self._place_of(key), message)

    def reveal(self, key: str, secret: SecretValue) -> str:
        return reveal(self._file, self._place_of(key), secret)

    def checksums(self, scopes: Sequence[str]) -> Mapping[str, str]:
        if self._is_trial:
            return {}
        return self._ledger.marks(self._place, "checksum").some([scope for scope in scopes if escaped(scope) == scope])

    def last_memberships(self) -> Iterator[tuple[str, str]]:
        with closing(self._ledger.memberships.all_of(self.name)) as pages:
            for page in pages:
                yield from ((edge.group, edge.was or edge.member) for edge in page if edge.link == "member")

    def before_request(self, request: Request) -> Request | Skipped | Failed:
        for plugin in self._plugins:
            if plugin.settings.stage == "request":
                if not isinstance(result := plugin.ask(request), Request):
                    return result
                request = result
        return request

    def _place_of(self, key: str) -> str:
        return key if key.startswith("connections.") else f"{self._place}.{key}"


def _secret_files(value: object) -> Iterator[Path]:
    """The files that secrets are read from, in settings nested to any depth."""
    if isinstance(value, SecretValue) and value.file:
        yield value.file
    elif isinstance(value, Settings | dict | list):
        for inner in value if isinstance(value, list) else dict(value).values():
            yield from _secret_files(inner)


def reveal(file: JobFile, place: str, secret: SecretValue) -> str:
    text = secret.text or ""
    if secret.env:
        if secret.env not in os.environ:
            raise file.error(place, f"the environment variable {secret.env} is not set")
        text = os.environ[secret.env]
    elif secret.file:
        try:
            text = read_text(secret.file, limit_mb=1).rstrip("\n")
        except ValueError as error:
            raise file.error(place, f"{secret.file} {error}") from None
    conceal(text)
    if file not in _declared:
        declare_public(*_stated_names(file))
        _declared.add(file)
    return text


def _stated_names(file: JobFile) -> Iterator[str]:
    """The settings, accounts and addresses that messages may name. They are not secret, so they are not redacted."""
    yield str(file.shown_path)
    for section in file.sections():
        yield section.place
        for key in ("username", "bind_dn", "index", "url", "urls", "seeds", "sitemaps", "path", "paths"):
            value = getattr(section.settings, key, None)
            for one in value if isinstance(value, list) else [value]:
                if isinstance(one, str | Path):
                    yield str(one).partition("?")[0]
                    yield "/".join(str(one).split("/")[:3])  # the server of an address
