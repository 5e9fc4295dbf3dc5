import numpy as np
import pytest

from tvseg.core.tiles import Tiling

TILING = Tiling(size=20, halo=8, stride=4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 999), (999, 1), (20, 20), (21, 41), (97, 64)])
def test_tiles_are_aligned_and_cover_each_pixel_once(shape):
    image = np.arange(1, shape[0] * shape[1] + 1).reshape(shape)
    rebuilt = np.zeros_like(image)
    for tile in TILING.list_tiles(shape):
        rebuilt[tile.output_window] += image[tile.input_window][tile.crop_window]
        assert image[tile.output_window].size <= (TILING.size + TILING.stride) ** 2
        assert [axis_slice.start % TILING.stride for axis_slice in tile.input_window] == [0, 0]
    np.testing.assert_array_equal(rebuilt, image)


def test_thin_image_gets_long_tiles():
    assert len(TILING.list_tiles((1, 4000))) == len(TILING.list_tiles((4000, 1))) == 10
