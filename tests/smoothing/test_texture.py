import numpy as np
import pytest
from scipy.ndimage import median_filter

from tvseg.smoothing.texture import SPACINGS, attenuate_texture


def attenuate_copy(planes, fraction):
    planes = planes.astype(np.float32)
    attenuate_texture(planes, fraction)
    return planes


@pytest.mark.parametrize("shape", [(3, 37, 50), (1, 20, 5), (3, 1, 30), (1, 1, 1)])
def test_medians_match_scipy(shape):
    planes = np.random.default_rng(0).random(shape)
    brightness = planes.mean(0)
    for spacing in SPACINGS:
        taps = (np.arange(2 * spacing + 1) % spacing == 0)[None]
        vertical_median = median_filter(brightness, footprint=taps.T, mode="nearest")
        brightness += 0.3 * (
            median_filter(vertical_median, footprint=taps, mode="nearest") - brightness
        )
    expected = (planes + brightness - planes.mean(0)).clip(0, 1)
    np.testing.assert_allclose(attenuate_copy(planes, 0.3), expected, atol=1e-6)


def test_slanted_edge_is_preserved_and_thin_line_is_attenuated():
    rows, columns = np.indices((60, 80))
    edge = np.where(columns > 20 + rows / 2, 0.75, 0.25)[None]
    np.testing.assert_array_equal(attenuate_copy(edge, 0.5), edge)
    line = np.where(columns == 40, 0.75, 0.25)[None]
    assert np.ptp(attenuate_copy(line, 0.5)) == pytest.approx(0.5 / 8)
