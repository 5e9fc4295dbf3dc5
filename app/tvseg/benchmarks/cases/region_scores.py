"""All seven region scores of a fine segmentation, against scikit-image's two."""

from collections.abc import Callable

from tvseg.benchmarks.cases.case import Baseline, BenchmarkCase, Sample, prepare_segmentation
from tvseg.core.arrays import Labels
from tvseg.evaluation.comparison import compare_segmentation
from tvseg.evaluation.ground_truth import PreparedGroundTruth


def _make_label_maps(sample: Sample) -> list[Labels]:
    return [prepare_segmentation(method="gbs", k=k)(sample)() for k in (300, 1500)]


def _prepare_ours(sample: Sample) -> Callable[[], float]:
    labels, truth = _make_label_maps(sample)
    return lambda: compare_segmentation(
        labels, [PreparedGroundTruth(truth)], boundaries=False
    ).scores["voi"]


def _prepare_scikit_image(sample: Sample) -> Callable[[], float]:
    from skimage.metrics import adapted_rand_error, variation_of_information

    labels, truth = _make_label_maps(sample)

    def compute_scores() -> float:
        adapted_rand_error(truth, labels)
        return float(variation_of_information(truth, labels).sum())

    return compute_scores


REGION_SCORES = BenchmarkCase(
    _prepare_ours, (Baseline("scikit-image", _prepare_scikit_image),), lambda _, voi: {"voi": voi}
)
