"""The metrics for Prometheus."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from indexfeed.model.content.no_text import CAUSES
from indexfeed.model.errors import LedgerError
from indexfeed.service.service import Service
from indexfeed.service.views.health import DirectoryView, SourceView, job_view

_SOURCE_COUNTS = {
    "documents": ("documents", "Documents in the index."),
    "failed": ("failures", "Documents and scopes that failed."),
    "held": ("held_deletes", "Deletes that wait for approval."),
    "hidden": ("hidden_documents", "Documents that nobody may read for now."),
    "pending": ("pending_documents", "Documents that the target has not confirmed."),
}
_DIRECTORY_COUNTS = {
    "memberships": ("memberships", "Memberships in its last answer."),
    "held": ("held_deletes", "Lost memberships that wait for approval."),
}


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self.registry = CollectorRegistry()
        self.requests = Histogram(
            "indexfeed_http_request_seconds",
            "The time taken to answer a request.",
            ["route", "status"],
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        service = self._service
        ended = CounterMetricFamily("indexfeed_runs", "Runs that this service has ended.", labels=["status"])
        for status in ("ok", "partial", "failed", "stopped"):
            ended.add_metric([status], service.ended_runs[status])
        yield ended
        states = [run.record.state for run in service.dispatcher.runs]
        counts = {state: states.count(state) for state in ("queued", "running", "paused")}
        yield _gauge("indexfeed_open_runs", "Runs that have not ended.", "state", counts)
        try:
            view = job_view(service)
        except LedgerError:
            yield GaugeMetricFamily("indexfeed_ledger_up", "Whether the ledger answers.", 0)
        else:
            yield GaugeMetricFamily("indexfeed_ledger_up", "Whether the ledger answers.", 1)
            is_up = view.target.health != "failed"
            yield GaugeMetricFamily("indexfeed_target_up", "Whether the target answers, and has its index.", is_up)
            yield from _of("source", view.sources, _SOURCE_COUNTS)
            ages = {source.name: _age(source.last_complete_run) for source in view.sources}
            text = "Seconds since a run last read all of it, and so found its deletes."
            yield _gauge("indexfeed_source_last_complete_run_age_seconds", text, "source", ages)
            yield _without_text(view.sources)
            yield from _of("directory", view.directories, _DIRECTORY_COUNTS)
        yield GaugeMetricFamily(
            "indexfeed_job_file_ok", "Whether the job file on disk is valid and in use.", not service.job.fault
        )


def _of(kind: str, views: Sequence[SourceView | DirectoryView], counts: dict[str, tuple[str, str]]) -> Iterator[Metric]:
    ages = {view.name: _age(view.last_good_run) for view in views}
    yield _gauge(
        f"indexfeed_{kind}_last_good_run_age_seconds", "Seconds since it was last read to its end.", kind, ages
    )
    failed = {view.name: view.health == "failed" for view in views}
    yield _gauge(f"indexfeed_{kind}_last_run_failed", "Whether a run's or its follower's failure stands.", kind, failed)
    healthy = {view.name: view.health == "ok" for view in views}
    yield _gauge(f"indexfeed_{kind}_healthy", "Whether it has run, and nothing of it needs attention.", kind, healthy)
    live = {view.name: view.live for view in views if view.live}
    following = {name: one.state in ("following", "behind") for name, one in live.items()}
    yield _gauge(f"indexfeed_{kind}_following", "Whether its follower sees every change.", kind, following)
    lags = {name: one.lag for name, one in live.items()}
    yield _gauge(f"indexfeed_{kind}_lag_seconds", "How long its oldest known change has waited.", kind, lags)
    for count, (name, text) in counts.items():
        yield _gauge(f"indexfeed_{kind}_{name}", text, kind, {view.name: getattr(view, count) for view in views})


def _without_text(sources: Sequence[SourceView]) -> Metric:
    name, text = "indexfeed_source_documents_without_text", "Documents whose text is missing."
    gauge = GaugeMetricFamily(name, text, labels=["source", "cause"])
    for source in sources:
        for cause in CAUSES:
            gauge.add_metric([source.name, cause], source.no_text.get(cause, 0))
    return gauge


def _gauge(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(name, text, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


def _age(moment: str | None) -> float:
    """Seconds since `moment`. Infinite if there was none, so that an alert on the age covers that case too."""
    return max(0, round(time.time() - datetime.fromisoformat(moment).timestamp())) if moment else math.inf
