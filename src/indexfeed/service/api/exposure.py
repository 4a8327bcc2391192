"""The route for the exposure report."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from indexfeed.model.errors import IndexfeedError
from indexfeed.query.exposure.results import KEPT_ROWS
from indexfeed.query.exposure.spreadsheet import as_csv
from indexfeed.service.api.answers import answer, gives
from indexfeed.service.inputs import Served, Text
from indexfeed.service.refusals import TooMany
from indexfeed.service.views.exposure import ExposureView

_USUAL_ROWS = 20

router = APIRouter(tags=["operating"])


@router.get("/api/v1/exposure", **gives(ExposureView, 200, 202))
def get_exposure(
    service: Served,
    q: Text = "",
    source: Annotated[list[Text] | None, Query()] = None,
    limit: Annotated[int | None, Query(ge=0, le=KEPT_ROWS, description="20, or for CSV the most.")] = None,
    wait: Annotated[float, Query(ge=0, le=600, description="Seconds to wait for a report that is being made.")] = 30,
    again: Annotated[bool, Query(description="Make a new report, however recent the last is.")] = False,
    format: Literal["json", "csv"] = "json",
) -> Response:
    """The documents and folders that the most people can read. The status is 202 until the first report is ready."""
    if limit is None:
        limit = KEPT_ROWS if format == "csv" else _USUAL_ROWS
    view = service.exposure.view(q, source or (), limit, wait, again)
    if format == "csv":
        return csv_file(view)
    _require_no_failure(view)
    return answer(view, 200 if view.report else 202)


def csv_file(view: ExposureView) -> Response:
    """Its name says when the report was made, and whether it is cut short or out of date."""
    _require_no_failure(view)
    if view.report is None or view.made is None:
        raise TooMany("the report is still being made; ask again in a moment")
    report, name = view.report, f"exposure-{view.made.replace(':', '')}"
    if len(report.documents) < report.total_documents or len(report.folders) < report.total_folders:
        name += f"-first-{max(len(report.documents), len(report.folders))}"
    if view.outdated:
        name += "-out-of-date"
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(as_csv(view.report), media_type="text/csv; charset=utf-8", headers=headers)


def _require_no_failure(view: ExposureView) -> None:
    if view.error and view.report is None:
        raise IndexfeedError(view.error)
