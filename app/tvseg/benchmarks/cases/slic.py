"""`slic` with 400 superpixels at compactness 10."""

import platform
from collections.abc import Callable

from tvseg.benchmarks.cases.case import (
    Baseline,
    BenchmarkCase,
    Sample,
    prepare_segmentation,
    require_module,
)
from tvseg.benchmarks.cases.fidelity import score_against_ground_truth
from tvseg.core.arrays import Array

SUPERPIXELS, COMPACTNESS = 400, 10


def _prepare_scikit_image(sample: Sample) -> Callable[[], Array]:
    from skimage.segmentation import slic

    return lambda: slic(sample.rgb, SUPERPIXELS, COMPACTNESS)


def _prepare_fast_slic(sample: Sample) -> Callable[[], Array]:
    from fast_slic import Slic
    from fast_slic.avx2 import SlicAvx2

    fastest = SlicAvx2 if platform.machine() in ("x86_64", "AMD64") else Slic
    # A new instance per call: it would start from the centres of its last call.
    return lambda: fastest(SUPERPIXELS, compactness=COMPACTNESS, num_threads=1).iterate(sample.rgb)


SLIC = BenchmarkCase(
    prepare_segmentation(method="slic", superpixels=SUPERPIXELS, compactness=COMPACTNESS),
    (
        Baseline("scikit-image", _prepare_scikit_image, slow=True),
        Baseline(
            "fast-slic",
            _prepare_fast_slic,
            require_module("fast_slic", "--no-build-isolation fast-slic"),
        ),
    ),
    score_against_ground_truth("asa", "boundary_recall_2px"),
)
