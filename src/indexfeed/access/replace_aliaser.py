"""The `replace` aliaser."""

import logging
from collections.abc import Mapping, Sequence
from typing import Self

import regex
from pydantic import field_validator, model_validator

from indexfeed.model.context import Context
from indexfeed.model.directory import Aliaser, AliaserSettings

_SECONDS_FOR_A_NAME = 1.0
_REFERENCE = regex.compile(r"\$(\d)|\\(.)")

log = logging.getLogger(__name__)


class ReplaceSettings(AliaserSettings):
    pattern: str
    """A regular expression. A name that it does not match is left alone."""
    replacement: str
    """What each match becomes. `$1` is the first group; a backslash keeps the next character as it is."""

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            regex.compile(pattern)
        except regex.error as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _groups_exist(self) -> Self:
        groups = regex.compile(self.pattern).groups
        for number, _ in _REFERENCE.findall(self.replacement):
            if number and int(number) > groups:
                raise ValueError(f"the replacement uses ${number}, but the pattern has no such group")
        return self


class ReplaceAliaser(Aliaser[ReplaceSettings]):
    """Rewrites names by a regular expression."""

    settings_model = ReplaceSettings

    def __init__(self, settings: ReplaceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._pattern = regex.compile(settings.pattern, regex.IGNORECASE if context.naming.ignore_case else 0)

    def rename(self, names: Sequence[str]) -> Mapping[str, str | None]:
        return {name: self._rename(name) for name in names}

    def _rename(self, name: str) -> str | None:
        try:
            return self._pattern.sub(self._expand, name, timeout=_SECONDS_FOR_A_NAME)
        except TimeoutError:
            log.warning("%s", self.context.error("pattern", f"took too long on {name!r}, so that user is dropped"))
            return None

    def _expand(self, match: regex.Match[str]) -> str:
        return _REFERENCE.sub(lambda r: (match[int(r[1])] or "") if r[1] else r[2], self.settings.replacement)
