import numpy as np
import pytest
from scipy.ndimage import binary_dilation
from skimage import data, feature

from tvseg.core.planar_image import PlanarImage
from tvseg.errors import BadOption
from tvseg.jobs.options import parse_edges_job
from tvseg.segmentation import edges as module
from tvseg.segmentation.edges import EdgeParams, detect_edges


def run_canny(planes, scale=1, valid=None, **options):
    image = PlanarImage(np.array(planes, np.float32))
    return detect_edges(
        image, EdgeParams(**options), tuple(scale * side for side in image.shape), valid
    )


def make_step(height, bands=1):
    planes = np.zeros((bands, 20, 40))
    planes[-1, :, 20:] = height
    return planes


def test_edge_map_matches_scikit_image():
    grey = data.camera() / 255
    actual = run_canny([grey], high=0.2, low=0.1)
    gain = 2  # The Sobel response to a unit step, after a blur of sigma 1.5.
    expected = feature.canny(grey, 1.5, 0.1 * gain, 0.2 * gain, mode="reflect")
    assert binary_dilation(expected)[actual].mean() > 0.95
    assert binary_dilation(actual)[expected].mean() > 0.95


@pytest.mark.parametrize("sigma", [0, 0.3, 1.5, 4])
@pytest.mark.parametrize("bands", [1, 3, 7])
def test_threshold_is_step_height_in_any_band(sigma, bands):
    assert run_canny(make_step(0.31, bands), high=0.3, sigma=sigma).sum() == 20
    assert not run_canny(make_step(0.29, bands), high=0.3, sigma=sigma).any()


@pytest.mark.parametrize(("height", "pixels"), [(0, 0), (0.01, 0), (0.04, 20), (1, 20), (100, 20)])
def test_default_threshold_follows_contrast(height, pixels):
    edge_map = run_canny(make_step(height))
    assert edge_map.sum() == edge_map[:, 19:21].sum() == pixels


def test_upsampled_edges_stay_thin():
    edge_map = run_canny(make_step(0.5), scale=4)
    assert edge_map.sum() == edge_map[:, 78:82].sum() == 80


def test_masked_pixels_have_no_edges():
    valid = np.indices((20, 40))[0] < 10
    assert np.array_equal(run_canny(make_step(0.5), valid=valid), run_canny(make_step(0.5)) & valid)


def test_low_above_high_is_rejected():
    with pytest.raises(BadOption, match="must not exceed"):
        parse_edges_job({"low": 0.5, "high": 0.2})


def test_row_blocks_do_not_change_result(monkeypatch):
    planes = data.astronaut().transpose(2, 0, 1).copy() / 255
    monkeypatch.setattr(module, "BLOCK_PIXELS", 10**9)
    whole = run_canny(planes)
    monkeypatch.setattr(module, "BLOCK_PIXELS", 1)
    assert np.array_equal(run_canny(planes), whole)
