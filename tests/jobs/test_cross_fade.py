from itertools import product

import numpy as np
import pytest

from tvseg.jobs.cross_fade import fade_in_core, split_strips

SIZE, FADE_WIDTH = 10, 4


def assemble(images):
    """Take the tile at (row, column) from `images[row, column]`."""
    result = np.empty_like(images[0, 0])

    def read_strips(row, column):
        extended = images[row, column, row * SIZE :, column * SIZE :]
        return split_strips(extended[: SIZE + FADE_WIDTH, : SIZE + FADE_WIDTH].copy(), (SIZE, SIZE))

    for row, column in product(*map(range, images.shape[:2])):
        window = np.s_[row * SIZE : (row + 1) * SIZE, column * SIZE : (column + 1) * SIZE]
        result[window] = images[row, column][window]
        fade_in_core(result[window], row, column, read_strips)
    return result


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_tiles_that_disagree_are_interpolated_bilinearly(dtype):
    values = np.array([[0, 250], [125, 25]])
    images = np.broadcast_to(values[..., None, None, None], (2, 2, 20, 20, 1)).astype(dtype)
    ramp = np.interp(np.arange(20), [SIZE - 1, SIZE + FADE_WIDTH], [0, 1])
    weights = np.stack([1 - ramp, ramp], 1)
    np.testing.assert_allclose(assemble(images)[..., 0], weights @ values @ weights.T, atol=1e-4)


def test_tiles_that_agree_are_unchanged_with_any_nodata_value():
    image = np.random.default_rng(0).random((22, 31, 2), np.float32)
    image[11], image[:, 12], image[13] = np.nan, -np.inf, np.finfo(np.float32).min
    np.testing.assert_array_equal(assemble(np.broadcast_to(image, (3, 4, *image.shape))), image)
