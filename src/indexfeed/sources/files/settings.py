"""The settings of the `files` source."""

import os
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from indexfeed.model.contracts.live import LiveSettings
from indexfeed.model.settings.base import JobPath
from indexfeed.sources.file_tree.settings import FILE_VALUES, Root, TreeSettings, as_roots, check_root_names

_PERMISSION_VALUES = ("owner", "group", "user_permissions", "group_permissions", "other_permissions")


class FilesRoot(Root):
    path: JobPath
    """The folder."""

    def written(self) -> str:
        return Path(os.path.normpath(self.path.absolute())).as_posix()


class FilesSettings(LiveSettings, TreeSettings):
    own_authority: ClassVar[str] = "posix"

    path: Annotated[
        dict[str, FilesRoot],
        BeforeValidator(as_roots, json_schema_input_type=str | dict[str, str | FilesRoot]),
        AfterValidator(check_root_names),
    ] = Field(min_length=1)
    """A folder, or a table of named ones. Each of those is a path, or a table with filters of its own."""
    follow_links: bool = False
    """Follow symbolic links. A reader must then be able to reach both the link and the real file."""
    hash_content: bool = False
    """Read every file on every run, to find changes that keep its size and date."""
    permission_fields: bool = False
    """Add the owner, the group and the mode as fields. A chmod then sends the document again."""

    def values(self) -> tuple[str, ...]:
        return FILE_VALUES + (_PERMISSION_VALUES if self.permission_fields else ())

    def how_to_get(self, value: str) -> str:
        return "set permission_fields = true" if value.lower() in _PERMISSION_VALUES else super().how_to_get(value)

    def shape(self) -> object:
        return [{name: ascii(str(root.path)) for name, root in self.path.items()}, self.link]
