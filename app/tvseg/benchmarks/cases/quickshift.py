"""`quickshift` at kernel_size 5, max_dist 10 and ratio 0.5, as the method's own clusters."""

from collections.abc import Callable

from tvseg.benchmarks.cases.case import Baseline, BenchmarkCase, Sample, prepare_segmentation
from tvseg.benchmarks.cases.fidelity import compute_agreement, score_against_ground_truth
from tvseg.core.arrays import Array

SETTING = {"kernel_size": 5, "max_dist": 10, "ratio": 0.5}


def _prepare_scikit_image(sample: Sample) -> Callable[[], Array]:
    from skimage.segmentation import quickshift

    return lambda: quickshift(sample.rgb, **SETTING)


QUICKSHIFT = BenchmarkCase(
    prepare_segmentation(method="quickshift", connected=False, min_size=1, **SETTING),
    (Baseline("scikit-image", _prepare_scikit_image, slow=True),),
    score_against_ground_truth(),
    compute_agreement,
)
