"""Builds an extension outside a job."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from indexfeed.clients.text_file import read_text
from indexfeed.model.access.edge import Edge, Link
from indexfeed.model.access.gates import DERIVED
from indexfeed.model.access.ids import BY_ID
from indexfeed.model.access.lists import is_surely_several
from indexfeed.model.access.naming import Naming
from indexfeed.model.contracts.context import Extension
from indexfeed.model.contracts.forgetting import Forgotten, NoneForgotten
from indexfeed.model.contracts.request import Request
from indexfeed.model.contracts.store import MemoryStore, Store
from indexfeed.model.errors import JobError
from indexfeed.model.settings.base import SecretValue
from indexfeed.model.settings.extraction import ExtractionSettings
from indexfeed.pipeline.extract.wanted import WantedTypes

E = TypeVar("E", bound=Extension[Any])


@dataclass
class MemoryContext:
    folder: Path
    job: str
    naming: Naming = field(default_factory=Naming)
    store: Store = field(default_factory=MemoryStore)
    sources: Sequence[str] = ()
    own_files: Sequence[Path] = ()
    plugins_see_data: bool = False
    name: str = "part"
    folder_depth: int = 0
    plugins_keep_out: bool = False
    embeds: bool = False
    has_live_source: bool = False
    forgotten: Forgotten = field(default_factory=NoneForgotten)

    @property
    def state_folder(self) -> Path:
        return self.folder / ".indexfeed"

    def error(self, key: str, message: str) -> JobError:
        return JobError(f"{key}: {message}")

    def reveal(self, key: str, secret: SecretValue) -> str:
        if secret.file:
            return read_text(secret.file, limit_mb=1).rstrip("\n")
        return os.environ[secret.env] if secret.env else secret.text or ""

    def why_unwanted(self, mime_type: str | None) -> str | None:
        return WantedTypes(ExtractionSettings(), self.plugins_see_data).why_not(mime_type)

    def turn(self, server: str, gap: float) -> float:
        return 0

    def checksums(self, scopes: Sequence[str]) -> Mapping[str, str]:
        return {}

    def last_memberships(self) -> Iterator[tuple[str, str]]:
        return iter(())

    def before_request(self, request: Request) -> Request:
        return request


@dataclass
class NoPeople:
    """A job without directories."""

    directories: Mapping[str, str] = field(default_factory=dict)
    drops_denies: bool = False

    def edition(self) -> str:
        return ""

    def gap(self) -> None:
        return None

    def into(self, groups: Collection[str], *links: Link) -> Iterator[Edge]:
        return iter(())

    def out_of(self, members: Collection[str], *links: Link) -> Iterator[Edge]:
        return iter(())

    def known(self, groups: Collection[str]) -> Collection[str]:
        return ()

    def allowed(self) -> Collection[str]:
        return ()

    def lock(self) -> AbstractContextManager[None]:
        return nullcontext()


def build(extension: type[E], settings: Mapping[str, Any], context: MemoryContext) -> E:
    checked = extension.settings_model.model_validate(dict(settings), context={"folder": context.folder})
    if authority := getattr(checked, "authority", None):
        context.naming = Naming(authority, frozenset([authority.lower()]))
    return extension(checked, context)


def require(condition: object, rule: str) -> None:
    """Not `assert`, which `python -O` removes."""
    if not condition:
        raise AssertionError(rule)


def check_spelling(principal: str, naming: Naming) -> None:
    """A principal that is spelt differently in an ACL and in a directory denies nobody."""
    kind, _, name = principal.partition(":")
    require(name == name.strip(), f"{principal!r} must have no space around its name")
    require(not is_surely_several(name), f"{principal!r} reads as several names; give each its own principal")
    if kind == "group" and not principal.startswith((BY_ID, DERIVED)):
        advice = f"make it with context.naming.group, not as {principal!r}"
        require(principal.startswith(naming.group("")), f"a group must be in its part's authority: {advice}")
        require(naming.respelt(principal) == principal, f"a / or % in a group's name must be escaped: {advice}")
