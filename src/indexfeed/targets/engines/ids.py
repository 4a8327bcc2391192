"""The engine's id for a document, and back."""

from functools import cache
from string import Formatter

from indexfeed.model.context import Context
from indexfeed.model.digest import digest
from indexfeed.model.errors import suggest
from indexfeed.targets.engines.settings import DEFAULT_ID, EngineSettings

_LONGEST = 512  # bytes, in OpenSearch and Elasticsearch
STRAY = "\x1fengine id: "
"""Begins the id of a document of ours that is not where its id says, such as an earlier feeder's."""


class EngineIds:
    def __init__(self, settings: EngineSettings, context: Context) -> None:
        self._templates = settings.id
        self._job = context.job
        self._around = cache(self._split)
        for key, table in (("id", settings.id), ("take_over", settings.take_over)):
            for name in table if isinstance(table, dict) else ():
                if name not in context.sources:
                    raise context.error(key, f'the job has no source "{name}"; {suggest(name, context.sources)}')
        first: dict[tuple[str, str], str] = {}
        for source in context.sources:
            if (other := first.setdefault(self._around(source), source)) != source:
                message = f'a document of "{source}" would replace one of "{other}" that has its id; add {{source}}'
                raise context.error("id", message)

    def of(self, source: str, id: str) -> str:
        if id.startswith(STRAY):
            return id.removeprefix(STRAY)
        before, after = self._around(source)
        whole = before + id + after
        if len(whole) * 4 <= _LONGEST or len(data := whole.encode()) <= _LONGEST:
            return whole
        return f"{data[: _LONGEST - 33].decode(errors='ignore')}~{digest(whole)}"

    def parse(self, source: str, engine_id: str) -> str | None:
        """The id that the template would turn into `engine_id`, if there is one."""
        before, after = self._around(source)
        fits = engine_id.startswith(before) and engine_id.endswith(after) and len(engine_id) > len(before + after)
        return engine_id[len(before) : len(engine_id) - len(after)] if fits else None

    def _split(self, source: str) -> tuple[str, str]:
        template = self._templates if isinstance(self._templates, str) else self._templates.get(source, DEFAULT_ID)
        values = {"job": self._job, "source": source, "id": "\0", None: ""}
        before, _, after = "".join(text + values[name] for text, name, _, _ in Formatter().parse(template)).partition(
            "\0"
        )
        return before, after
