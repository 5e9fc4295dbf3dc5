"""`cae_structure`, against the rolling guidance filter (Zhang et al. 2014) at its defaults."""

from collections.abc import Callable

import cv2

from tvseg.benchmarks.cases.case import Baseline, BenchmarkCase, Sample, prepare_smoothing
from tvseg.benchmarks.cases.gbs import get_contrib_install_hint
from tvseg.core.arrays import Array


def _prepare_rolling_guidance(sample: Sample) -> Callable[[], Array]:
    return lambda: getattr(cv2, "ximgproc").rollingGuidanceFilter(sample.rgb)  # noqa: B009


CAE_STRUCTURE = BenchmarkCase(
    prepare_smoothing(smoother="cae_structure"),
    (
        Baseline(
            "OpenCV rolling guidance",
            _prepare_rolling_guidance,
            get_contrib_install_hint,
            comparable=False,
        ),
    ),
)
