"""The JSON Schema of the job file, with every installed extension."""

import logging
from typing import Any, Literal

from pydantic import create_model
from pydantic.json_schema import models_json_schema

from indexfeed.job.extensions import Kind, installed, load_extension
from indexfeed.job.file.settings import JobSettings
from indexfeed.model.settings.base import NAME_PATTERN

_KINDS: tuple[Kind, ...] = ("targets", "sources", "directories", "aliasers", "embedders")
_DEFAULT_TYPES = {("targets", "local"), ("embedders", "onnx")}

log = logging.getLogger(__name__)


def job_schema() -> dict[str, Any]:
    tables = {kind: _tables(kind) for kind in _KINDS}
    models = [JobSettings, *(model for group in tables.values() for model in group)]
    references, shared = models_json_schema([(model, "validation") for model in models])
    choices = {kind: [references[model, "validation"] for model in group] for kind, group in tables.items()}
    schema = shared["$defs"].pop("JobSettings")
    keys = schema["properties"]
    keys["target"] = {"description": keys["target"]["description"], "oneOf": choices["targets"]}
    keys["embedding"] = {"description": keys["embedding"]["description"], "oneOf": choices["embedders"]}
    for kind in ("sources", "directories"):
        keys[kind] |= {"patternProperties": {NAME_PATTERN: {"oneOf": choices[kind]}}, "additionalProperties": False}
    keys["aliasers"]["items"] = {"oneOf": choices["aliasers"]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "indexfeed job", **shared}


def _tables(kind: Kind) -> list[Any]:
    """Each extension's settings model, with the `type` key that selects it."""
    tables = []
    for name in installed(kind):
        try:
            extension = load_extension(kind, name)
        except ValueError as error:
            log.warning("%s", error)
            continue
        selector: Any = (Literal[name], name if (kind, name) in _DEFAULT_TYPES else ...)
        summary = (extension.__doc__ or "").partition("\n")[0]
        tables.append(create_model(f"{kind}_{name}", __base__=extension.settings_model, __doc__=summary, type=selector))
    return tables
