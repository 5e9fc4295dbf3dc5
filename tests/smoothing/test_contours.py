import numpy as np
import pytest
from scipy import ndimage

from tvseg.smoothing import contours
from tvseg.smoothing.contours import label_objects
from tvseg.smoothing.half_resolution import downsample_planes, pad_to_even_size, upsample_regions


def make_ridge_with_gap():
    logits = np.tile(4 - np.abs(np.arange(60) - 29.5), (40, 1)).clip(-6).astype(np.float32)
    logits[18:22] = np.minimum(logits[18:22], -5)
    return logits


def test_gap_in_a_boundary_is_closed():
    labels = label_objects(make_ridge_with_gap(), np.zeros((1, 40, 60), np.float32), -1)
    assert labels.max() == 2
    assert (labels[:, :20] == 1).all()
    assert (labels[:, 40:] == 2).all()


@pytest.mark.parametrize("distance", [0, 3])
def test_two_regions_merge_at_the_documented_cost(distance):
    logits = np.tile(np.float32([-5, -1, -2, -6]), (100, 1))
    features = np.tile(np.float32([0, 0, distance, distance]), (1, 100, 1))
    area = 200 / contours.AREA_UNIT
    cost = np.log(1 / (1 + np.e) + contours.PROBABILITY_OFFSET) + contours.WEIGHTS @ np.log(
        [area / 2, distance**2 + contours.DISTANCE_OFFSET]
    )
    assert [label_objects(logits, features, cost + step).max() for step in (-0.01, 0.01)] == [2, 1]


def test_downsampling_takes_block_means_after_padding():
    planes = pad_to_even_size(np.random.default_rng(0).random((2, 5, 7), np.float32))
    expected = planes.reshape(2, 3, 2, 4, 2).mean((2, 4))
    np.testing.assert_allclose(downsample_planes(planes), expected, atol=1e-6)


def test_upsampling_within_one_region_is_bilinear():
    large = np.random.default_rng(0).random((2, 8, 12), np.float32)
    small = downsample_planes(large)
    expected = ndimage.zoom(small, (1, 2, 2), order=1, mode="nearest", grid_mode=True)
    result = upsample_regions(small, np.ones((4, 6), np.int32), small, large)
    np.testing.assert_allclose(result, expected, atol=1e-6)


def test_upsampling_restores_a_boundary_to_the_pixel():
    rows, columns = np.indices((40, 40))
    large = (rows + 0.3 * columns > 22).astype(np.float32)[None]
    small = downsample_planes(large)
    values = (small > 0.5).astype(np.float32)
    result = upsample_regions(values, values[0].astype(np.int32) + 1, small, large)
    np.testing.assert_array_equal(result, large)
