"""`tvseg.measure` on three channels, against `regionprops_table` for the columns that both have."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tvseg.benchmarks.cases.case import Baseline, BenchmarkCase, Metrics, Sample
from tvseg.benchmarks.formats import make_label_map
from tvseg.core.arrays import Labels
from tvseg.jobs.array_api import measure
from tvseg.measurement.properties import Table

PROPERTIES = (
    *("label", "area", "bbox", "centroid", "perimeter", "eccentricity", "solidity"),
    *("axis_major_length", "axis_minor_length"),
    *("intensity_mean", "intensity_std", "intensity_min", "intensity_max"),
)
MIN_MEAN_AREA = 19
"""In pixels. It limits the region count of images below 2 megapixels."""


def _make_labels(region_count: int, sample: Sample) -> Labels:
    height, width, _ = sample.rgb.shape
    return make_label_map((width, height), min(region_count, height * width // MIN_MEAN_AREA))


def _prepare_ours(region_count: int, sample: Sample) -> Callable[[], Table]:
    return partial(measure, sample.rgb, _make_labels(region_count, sample))


def _prepare_scikit_image(region_count: int, sample: Sample) -> Callable[[], Table]:
    from skimage.measure import regionprops_table

    return partial(regionprops_table, _make_labels(region_count, sample), sample.rgb, PROPERTIES)


def _compare_tables(ours: Table, theirs: Table) -> Metrics:
    return {"max_error": float(max(np.abs(ours[name] - theirs[name]).max() for name in theirs))}


def _make_case(region_count: int) -> BenchmarkCase:
    baseline = Baseline("scikit-image", partial(_prepare_scikit_image, region_count), slow=True)
    return BenchmarkCase(
        partial(_prepare_ours, region_count),
        (baseline,),
        lambda _, table: {"regions": len(table["label"])},
        _compare_tables,
    )


MEASURE_300, MEASURE_100K = _make_case(300), _make_case(100_000)
