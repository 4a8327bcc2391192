"""Tells another system that a run has failed, or holds deletes."""

import logging
import threading
import time
from contextlib import suppress
from queue import Full, Queue
from urllib.parse import unquote

import msgspec
import urllib3
from urllib3.exceptions import HTTPError

from indexfeed.clients.http.credentials import basic_login
from indexfeed.clients.http.transport import cause_of
from indexfeed.clients.http.urls import absolute
from indexfeed.job.context import reveal
from indexfeed.job.file.job_file import JobFile
from indexfeed.model.counting import counted
from indexfeed.model.errors import JobError, describe
from indexfeed.model.report import Report

_PAUSES = (0, 1, 10, 60)
_SECONDS = 10
_WAITING = 100

log = logging.getLogger(__name__)


class Webhook:
    def __init__(self, job: str) -> None:
        self._job = job
        self._held: dict[str, int] = {}
        self._waiting: Queue[tuple[JobFile, dict[str, object]]] = Queue(_WAITING)
        threading.Thread(target=self._work, daemon=True, name="indexfeed-webhook").start()

    def tell(self, file: JobFile, run: int, report: Report) -> None:
        """Queues the run's notifications and returns at once.

        A hold whose size has not changed is not reported again.
        """
        if not file.settings.service.webhook:
            return
        held = {place: one.held for place, one in report.by_place().items() if one.held or one.status != "failed"}
        changed = {place: count for place, count in held.items() if count and count != self._held.get(place)}
        self._held |= held
        if report.status == "failed" and not report.interrupted:
            self._send(file, "run_failed", f"failed: {report.first_error()}", run, report)
        if changed:
            text = f"holds {counted(sum(changed.values()), 'delete')} for approval, in {', '.join(changed)}"
            self._send(file, "deletes_held", text, run, report)

    def _send(self, file: JobFile, event: str, text: str, run: int, report: Report) -> None:
        text = f"indexfeed job {self._job}: run {run} {text}"  # what chat services show
        with suppress(Full):  # a full queue means that deliveries have been failing for hours, which was logged
            self._waiting.put_nowait(
                (file, {"event": event, "text": text, "job": self._job, "run": run, "report": report})
            )

    def _work(self) -> None:
        while True:
            file, notice = self._waiting.get()
            try:
                fault = _deliver(file, msgspec.json.encode(notice))
            except Exception as error:
                fault = describe(error)
            if fault:
                log.error("the webhook was not delivered: %s", fault, extra={"fields": {"run": notice["run"]}})


def _deliver(file: JobFile, body: bytes) -> str | None:
    assert file.settings.service.webhook
    text = reveal(file, "service.webhook", file.settings.service.webhook)
    if not (url := absolute(text)):
        raise JobError("service.webhook must be an address such as https://chat.example/hooks/1")
    headers = {"Content-Type": "application/json"}
    if login := urllib3.util.parse_url(text).auth:
        headers["Authorization"] = basic_login(unquote(login))
    fault = None
    for pause in _PAUSES:
        time.sleep(pause)
        try:
            with urllib3.PoolManager(timeout=_SECONDS, retries=False) as pool:
                answer = pool.request("POST", url, body=body, headers=headers, redirect=False, preload_content=False)
                answer.close()
        except HTTPError as error:
            fault = cause_of(error)
            continue
        fault = None if answer.status < 300 else f"the server answered with status {answer.status}"
        if answer.status < 500 and answer.status != 429:
            break
    return fault
