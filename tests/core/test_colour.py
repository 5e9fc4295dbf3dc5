import numpy as np
import pytest
from skimage.color import rgb2lab, rgb2luv

from tvseg.core.colour import convert_to_lab, convert_to_luv
from tvseg.core.planar_image import PlanarImage

LEVELS = np.r_[0:16, 16:256:6, 255] / 255
CUBE = np.stack(np.meshgrid(LEVELS, LEVELS, LEVELS)).reshape(3, len(LEVELS), -1).astype(np.float32)


@pytest.mark.parametrize(
    ("convert", "reference"), [(convert_to_lab, rgb2lab), (convert_to_luv, rgb2luv)]
)
def test_colour_cube_matches_scikit_image(convert, reference):
    expected = reference(CUBE.astype(float), channel_axis=0)
    np.testing.assert_allclose(convert(PlanarImage(CUBE, colour=True)), expected, atol=0.02)


@pytest.mark.parametrize("convert", [convert_to_lab, convert_to_luv])
def test_other_bands_are_scaled_and_input_is_unchanged(convert):
    planes = np.random.default_rng(0).random((5, 4, 7), np.float32)
    before = planes.copy()
    np.testing.assert_allclose(convert(PlanarImage(planes)), 100 * before)
    np.testing.assert_allclose(convert(PlanarImage(planes, colour=True))[3:], 100 * before[3:])
    np.testing.assert_array_equal(planes, before)


@pytest.mark.parametrize("convert", [convert_to_lab, convert_to_luv])
def test_out_of_gamut_values_stay_bounded(convert):
    assert np.abs(convert(PlanarImage(CUBE * 1.1 - 0.05, colour=True))).max() < 200
