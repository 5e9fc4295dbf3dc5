import numpy as np
import pytest
from scipy import ndimage
from skimage import morphology, segmentation
from skimage.measure import label

from tests.segmentation.partitions import is_same_partition
from tvseg.segmentation.watershed import (
    compute_gradient_magnitude,
    flood_from_markers,
    label_basins,
)


def make_elevation(seed, shape=(70, 90)):
    return ndimage.gaussian_filter(np.random.default_rng(seed).random(shape, np.float32) ** 8, 1.5)


def test_gradient_matches_scipy_sobel():
    planes = np.random.default_rng(0).random((3, 150, 40), np.float32)
    squares = sum(ndimage.sobel(plane, axis) ** 2 for plane in planes for axis in (0, 1))
    np.testing.assert_allclose(compute_gradient_magnitude(planes), np.sqrt(squares), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_basins_match_scikit_image(seed):
    assert is_same_partition(
        label_basins(make_elevation(seed)), segmentation.watershed(make_elevation(seed))
    )


@pytest.mark.parametrize("seed", range(10))
def test_plateaus_give_one_connected_basin_per_minimum(seed):
    elevation = np.floor(make_elevation(seed) * 15)
    minima = label(morphology.local_minima(elevation, connectivity=1), connectivity=1)
    actual = label_basins(elevation)
    assert actual.max() == minima.max() == label(actual, connectivity=1).max()
    assert is_same_partition(actual[minima > 0], minima[minima > 0])


def test_marker_flooding_matches_scikit_image():
    markers = np.zeros((70, 90), np.int32)
    markers[10::25, 10::25] = np.arange(1, 13).reshape(3, 4)
    markers[60:, :20] = 3
    agreed = flood_from_markers(make_elevation(0), markers) == segmentation.watershed(
        make_elevation(0), markers
    )
    assert agreed.mean() > 0.99
