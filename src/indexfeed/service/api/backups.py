"""Routes for backing up and restoring."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from indexfeed.operations.backup.restoring import Restoration
from indexfeed.operations.backup.workspace import file_errors, temporary_file
from indexfeed.service import backups
from indexfeed.service.api.answers import answer, gives
from indexfeed.service.inputs import Served

router = APIRouter(tags=["operating"])

_FILE: dict[str, Any] = {"content": {backups.MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}}


@router.get("/api/v1/backup", response_class=StreamingResponse, responses={200: _FILE})
def download_backup(service: Served) -> Response:
    """The job's state as one file, with its pushed documents and tokens. Runs go on meanwhile."""
    return backups.download(service)


@router.post("/api/v1/restore", openapi_extra={"requestBody": _FILE | {"required": True}}, **gives(Restoration))
async def restore_backup(request: Request, service: Served) -> Response:
    """Puts the backup in the body in place of the job's state. It is refused while a run is open."""
    file = service.job.file
    with temporary_file(file) as upload:
        with file_errors(file.state_folder):
            async for chunk in request.stream():
                await run_in_threadpool(upload.write, chunk)
            upload.flush()
        return answer(await run_in_threadpool(backups.restore, service, upload, "the request's body"))
