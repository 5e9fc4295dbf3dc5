"""`instances` and `membranes` against the scikit-image recipes, on generated cells.

A recipe is given the diameter and the polarity. Our methods estimate both, within the timed call.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from tvseg.benchmarks.cases.case import Baseline, BenchmarkCase, Metrics, Sample
from tvseg.benchmarks.cell_images import make_membranes, make_nuclei
from tvseg.core.arrays import Array, Labels, Shape
from tvseg.jobs.array_api import score, segment

DIAMETER = 24
"""In pixels: typical of nuclei under a 20x objective."""

MEMBRANE_DEPTH = 0.05
IMAGE_FACTORIES = {"instances": make_nuclei, "membranes": make_membranes}


def segment_nuclei_by_recipe(grey: Array) -> Array:
    """Gaussian, Otsu's threshold, distance transform, peaks, watershed."""
    from scipy import ndimage
    from skimage import feature, filters, segmentation

    smoothed = filters.gaussian(grey, 1)
    mask = smoothed > filters.threshold_otsu(smoothed)
    distance = ndimage.distance_transform_edt(mask)
    peaks = feature.peak_local_max(distance, DIAMETER // 3, exclude_border=False)
    markers = np.zeros(grey.shape, np.int32)
    markers[*peaks.T] = np.arange(1, len(peaks) + 1)
    return np.asarray(segmentation.watershed(-distance, markers, mask=mask))


def segment_membranes_by_recipe(grey: Array) -> Array:
    """Gaussian, h-minima, watershed."""
    from skimage import filters, measure, morphology, segmentation

    smoothed = filters.gaussian(grey, 2)
    markers = measure.label(morphology.h_minima(smoothed, MEMBRANE_DEPTH))
    return np.asarray(segmentation.watershed(smoothed, markers))


@lru_cache(maxsize=1)
def _make_image(method: str, shape: Shape) -> tuple[Array, Labels]:
    return IMAGE_FACTORIES[method](shape, DIAMETER)


def _make_case(method: str, recipe: Callable[[Array], Array], score_name: str) -> BenchmarkCase:
    def prepare(function: Callable[[Array], Array], sample: Sample) -> Callable[[], Array]:
        return partial(function, _make_image(method, sample.rgb.shape[:2])[0])

    def score_labels(sample: Sample, labels: Array) -> Metrics:
        truth = _make_image(method, sample.rgb.shape[:2])[1]
        return {score_name: score(labels, truth)[score_name]}

    baseline = Baseline("scikit-image", partial(prepare, recipe), slow=True)
    return BenchmarkCase(
        partial(prepare, partial(segment, method=method)), (baseline,), score_labels
    )


INSTANCES = _make_case("instances", segment_nuclei_by_recipe, "instance_f1")
MEMBRANES = _make_case("membranes", segment_membranes_by_recipe, "adapted_rand_error")
