"""During a run: starts crawls when they are due, notices when they end, and resubmits expired submissions."""

import logging
import math
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from indexfeed.model.counting import counted
from indexfeed.model.errors import IndexfeedError, JobError, describe
from indexfeed.model.report import TargetReport
from indexfeed.targets.sharepoint import submissions
from indexfeed.targets.sharepoint.crawl_progress import CrawlProgress, CrawlStatus, after, watching
from indexfeed.targets.sharepoint.errors import LoginRefused
from indexfeed.targets.sharepoint.farm import Action
from indexfeed.targets.sharepoint.settings import SharePointSettings
from indexfeed.targets.sharepoint.staging import Staging

_TRIES_AT_THE_END, _RETRY_SECONDS = 3, 3

log = logging.getLogger(__name__)


class Trigger:
    def __init__(
        self,
        settings: SharePointSettings,
        staging: Staging,
        ask: Callable[[Action], CrawlStatus],
        stop: threading.Event,
    ) -> None:
        self.is_urgent = False
        """Writes are waiting for the backlog limit, so a crawl is due however few submissions are pending."""
        self.may_have_narrowed = False
        """A delete or a change of permissions was written since the last crawl was started, so another is due."""
        self.refusal: IndexfeedError | None = None
        """Why the farm is not asked again in this run."""
        self._settings = settings
        self._staging = staging
        self._ask = ask
        self._stop = stop
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True, name="indexfeed-crawl-trigger")
        self._failures: list[Exception] = []
        """The latest consecutive failures."""
        self._expired: str | None = None
        self._has_expired = self._has_started = False
        self._state = ""

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """Does not wait for a request to the farm that is in progress."""
        self._ended.set()

    def finish(self, patience: float, report: TargetReport, meanwhile: Callable[[], None]) -> None:
        self.close()
        while self._thread.is_alive() and not self._stop.is_set():
            self._thread.join(0.1)
        if self._stop.is_set():
            return
        self._settle(time.monotonic() + (patience or math.inf), meanwhile)
        report.pending = submissions.pending(self._staging) if self._settings.content_source else 0
        for shortfall in filter(None, [self._expired, self._crawl_errors()]):
            report.fall_short(shortfall)
        if self._failures:
            if report.pending:
                stay = counted(report.pending, "submission stays", "submissions stay")
                report.notes.append(f"{stay} pending in the staging table")
            raise self._failures[-1]
        if report.pending and not self._stop.is_set():
            tell = report.fall_short if self._settings.wait_for_crawl else report.notes.append
            tell(
                f"{counted(report.pending, 'submission is', 'submissions are')} pending, "
                f"and the content source was last seen as {self._state}; "
                "the next run checks on them"
            )

    def _crawl_errors(self) -> str | None:
        progress = self._progress() if self._settings.content_source else CrawlProgress()
        if progress.repeats:
            return "the last crawl had errors, and is repeated; see the farm's crawl log"
        if progress.errors:
            return (
                f"the last crawl counted {counted(progress.errors, 'error')}, so some changes may not have arrived; "
                "see the farm's crawl log"
            )
        return None

    def _settle(self, deadline: float, meanwhile: Callable[[], None]) -> None:
        settings, has_told = self._settings, False
        while not self._stop.is_set():
            meanwhile()
            left = self._check(is_due=not settings.wait_for_crawl)
            if self.refusal or len(self._failures) >= _TRIES_AT_THE_END or time.monotonic() >= deadline:
                return
            if not (self._failures or (left and settings.wait_for_crawl)):
                return
            if left and not has_told:
                log.warning("waiting for SharePoint to crawl %s submissions; Ctrl-C leaves them pending", f"{left:,}")
                has_told = True
            pause = min(settings.check_interval, _RETRY_SECONDS if self._failures else math.inf)
            self._stop.wait(min(pause, max(0, deadline - time.monotonic())))

    def _watch(self) -> None:
        while not self._ended.wait(self._settings.check_interval):
            self._check()

    def _check(self, is_due: bool = False) -> int:
        """Returns how many submissions are known to be pending."""
        if self.refusal:
            return 0
        try:
            left = self._advance(is_due) if self._staging.exists() else 0
        except Exception as error:
            log.debug("the crawl trigger failed: %s", describe(error))
            self._failures = [*self._failures[-_TRIES_AT_THE_END:], error]
            self.refusal = error if isinstance(error, LoginRefused | JobError) else None
            return 0
        self._failures = []
        return left

    def _advance(self, is_due: bool) -> int:
        settings, staging = self._settings, self._staging
        progress = self._progress()
        if not (name := settings.content_source):
            if not progress.content_source:  # otherwise another job tracks the crawls of this table
                self._sanitize(
                    self._change(lambda now: now if now.content_source else replace(now, crawled=now.submitted))
                )
            return 0
        if progress.content_source != name:
            progress = self._change(lambda now: watching(now, name))
        try:
            if not (submissions.pending(staging) or progress.errors):
                return 0
            progress = self._poll("status")
        finally:  # after the poll, because a crawl may have ended since the last run
            self._sanitize(progress)
        left, is_quiet = submissions.pending(staging), time.time() - progress.submitted_at >= settings.idle_duration
        is_due = is_due or is_quiet or left >= settings.trigger_size or self.is_urgent or self._has_expired
        is_due = is_due or self.may_have_narrowed
        is_wanted = (left and is_due) or (progress.errors and not self._has_started)  # the errors' cause may be fixed
        if is_wanted and not progress.was_busy and not progress.asked_at:
            self.may_have_narrowed = False  # reset first, because the crawl may miss a change that is written meanwhile
            self._poll("start")
            self._has_expired, self._has_started = False, True
        return left

    def _poll(self, action: Action) -> CrawlProgress:
        before, seen = self._progress(), self._ask(action)
        self._state = seen.state
        moment = time.time()
        asked = {"asked_at": moment} if action == "start" and seen.is_idle else {}
        return self._change(lambda now: replace(after(now, before, seen, moment), **asked))

    def _progress(self) -> CrawlProgress:
        with self._staging.read() as connection:
            return self._staging.progress(connection)

    def _change(self, change: Callable[[CrawlProgress], CrawlProgress]) -> CrawlProgress:
        with self._staging.write() as connection:
            progress = change(self._staging.progress(connection))
            self._staging.save(connection, progress)
        return progress

    def _sanitize(self, progress: CrawlProgress) -> None:
        if 0 <= time.time() - progress.sanitized_at < self._settings.sanitize_interval:
            return
        if expired := submissions.sanitize(self._staging, self._settings.expiration):
            self._has_expired = True
            self._expired = (
                f"{counted(expired.number, 'submission was', 'submissions were')} not crawled "
                f"within expiration, such as {expired.example}, "
                "and were submitted again; see the farm's crawl log"
            )
