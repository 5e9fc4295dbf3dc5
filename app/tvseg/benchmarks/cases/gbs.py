"""`gbs` at k 300, sigma 0.8 and min_size 20."""

from collections.abc import Callable

import cv2

from tvseg.benchmarks.cases.case import Baseline, BenchmarkCase, Sample, Setup, prepare_segmentation
from tvseg.benchmarks.cases.fidelity import compute_agreement, score_against_ground_truth
from tvseg.core.arrays import Array

K, SIGMA, MIN_SIZE = 300, 0.8, 20


def prepare_felzenszwalb(sample: Sample) -> Callable[[], Array]:
    from skimage.segmentation import felzenszwalb

    return lambda: felzenszwalb(sample.rgb, K, SIGMA, MIN_SIZE)


def _prepare_opencv(sample: Sample) -> Callable[[], Array]:
    segmenter = getattr(cv2, "ximgproc").segmentation.createGraphSegmentation(SIGMA, K, MIN_SIZE)  # noqa: B009
    return lambda: segmenter.processImage(sample.rgb)


def get_contrib_install_hint(_: Setup) -> str | None:
    return None if hasattr(cv2, "ximgproc") else "pip install opencv-contrib-python-headless"


GBS = BenchmarkCase(
    prepare_segmentation(method="gbs", k=K, sigma=SIGMA, min_size=MIN_SIZE),
    (
        Baseline("scikit-image", prepare_felzenszwalb, slow=True),
        Baseline("OpenCV, 4 neighbours", _prepare_opencv, get_contrib_install_hint),
    ),
    score_against_ground_truth("covering"),
    compute_agreement,
)
