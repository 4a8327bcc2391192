"""Routes for the job file."""

from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from indexfeed.job.file.schema import job_schema
from indexfeed.operations.check import Check
from indexfeed.service.api.answers import answer, gives
from indexfeed.service.editing.alias_tables import AliasTable, Choices, Upload
from indexfeed.service.editing.editor import SettingsView
from indexfeed.service.inputs import Body, Served, Text

router = APIRouter(tags=["settings"])
_FILE = {"requestBody": {"required": True, "content": {"text/plain": {"schema": {"type": "string"}}}}}


class NewSettings(Body):
    text: Text
    edition: str
    """The `edition` of the settings that were edited."""
    drop_secrets: bool = False
    """Save even if a stored secret must be dropped, because the edit would send it to another origin."""


class CheckRequest(Body):
    text: Text | None = None
    """An edited job file to test. It is not saved."""
    place: Text | None = None
    """Such as `sources.articles` or `target`. By default, all."""


@router.get("/api/v1/settings", **gives(SettingsView))
def get_settings(service: Served) -> Response:
    return answer(service.editor.view())


@router.put("/api/v1/settings", **gives(SettingsView))
def save_settings(request: Request, service: Served, body: NewSettings) -> Response:
    """Validates, saves and applies the whole job file."""
    host = request.headers.get("host", "")
    return answer(service.editor.save(body.text, body.edition, host, body.drop_secrets))


@router.get("/api/v1/settings/schema", **gives(dict[str, Any]))
def settings_schema() -> Response:
    return answer(job_schema())


@router.post("/api/v1/settings/check", **gives(Check))
def check_settings(service: Served, body: CheckRequest | None = None) -> Response:
    """Tests connections, and previews the first documents."""
    return answer(service.editor.check(**(body or CheckRequest()).model_dump()))


@router.put("/api/v1/alias-tables/{name}", openapi_extra=_FILE, **gives(AliasTable))
async def upload_alias_table(
    request: Request,
    service: Served,
    name: Text,
    old_column: Text = "",
    new_column: Text = "",
    headings: bool | None = None,
    code_page: Text = "",
    aliaser: int | None = None,
    preview: bool = False,
    force: bool = False,
) -> Response:
    """The body is the CSV or XML file. It replaces the table that is stored under that name, or is the job's first.

    Otherwise `aliaser` must give the number of the one whose table it replaces, or 0 to add one.
    A column is a heading, or a number from 1. `preview` stores nothing.
    A table that would lock out every known user, or give several users one name, needs `force`.
    """
    data, choices = await request.body(), Choices(old_column, new_column, headings, code_page, aliaser)

    def apply() -> AliasTable:
        upload = Upload(service.job, service.editor, name, data, choices, proposes=False)
        return upload.result if preview else upload.store(request.headers.get("host", ""), force, force)

    return answer(await run_in_threadpool(apply))
