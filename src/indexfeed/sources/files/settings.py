"""The settings of the `files` source."""

from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from indexfeed.model.settings import Duration, JobPath, Names, Settings
from indexfeed.model.source import SourceSettings
from indexfeed.model.standard_fields import as_moment

Moment = Annotated[datetime | date, BeforeValidator(as_moment)]


class Include(Settings):
    pattern: str = Field(default="*", min_length=1)
    """A name with `*` and `?`, or with a `/` in it, a path below the root."""
    modified_from: Moment | None = None
    """The earliest day or moment of its last change. Without a zone, UTC."""
    modified_to: Moment | None = None
    """The latest. A day counts to its end."""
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


class Filter(Settings):
    include: Annotated[list[Include], BeforeValidator(_includes, json_schema_input_type=str | list[str | Include])] = (
        Field(default=[])
    )
    """Patterns, or tables with a pattern and dates. A file must match one. By default, every file does."""
    exclude: Names = Field(default=[])
    """Patterns of files and folders to leave out."""
    recursive: bool = True
    """Look into subfolders."""
    case_sensitive: bool = False
    """Patterns match in their own letter case only."""

    def over(self, outer: "Filter") -> "Filter":
        """This filter, with the outer one's keys where it has none. Excludes add up."""
        values = {key: getattr(self if key in self.model_fields_set else outer, key) for key in Filter.model_fields}
        return Filter.model_validate(values | {"exclude": [*outer.exclude, *self.exclude]})


class Root(Filter):
    path: JobPath
    """The folder."""
    filters: list[Filter] = Field(default=[])
    """Several filters for this folder. A file is read if it passes any one."""


def _roots(value: object) -> object:
    if isinstance(value, list):
        raise ValueError('name each folder, as in { hr = "/srv/hr", it = "/srv/it" }; the names begin the ids')
    named = value if isinstance(value, dict) else {"": value}
    return {name: root if isinstance(root, dict) else {"path": root} for name, root in named.items()}


def _check_names(roots: dict[str, Root]) -> dict[str, Root]:
    for name in roots if list(roots) != [""] else ():
        if not name.strip(". ") or not name.isprintable() or set(name) & set("/\\!"):
            raise ValueError(f"{name!a:.80} cannot name a folder: it begins ids, so it takes no slash and no !")
    return roots


class FilesSettings(Filter, SourceSettings):
    path: Annotated[
        dict[str, Root],
        BeforeValidator(_roots, json_schema_input_type=str | dict[str, str | Root]),
        AfterValidator(_check_names),
    ] = Field(min_length=1)
    """A folder, or a table of named ones. Each of those is a path, or a table with filters of its own."""
    follow_links: bool = False
    """Follow symbolic links. A reader must then be able to reach both the link and the real file."""
    hash_content: bool = False
    """Read every file on every run, to find changes that keep its size and date."""
    permission_fields: bool = False
    """Add the owner, the group and the mode as fields. A chmod then sends the document again."""
    batch_size: int = Field(default=200, ge=1, le=10_000)
    """The most files that one worker takes at a time."""

    @model_validator(mode="before")
    @classmethod
    def _posix_authority(cls, table: Any) -> Any:
        return {"authority": "posix", **table} if isinstance(table, dict) and "acl" not in table else table

    def filters(self, root: str) -> list[Filter]:
        own = self.path[root].over(self)
        return [one.over(own) for one in self.path[root].filters] or [own]

    def shape(self) -> object:
        return [{name: ascii(str(root.path)) for name, root in self.path.items()}, self.link]
