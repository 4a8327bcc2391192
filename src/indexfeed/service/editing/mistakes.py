"""Finds the field or the line that an error is about."""

import re
from typing import NamedTuple

from indexfeed.job.file.job_file import JobFile
from indexfeed.model.errors import IndexfeedError, describe
from indexfeed.service.editing.toml_text import is_within, line_of


class Mistake(NamedTuple):
    message: str
    field: str | None = None
    line: int | None = None


def in_form(error: IndexfeedError, file: JobFile, section: str, fields: list[str]) -> Mistake:
    message, place = _message_and_place(error, file)
    field = field_at(place, section, fields)
    if field is None and section and is_within(place, section):  # about a whole table, as in "bind_dn needs password"
        table = f"{place}.".removeprefix(f"{section}.")
        words = re.findall(r"\w+", message.removeprefix(place))
        field = next((table + word for word in words if table + word in fields), None)
        if table and field is None:
            field = next((one for one in fields if one.startswith(table)), None)
    return Mistake(message.removeprefix(f"{section}."), field)


def in_text(error: IndexfeedError, file: JobFile, text: str) -> Mistake:
    message, place = _message_and_place(error, file)
    if found := re.search(r"\(at line (\d+)(, column \d+)?\)", message):
        return Mistake(message, line=int(found[1]))
    if "(at end of document)" in message:
        return Mistake(message, line=text.rstrip().count("\n") + 1)
    return Mistake(message, line=line_of(text, place))


def field_at(place: str, section: str, fields: list[str]) -> str | None:
    """The field of the section's form that sets `place`, which may be relative to the section."""
    return next((one for one in fields if is_within(place.removeprefix(f"{section}."), one)), None)


def _message_and_place(error: IndexfeedError, file: JobFile) -> tuple[str, str]:
    message = describe(error).removeprefix(" ".join(f"{file.shown_path}:".split())).lstrip()
    return message, message.partition(": ")[0]
