"""Prometheus metrics."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from tvseg.api.admission import Admission, JobQueue
from tvseg.jobs.runner import JobRunner

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)
QUEUE_GAUGES: dict[str, tuple[str, Callable[[JobQueue], float]]] = {
    "tvseg_jobs_running": ("Running jobs.", lambda queue: len(queue.running)),
    "tvseg_jobs_waiting": ("Queued jobs.", lambda queue: len(queue.waiting)),
    "tvseg_memory_reserved_bytes": (
        "Estimated memory of jobs.",
        lambda queue: queue.reserved_bytes,
    ),
    "tvseg_memory_budget_bytes": ("Memory that jobs may reserve.", lambda queue: queue.max_bytes),
}


class Metrics(Collector):
    def __init__(self, admission: Admission, runner: JobRunner) -> None:
        self._queues = {"small": admission.small, "large": admission.large}
        self._runner = runner
        self._registry = registry = CollectorRegistry()
        self._requests = Counter(
            "tvseg_requests", "Finished requests.", ["route", "status"], registry=registry
        )
        self._request_seconds = Histogram(
            "tvseg_request_seconds", "Latency.", ["route"], registry=registry, buckets=BUCKETS
        )
        self._stage_seconds = Histogram(
            "tvseg_stage_seconds", "Stage durations.", ["stage"], registry=registry, buckets=BUCKETS
        )
        self._models = Gauge(
            "tvseg_model_info", "Installed models.", ["name", "sha256"], registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def record_request(
        self, route: str, status: int, seconds: float, stage_milliseconds: Mapping[str, float]
    ) -> None:
        self._requests.labels(route, status).inc()
        self._request_seconds.labels(route).observe(seconds)
        for stage, milliseconds in stage_milliseconds.items():
            self._stage_seconds.labels(stage).observe(milliseconds / 1000)

    def render_text(self, model_hashes: Mapping[str, str]) -> bytes:
        """Return all metrics in Prometheus's text format, with the installed models."""
        self._models.clear()
        for name, sha256 in model_hashes.items():
            self._models.labels(name, sha256).set(1)
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, (description, get_value) in QUEUE_GAUGES.items():
            gauge = GaugeMetricFamily(name, description, labels=["lane"])
            for queue_name, queue in self._queues.items():
                gauge.add_metric([queue_name], get_value(queue))
            yield gauge
        yield GaugeMetricFamily(
            "tvseg_memory_used_bytes", "Measured memory of the workers.", self._runner.used_bytes
        )
