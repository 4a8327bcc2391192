"""Backups through the service. Files of any size pass through temporary files in the state folder."""

import logging
import re
from collections.abc import Iterator
from typing import IO

from fastapi.responses import StreamingResponse

from indexfeed.operations.backup.archive import ArchiveReader
from indexfeed.operations.backup.restoring import Guards, Restoration, restore_from
from indexfeed.operations.backup.saving import write_backup
from indexfeed.operations.backup.workspace import temporary_file
from indexfeed.service.service import Service

MEDIA_TYPE = "application/octet-stream"
_CHUNK = 1 << 20

log = logging.getLogger(__name__)


def download(service: Service) -> StreamingResponse:
    """The backup is whole before its first byte is sent, so a failure gets an error and never a short file."""
    out = temporary_file(service.job.file)
    try:
        done = write_backup(service.job.file, out)
    except BaseException:
        out.close()
        raise
    log.info("a backup of %d bytes was made%s", done.size, "".join(f"; {note}" for note in done.notes))
    name = re.sub(r"[^\w.-]", "_", f"{done.job}-{done.created.replace(':', '')}.backup", flags=re.ASCII)
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Content-Length": str(done.size)}
    return StreamingResponse(_chunks(out), media_type=MEDIA_TYPE, headers=headers)


def restore(service: Service, upload: IO[bytes], name: str) -> Restoration:
    """Raises Conflict while a run is open."""
    guards = Guards(service.suspended, service.tokens.reloading)
    done = restore_from(service.job.file, ArchiveReader(upload, name), guards)
    log.warning("the backup of %s was restored%s", done.created, "".join(f"; {note}" for note in done.notes))
    return done


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(_CHUNK):
            yield chunk
