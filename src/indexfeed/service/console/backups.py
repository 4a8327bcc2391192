"""Downloading a backup, and restoring one after a look at what it holds."""

from contextlib import ExitStack

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from indexfeed.model.errors import IndexfeedError, JobError, describe
from indexfeed.operations.backup.archive import ArchiveReader, Contents
from indexfeed.operations.backup.restoring import require_same_job
from indexfeed.operations.backup.workspace import file_errors, index_root, temporary_file
from indexfeed.service import backups
from indexfeed.service.console.backup_upload import KEPT_MINUTES, Upload, UploadForm, WaitingUploads
from indexfeed.service.console.pages import Posted, console_router, go_to, page, require_csrf, took_effect
from indexfeed.service.inputs import Served
from indexfeed.service.refusals import status_of
from indexfeed.service.service import Service

router = console_router()
_unparsed = APIRouter()
"""For the form that is too large for the usual parser. Its route checks the CSRF token itself."""
_waiting = WaitingUploads()


@router.get("/backup")
def backup_page(request: Request, service: Served) -> Response:
    return _page(request, service)


@router.post("/backup")
def download_backup(service: Served) -> Response:
    return backups.download(service)


@_unparsed.post("/backup/restore")
async def upload_backup(request: Request, service: Served) -> Response:
    """It changes nothing, and asks for a confirmation."""
    file = service.job.file
    with ExitStack() as unless_kept:
        out = unless_kept.enter_context(temporary_file(file))
        form = UploadForm(out)
        try:
            with file_errors(file.state_folder):
                await form.read(request)
            require_csrf(request, form.csrf)
            upload = Upload(out, form.file_name)
            contents = await run_in_threadpool(_verified, service, upload)
        except IndexfeedError as error:
            return _page(request, service, error)
        unless_kept.pop_all()
    return _confirmation(request, service, upload, contents, _waiting.keep(upload))


@router.post("/backup/confirm")
def confirm_restore(request: Request, service: Served, sent: Posted) -> Response:
    key = sent.get("upload", "")
    try:
        upload = _waiting.take(key)
    except IndexfeedError as error:
        return _page(request, service, error)
    with ExitStack() as unless_kept:
        unless_kept.enter_context(upload.file)
        try:
            done = backups.restore(service, upload.file, upload.name)
        except IndexfeedError as error:  # such as an open run, after which the same upload will do
            contents = ArchiveReader(upload.file, upload.name).contents
            unless_kept.pop_all()
            return _confirmation(request, service, upload, contents, _waiting.keep(upload, key), error)
    took_effect(request)
    return page(request, "backup_restored", done=done, name=upload.name)


@router.post("/backup/cancel")
def cancel_restore(request: Request, sent: Posted) -> Response:
    _waiting.discard(sent.get("upload", ""))
    return go_to(request, "/backup", "Nothing was restored, and the upload was deleted.")


router.routes.extend(_unparsed.routes)


def _verified(service: Service, upload: Upload) -> Contents:
    if not upload.name:
        raise JobError("choose a backup file")
    archive = ArchiveReader(upload.file, upload.name)
    require_same_job(service.job.file, archive)
    with file_errors(service.job.file.state_folder):
        archive.verify()
    return archive.contents


def _page(request: Request, service: Service, error: IndexfeedError | None = None) -> Response:
    is_local = index_root(service.job.file) is not None
    return page(
        request, "backup", status_of(error) if error else 200, error=error and describe(error), is_local=is_local
    )


def _confirmation(
    request: Request,
    service: Service,
    upload: Upload,
    contents: Contents,
    key: str,
    error: IndexfeedError | None = None,
) -> Response:
    values = {"contents": contents, "name": upload.name, "key": key, "minutes": KEPT_MINUTES}
    values |= {"is_local": index_root(service.job.file) is not None, "error": error and describe(error)}
    return page(request, "backup_confirm", status_of(error) if error else 200, **values)
