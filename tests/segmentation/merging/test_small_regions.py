import numpy as np
import pytest
from skimage import measure

from tvseg.core.labels import compute_areas, label_components
from tvseg.segmentation.merging.small_regions import merge_small_regions


def test_small_region_merges_into_nearest_colour():
    labels = np.int32([[1, 1, 1, 2, 3, 3, 3]])
    for value, expected in (0.4, 1), (0.6, 2):
        planes = np.float32([[[0, 0, 0, value, 1, 1, 1]]])
        assert merge_small_regions(labels, planes, 2).tolist() == [[1, 1, 1, expected, 2, 2, 2]]


@pytest.mark.parametrize("seed", range(20))
def test_only_isolated_regions_stay_small(seed):
    rng = np.random.default_rng(seed)
    before = label_components(rng.integers(-(seed % 4), 5, (20, 25), np.int32).clip(0))
    after = merge_small_regions(before, rng.random((2, 20, 25), np.float32), 12)
    np.testing.assert_array_equal(after, measure.label(after, connectivity=2))
    assert len(np.unique(before * 1000 + after)) == len(np.unique(before))
    components = measure.label(before > 0, connectivity=2)
    small = (compute_areas(after)[after] < 12) & (before > 0)
    np.testing.assert_array_equal(
        compute_areas(after)[after[small]], np.bincount(components.flat)[components[small]]
    )


def test_merging_stops_at_min_count():
    labels = np.arange(1, 101, dtype=np.int32).reshape(10, 10)
    planes = np.random.default_rng(0).random((1, 10, 10), np.float32)
    assert merge_small_regions(labels, planes, 1000, min_count=7).max() == 7
