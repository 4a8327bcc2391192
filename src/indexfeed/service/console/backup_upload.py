"""An uploaded backup, from its first byte until it is confirmed. Starlette's own parser would spool it in /tmp."""

import secrets
import threading
from typing import IO, NamedTuple

from fastapi import Request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool

from indexfeed.model.errors import JobError
from indexfeed.service.refusals import Conflict

KEPT_MINUTES = 30
_LONGEST_FIELD = 4096


class UploadForm:
    """Writes the part called `file` to `out`, and keeps the part called `csrf`."""

    def __init__(self, out: IO[bytes]) -> None:
        self.csrf = b""
        self.file_name = ""
        self._out = out
        self._header = b""
        self._part = b""

    async def read(self, request: Request) -> None:
        boundary = parse_options_header(request.headers.get("content-type"))[1].get(b"boundary")
        if not boundary:
            return
        try:
            parser = MultipartParser(
                boundary,
                {
                    "on_part_begin": self._begin_part,
                    "on_header_value": self._add_to_header,
                    "on_header_end": self._end_header,
                    "on_part_data": self._add_to_part,
                },
            )
            async for chunk in request.stream():
                await run_in_threadpool(parser.write, chunk)
        except FormParserError:
            raise JobError("the upload is malformed; try again") from None
        self._out.flush()

    def _begin_part(self) -> None:
        self._part = b""

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header = (self._header + data[start:end])[:_LONGEST_FIELD]

    def _end_header(self) -> None:
        kind, options = parse_options_header(self._header)
        self._header = b""
        if kind == b"form-data":
            self._part = options.get(b"name", b"")
            if self._part == b"file":
                self.file_name = options.get(b"filename", b"").decode(errors="replace")

    def _add_to_part(self, data: bytes, start: int, end: int) -> None:
        if self._part == b"file":
            self._out.write(data[start:end])
        elif self._part == b"csrf":
            self.csrf = (self.csrf + data[start:end])[:_LONGEST_FIELD]


class Upload(NamedTuple):
    file: IO[bytes]
    name: str


class WaitingUploads:
    """Thread-safe. Only the newest is kept, and not for long, since it holds documents with no permission filter."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._by_key: dict[str, Upload] = {}

    def keep(self, upload: Upload, key: str = "") -> str:
        """Returns the key by which it is taken."""
        key = key or secrets.token_urlsafe(16)
        with self._mutex:
            earlier, self._by_key = self._by_key, {key: upload}
        for one in earlier.values():
            one.file.close()
        timer = threading.Timer(KEPT_MINUTES * 60, self.discard, [key])
        timer.daemon = True
        timer.start()
        return key

    def take(self, key: str) -> Upload:
        """The caller closes it, or has it kept again."""
        with self._mutex:
            if key not in self._by_key:
                raise Conflict("the uploaded file is no longer kept; choose it again")
            return self._by_key.pop(key)

    def discard(self, key: str) -> None:
        with self._mutex:
            upload = self._by_key.pop(key, None)
        if upload:
            upload.file.close()
