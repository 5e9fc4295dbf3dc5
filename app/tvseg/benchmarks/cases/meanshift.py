"""`meanshift` against EDISON's exact segmentation, and against OpenCV's filter alone."""

import subprocess
from collections.abc import Callable
from io import BytesIO

import cv2
import numpy as np

from tvseg.benchmarks.cases.case import (
    Baseline,
    BenchmarkCase,
    Sample,
    Setup,
    TimedResult,
    prepare_segmentation,
)
from tvseg.benchmarks.cases.fidelity import compute_agreement, score_against_ground_truth
from tvseg.core.arrays import Array

SPATIAL, RANGE, MIN_SIZE = 7, 6.5, 20
WIDE_SPATIAL, WIDE_RANGE = 8, 16

# EDISON's wrapper needs NumPy 1, so it runs in another interpreter, which times itself.
EDISON_SCRIPT = f"""
import io, sys, time, numpy, pymeanshift
rgb, output = numpy.load(io.BytesIO(sys.stdin.buffer.read())), io.BytesIO()
start = time.perf_counter()
labels = pymeanshift.segment(rgb, {SPATIAL}, {RANGE}, {MIN_SIZE}, pymeanshift.SPEEDUP_NO)[1]
numpy.savez(output, seconds=time.perf_counter() - start, labels=labels)
sys.stdout.buffer.write(output.getvalue())
"""


def _prepare_edison(sample: Sample) -> Callable[[], TimedResult]:
    command, image = [str(sample.setup.edison_python), "-c", EDISON_SCRIPT], BytesIO()
    np.save(image, sample.rgb)

    def call() -> TimedResult:
        output = np.load(BytesIO(subprocess.check_output(command, input=image.getvalue())))
        return TimedResult(output["labels"], float(output["seconds"]))

    return call


def _get_edison_install_hint(setup: Setup) -> str | None:
    if not setup.edison_python:
        return "pass --edison-python"
    probe = subprocess.run([setup.edison_python, "-c", "import pymeanshift"], capture_output=True)
    return "--edison-python cannot import pymeanshift" if probe.returncode else None


def _prepare_opencv(sample: Sample) -> Callable[[], Array]:
    return lambda: cv2.pyrMeanShiftFiltering(sample.rgb, WIDE_SPATIAL, WIDE_RANGE)


MEANSHIFT = BenchmarkCase(
    prepare_segmentation(
        method="meanshift", spatial_radius=SPATIAL, range_radius=RANGE, min_size=MIN_SIZE
    ),
    (Baseline("EDISON, exact", _prepare_edison, _get_edison_install_hint, slow=True),),
    score_against_ground_truth("covering"),
    compute_agreement,
)
MEANSHIFT_WIDE = BenchmarkCase(
    prepare_segmentation(
        method="meanshift", spatial_radius=WIDE_SPATIAL, range_radius=WIDE_RANGE, min_size=MIN_SIZE
    ),
    (Baseline("OpenCV, filter alone", _prepare_opencv, slow=True, comparable=False),),
)
