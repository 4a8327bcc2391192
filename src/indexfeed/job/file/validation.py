"""Checks a table of the job file against its model, and describes the first mistake."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from indexfeed.job.file.placeholders import PLACEHOLDER
from indexfeed.model.settings.base import Settings

S = TypeVar("S", bound=Settings)

_WORDING = {
    "missing": "is required",
    "string_type": "must be text, in quotes",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "int_type": "must be a whole number",
    "int_parsing": "must be a whole number",
    "int_from_float": "must be a whole number",
    "float_type": "must be a number",
    "float_parsing": "must be a number",
    "dict_type": "must be a table",
    "model_type": "must be a table",
    "list_type": "must be a list",
    "path_type": "must be a path, in quotes",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
}


def validate(
    model: type[S], table: object, place: str, folder: Path, error: Callable[[str, str], Exception], **known: object
) -> S:
    """The message never repeats a value, since it may be a secret. `known` is what the table may refer to."""
    try:
        return model.model_validate(table, context={"folder": folder, **known})
    except ValidationError as invalid:
        first = invalid.errors()[0]
    steps = [*first["loc"], *([first["ctx"]["key"]] if first["type"] == "unknown_key" else [])]
    place += "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in steps if step != "[key]")
    raise error(place.lstrip("."), _wording(first))


def _wording(mistake: ErrorDetails) -> str:
    message = mistake["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    message = _WORDING.get(mistake["type"], message)
    if mistake["type"] == "string_pattern_mismatch":
        message = "must be up to 64 letters, digits, dots, dashes or underscores"
    if mistake["type"] == "list_type" and len(mistake["loc"]) == 1 and isinstance(mistake["input"], dict):
        message += f"; if it is a section, write it with double brackets, as [[{mistake['loc'][0]}]]"
    if isinstance(mistake["input"], str) and PLACEHOLDER.search(mistake["input"]):
        message += "; ${...} is only replaced if placeholders are turned on (`--resolve-placeholders`)"
    return message
