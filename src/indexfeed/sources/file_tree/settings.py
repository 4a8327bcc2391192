"""The settings that choose files: roots and their filters."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from indexfeed.model.content.standard_fields import as_moment
from indexfeed.model.contracts.outcomes import MEMBER_MARK
from indexfeed.model.contracts.source import SourceSettings
from indexfeed.model.errors import suggest
from indexfeed.model.settings.base import Duration, Names, Settings
from indexfeed.sources.file_tree import pattern_checks

Moment = Annotated[datetime | date, BeforeValidator(as_moment)]
Excludes = Annotated[Names, AfterValidator(lambda patterns: list(map(pattern_checks.check_exclude, patterns)))]

FILE_VALUES = ("id", "content", "data", "name", "path", "url", "size", "modified", "extension", "mime_type")
DEFAULT_EXCLUDES = [".git", ".svn", ".DS_Store", "._*", "Thumbs.db", "desktop.ini", "~$*", ".~lock.*", ".env"]
DEFAULT_EXCLUDES += [
    "$RECYCLE.BIN",
    ".recycle",
    "#recycle",
    ".Trash",
    ".Trash-*",
    ".snapshot",
    ".snapshots",
    "lost+found",
]
"""What `init` proposes to exclude."""


class Include(Settings):
    pattern: Annotated[
        str, AfterValidator(pattern_checks.check_pattern), AfterValidator(pattern_checks.check_not_an_extension)
    ] = Field(default="*", min_length=1)
    """A name with `*` and `?`, or with a `/` in it, a path below the root."""
    modified_from: Moment | None = None
    """The earliest day or moment of its last change. Without a zone, UTC."""
    modified_to: Moment | None = None
    """The latest day or moment of its last change. A day counts to its end."""
    modified_within: Duration | None = None
    """A period before now, such as `"30d"`. A file that grows older leaves the index."""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if _seconds(self.modified_from, time.min, "-inf") > _seconds(self.modified_to, time.max, "inf"):
            raise ValueError("modified_from is later than modified_to")
        return self

    def span(self, now: float) -> tuple[float, float]:
        """In seconds since 1970."""
        first = _seconds(self.modified_from, time.min, "-inf")
        if self.modified_within is not None:
            first = max(first, now - self.modified_within)
        return first, _seconds(self.modified_to, time.max, "inf")


def _seconds(moment: date | None, time_of_day: time, otherwise: str) -> float:
    if moment is None:
        return float(otherwise)
    full = moment if isinstance(moment, datetime) else datetime.combine(moment, time_of_day)
    return full.replace(tzinfo=full.tzinfo or UTC).timestamp()


def _includes(value: object) -> object:
    return [
        {"pattern": one} if isinstance(one, str) else one for one in (value if isinstance(value, list) else [value])
    ]


class EffectiveFilter(NamedTuple):
    """A filter, with all that it inherits."""

    include: Sequence[Include] = ()
    excludes: tuple[tuple[Sequence[str], bool], ...] = ()
    """Patterns, and whether letter case counts where they were written."""
    recursive: bool = True
    case_sensitive: bool = False
    excluded_files: tuple[tuple[Sequence[str], bool], ...] = ()


class Filter(Settings):
    include: Annotated[list[Include], BeforeValidator(_includes, json_schema_input_type=str | list[str | Include])] = (
        Field(default=[])
    )
    """Patterns, or tables with a pattern and dates. A file must match one. By default, every file does."""
    exclude: Excludes = Field(default=[])
    """Patterns of files and folders to leave out."""
    exclude_files: Excludes = Field(default=[])
    """Patterns of files to leave out. A folder that matches is still read."""
    recursive: bool = True
    """Look into subfolders."""
    case_sensitive: bool = False
    """Patterns match in their own letter case only."""

    def over(self, outer: EffectiveFilter) -> EffectiveFilter:
        """This filter, with the outer one's keys where it has none. Excludes add up."""
        own = outer._replace(
            **{key: getattr(self, key) for key in self.model_fields_set.intersection(EffectiveFilter._fields)}
        )
        if self.exclude_files:
            own = own._replace(excluded_files=(*outer.excluded_files, (self.exclude_files, own.case_sensitive)))
        return own._replace(excludes=(*outer.excludes, (self.exclude, own.case_sensitive))) if self.exclude else own


