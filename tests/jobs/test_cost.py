"""TVSEG_COST_PIXELS sets the size of the images whose peak memory is measured."""

import os
import sys
from functools import partial

import numpy as np
import pytest

from tests.jobs.cost_cases import SMALL_PIXEL_COUNT, Case, encode_tiff, list_cases, measure_cost
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.job_cost import estimate_job_cost
from tvseg.jobs.memory_limit import MB
from tvseg.jobs.spec import JobSpec
from tvseg.jobs.warmup import warm_up
from tvseg.jobs.worker_factory import WorkerFactory

PIXEL_COUNT = int(os.environ.get("TVSEG_COST_PIXELS", 100_000))
FIXED_BYTES = 8 * MB
"""Buffers that do not grow with the image. The allowance of each worker covers them."""


@pytest.fixture(scope="module")
def worker_factory(server):
    """Depends on `server` to fill the kernel cache: compiling would fragment the heap."""
    factory = WorkerFactory(warm_up)
    yield factory
    factory.close()


def measure_in_new_worker(factory, case, pixel_count=PIXEL_COUNT):
    """Return the estimated and the peak bytes of `case`."""
    spec, worker = case.make_spec(pixel_count), factory.start_worker()
    try:
        worker.channel.send(partial(measure_cost, case.make_spec(SMALL_PIXEL_COUNT), spec))
        result, error = worker.channel.receive()
    finally:
        worker.terminate()
    assert error is None
    measured, reserved_bytes = result
    return estimate_job_cost(spec).bytes + reserved_bytes, measured.bytes


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
@pytest.mark.parametrize("case", list_cases(), ids=str)
def test_estimate_bounds_peak_memory(worker_factory, case):
    estimated_bytes, peak_bytes = measure_in_new_worker(worker_factory, case)
    assert peak_bytes <= estimated_bytes + FIXED_BYTES


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
def test_estimate_is_near_peak_memory_of_photo(worker_factory):
    case = Case("segment", "photo", {"method": "gbs"})
    estimated_bytes, peak_bytes = measure_in_new_worker(worker_factory, case, 2_000_000)
    assert peak_bytes <= estimated_bytes <= 2 * peak_bytes


def estimate(operation, shape=(400, 300, 3), truth_pages=0, **options):
    layout = {"photometric": "minisblack", "compression": "zlib"}
    uploads = {"image": [encode_tiff(np.zeros(shape, "u1"), planarconfig="contig", **layout)]}
    if truth_pages:
        uploads["truth"] = [encode_tiff(np.zeros((truth_pages, *shape[:2]), "u1"), **layout)]
    return estimate_job_cost(JobSpec(operation, options, InputFiles(uploads)))


@pytest.mark.parametrize(("operation", "options"), [("segment", {"method": "gbs"}), ("smooth", {})])
def test_max_side_lowers_estimate_and_bands_raise_it(operation, options):
    full = estimate(operation, **options)
    downsampled = estimate(operation, max_side=50, **options)
    many_bands = estimate(operation, (400, 300, 12), **options)
    assert downsampled.bytes < full.bytes < many_bands.bytes
    assert downsampled.seconds < full.seconds < many_bands.seconds


@pytest.mark.parametrize(
    ("operation", "common", "cheap", "expensive"),
    [
        ("smooth", {}, {"strength": 1}, {"strength": 10}),
        ("segment", {"method": "ncut"}, {}, {"superpixels": 5000}),
        ("segment", {"method": "gbs"}, {"regions": 5}, {"regions": 20_000}),
        ("evaluate", {}, {"truth_pages": 1}, {"truth_pages": 30}),
    ],
)
def test_expensive_option_raises_estimated_time(operation, common, cheap, expensive):
    cheap_cost, expensive_cost = (estimate(operation, **common, **o) for o in (cheap, expensive))
    assert expensive_cost.seconds > 3 * cheap_cost.seconds
