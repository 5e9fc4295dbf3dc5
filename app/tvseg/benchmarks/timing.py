"""Times the implementations of one case in alternation, so that system noise affects all alike."""

import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from time import perf_counter
from typing import Any

from tvseg.benchmarks.cases.case import (
    Baseline,
    BenchmarkCase,
    Metrics,
    Prepare,
    Sample,
    TimedResult,
)

MAX_REPEATS = 9
TIME_BUDGET_SECONDS = 0.2
"""An implementation is not repeated on an image once its runs add up to this."""
SECOND_RUN_BUDGET_SECONDS = 4
"""The larger budget for a second run: page faults on fresh memory slow the first."""
WARM_UP_SIDE = 96


@dataclass(frozen=True)
class Measurement:
    """The time and metrics of one implementation, as means over the images."""

    name: str
    milliseconds: float | None = None
    fidelity: Metrics = field(default_factory=dict)
    note: str | None = None
    """Why the implementation was skipped."""


@dataclass(frozen=True)
class BenchmarkResult:
    job: str
    size: str
    pixel_count: int
    image_count: int
    ours: Measurement
    baselines: list[Measurement] = field(default_factory=list)
    peak_bytes_per_pixel: float | None = None


def run_case(
    job: str, case: BenchmarkCase, size: str, samples: Sequence[Sample]
) -> BenchmarkResult:
    """Measure tvseg and each available baseline of `case` on `samples`, which have one `size`."""
    first = samples[0]
    pixel_count = first.rgb[..., 0].size
    if install_hint := case.get_install_hint():
        absent = Measurement("tvseg", note=f"absent: {install_hint}")
        return BenchmarkResult(job, size, pixel_count, len(samples), absent)
    reasons = {each.name: _get_skip_reason(each, size, first) for each in case.baselines}
    baselines = [baseline for baseline in case.baselines if not reasons[baseline.name]]
    implementations = [case.ours, *(baseline.prepare for baseline in baselines)]
    crop = replace(first, rgb=first.rgb[:WARM_UP_SIDE, :WARM_UP_SIDE].copy(), truths=())
    for prepare in implementations:
        prepare(crop)()

    seconds, metrics = [], []
    for sample in samples:
        best_seconds, results = _time_in_alternation(implementations, sample)
        seconds.append(best_seconds)
        metrics.append(_compute_metrics(case, baselines, sample, results))
    ours, *measured = (
        Measurement(
            name,
            1000 * fmean(row[index] for row in seconds),
            _average_metrics([row[index] for row in metrics]),
        )
        for index, name in enumerate(["tvseg", *(baseline.name for baseline in baselines)])
    )
    # Traced last, so that tvseg gets no extra warm-up run.
    peak = _trace_peak_bytes(case.ours(first)) / pixel_count if case.in_process else None
    skipped = [Measurement(name, note=reason) for name, reason in reasons.items() if reason]
    return BenchmarkResult(job, size, pixel_count, len(samples), ours, measured + skipped, peak)


def _get_skip_reason(baseline: Baseline, size: str, sample: Sample) -> str | None:
    if install_hint := baseline.get_install_hint(sample.setup):
        return f"absent: {install_hint}"
    return "too slow at this size" if baseline.slow and size == "12mp" else None


def _time_in_alternation(
    implementations: Sequence[Prepare], sample: Sample
) -> tuple[list[float], list[Any]]:
    """Return the minimum time in seconds and the result of each implementation."""
    calls = [prepare(sample) for prepare in implementations]
    seconds: list[list[float]] = [[] for _ in calls]
    results: list[Any] = [None] * len(calls)
    for repetition in range(MAX_REPEATS):
        budget = SECOND_RUN_BUDGET_SECONDS if repetition == 1 else TIME_BUDGET_SECONDS
        for index, call in enumerate(calls):
            if sum(seconds[index]) < budget:
                timed = _time_call(call)
                seconds[index].append(timed.seconds)
                results[index] = timed.result
    return [min(runs) for runs in seconds], results


def _time_call(call: Callable[[], Any]) -> TimedResult:
    start = perf_counter()
    result = call()
    seconds = perf_counter() - start
    return result if isinstance(result, TimedResult) else TimedResult(result, seconds)


def _trace_peak_bytes(call: Callable[[], Any]) -> int:
    """Return the peak of arrays and Python objects. Native scratch memory is not traced."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _compute_metrics(
    case: BenchmarkCase, baselines: Sequence[Baseline], sample: Sample, results: Sequence[Any]
) -> list[Metrics]:
    ours, *baseline_results = results
    return [case.quality(sample, ours)] + [
        case.quality(sample, result) | case.agreement(ours, result) if baseline.comparable else {}
        for baseline, result in zip(baselines, baseline_results, strict=True)
    ]


def _average_metrics(per_image: Sequence[Metrics]) -> Metrics:
    """Return the mean of each metric that every image has."""
    names = [name for name in per_image[0] if all(name in metrics for metrics in per_image)]
    return {name: fmean(metrics[name] for metrics in per_image) for name in names}
