"""What runs in a parser process. Only these processes load the parsers' libraries."""

from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from indexfeed.pipeline.archives.limits import Limits


class Refusal(NamedTuple):
    """The content is damaged, mislabelled or past a limit."""

    reason: str


def build() -> Callable[[Any], Any]:
    from indexfeed.pipeline.archives.survey import unpack_outermost
    from indexfeed.pipeline.archives.unpack import unpack
    from indexfeed.pipeline.extract.parse import parse, recognise

    def unpack_to_file(data: bytes, name: str, mime_type: str, path: str, limits: Limits, is_outermost: bool) -> Any:
        with Path(path).open("r+b") as spool:
            with suppress(OSError):  # the parent has it open. Without a name, it cannot outlast the two processes
                Path(path).unlink()
            return (unpack_outermost if is_outermost else unpack)(data, name, mime_type, spool, limits)

    def unpack_to_memory(data: bytes, name: str, mime_type: str, limits: Limits) -> Any:
        spool = BytesIO()
        # These limits are only those of a small archive. One that holds a larger one must get the full survey.
        return unpack_outermost(data, name, mime_type, spool, limits, all_must_fit=True), spool.getvalue()

    offered: tuple[Callable[..., Any], ...] = (parse, recognise, unpack_to_file, unpack_to_memory)
    functions = {function.__name__: function for function in offered}

    def call(request: tuple[Any, ...]) -> Any:
        try:
            return functions[request[0]](*request[1:])
        except ValueError as error:
            return Refusal(str(error))

    return call
