"""The `replace` aliaser."""

import logging
from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import model_validator

from indexfeed.model.context import Context
from indexfeed.model.directory import Aliaser, AliaserSettings
from indexfeed.model.pattern import Pattern, check_replacement, replacer

log = logging.getLogger(__name__)


class ReplaceSettings(AliaserSettings):
    pattern: Pattern
    """A regular expression. A name that it does not match is left alone."""
    replacement: str
    """What each match becomes. `$1` is the first group; a backslash keeps the next character as it is."""

    @model_validator(mode="after")
    def _groups_exist(self) -> Self:
        check_replacement(self.pattern, self.replacement)
        return self


class ReplaceAliaser(Aliaser[ReplaceSettings]):
    """Rewrites names by a regular expression."""

    settings_model = ReplaceSettings

    def __init__(self, settings: ReplaceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._replace = replacer(settings.pattern, settings.replacement, context.naming.ignore_case)

    def rename(self, names: Sequence[str]) -> Mapping[str, str | None]:
        return {name: self._rename(name) for name in names}

    def _rename(self, name: str) -> str | None:
        try:
            return self._replace(name)
        except TimeoutError:
            log.warning("%s", self.context.error("pattern", f"took too long on {name!r}, so that user is dropped"))
            return None