class Root(Filter):
    filters: list[Filter] = Field(default=[])
    """Several filters for this folder. A file is read if it passes any one."""

    @abstractmethod
    def written(self) -> str:
        """Its whole path, with forward slashes."""


def as_roots(value: object) -> object:
    if isinstance(value, list):
        raise ValueError('name each folder, as in { hr = "/srv/hr", it = "/srv/it" }; the names begin the ids')
    named = value if isinstance(value, dict) else {"": value}
    return {name: root if isinstance(root, dict) else {"path": root} for name, root in named.items()}


def check_root_names(roots: dict[str, Root]) -> dict[str, Root]:
    if list(roots) == [""]:  # a single root needs no name
        return roots
    for name in roots:
        if not name.strip(". ") or not name.isprintable() or set(name) & set("/\\!"):
            raise ValueError(
                f"{name!a:.80} cannot name a folder: the name begins ids, so it must not contain a slash or a !"
            )
    return roots


class TreeSettings(Filter, SourceSettings):
    own_authority: ClassVar[str]
    """The authority of the groups in the source's own ACLs."""

    path: Mapping[str, Root]
    batch_size: int = Field(default=200, ge=1, le=10_000)
    """The most files that one worker takes at a time."""

    @model_validator(mode="before")
    @classmethod
    def _default_authority(cls, table: Any) -> Any:
        return {"authority": cls.own_authority, **table} if isinstance(table, dict) and "acl" not in table else table

    @model_validator(mode="after")
    def _patterns_start_at_the_root(self) -> Self:
        for name, root in self.path.items():
            includes, excludes = self._patterns(name)
            for pattern in includes + excludes:
                pattern_checks.check_not_the_roots_path(pattern, root.written())
            for pattern in excludes:
                pattern_checks.check_not_the_roots_name(pattern, root.written(), name)
        for name in self.path:  # last, since the checks above can name the exact fix
            includes, excludes = self._patterns(name)
            for pattern in includes + excludes:
                pattern_checks.check_below_a_root(pattern)
        return self

    @model_validator(mode="after")
    def _paths_into_archives_can_match(self) -> Self:
        if self.ids_are_paths():
            return self
        for name in self.path:
            for pattern in self._patterns(name)[1]:
                if re.search(rf"[^*]{MEMBER_MARK}.", pattern):
                    member = pattern.rpartition(MEMBER_MARK)[2]
                    raise ValueError(
                        f'the pattern "{pattern}" names an archive by its path, which key attributes replace; '
                        f'write "**/{member}"'
                    )
        return self

    @model_validator(mode="after")
    def _names_what_files_have(self) -> Self:
        read = [(f'the attribute "{name}"', one.field or name) for name, one in self.attributes.items()]
        if self.acl:
            read += [(f"acl.{key}", name) for key, name in self.acl.fields()]
        for who, name in read:
            if name.lower() not in self.values():
                fix = self.how_to_get(name)
                raise ValueError(f'{who} reads "{name}", which a file does not have before it is parsed; {fix}')
        return self

    def values(self) -> tuple[str, ...]:
        """What a file has before it is parsed."""
        return FILE_VALUES

    def field_names(self) -> list[str]:
        """As `values`, but a file's bytes are only its `data`, since `content` is the text that parsing gives."""
        return [name for name in self.values() if name != "content"]

    def how_to_get(self, value: str) -> str:
        return suggest(value, self.values())

    def filters(self, root: str) -> list[EffectiveFilter]:
        own = self.path[root].over(self.over(EffectiveFilter()))
        return [one.over(own) for one in self.path[root].filters] or [own]

    def _patterns(self, root: str) -> tuple[list[str], list[str]]:
        """All of a root's includes, and all of its excludes."""
        includes: list[str] = []
        excludes: list[str] = []
        for effective in self.filters(root):
            includes += [one.pattern for one in effective.include]
            for patterns, _ in effective.excludes + effective.excluded_files:
                excludes += patterns
        return includes, excludes

    def ids_are_paths(self) -> bool:
        return not self.has_key_attributes()

    def address_roots(self) -> dict[str, str]:
        return {f"{name}/" if name else "": root.written().rstrip("/") + "/" for name, root in self.path.items()}

    def locate(self, id: str) -> tuple[str, list[str]] | None:
        """The root that `id` would be in, and the names below that."""
        root, _, relative = ("", "", id) if "" in self.path else id.partition("/")
        names = relative.split("/")
        return None if root not in self.path or {"", ".", ".."} & set(names) else (root, names)
