import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from skimage import data

from tvseg.core.labels import renumber_labels
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation import flat as module
from tvseg.segmentation.flat import FlatParams, flat
from tvseg.smoothing.tv import TVParams, smooth_tv

RULES = {
    "l1": lambda step: np.abs(step).sum(-1) <= 0.6,
    "vote": lambda step: np.median(np.abs(step), -1) <= 0.2,
    "scalar": lambda step: np.abs(step @ (0.299, 0.587, 0.114)) <= 0.1,
}


def run_flat(planes, valid=None, **options):
    image = PlanarImage(np.array(planes, np.float32), len(planes) >= 3, valid)
    return flat(image, FlatParams(**{"min_size": 1} | options))


@pytest.mark.parametrize(("rule", "tolerance"), [("l1", 0.6), ("vote", 0.2), ("scalar", 0.1)])
@pytest.mark.parametrize("shape", [(1, 30), (30, 1), (17, 13)])
def test_components_match_scipy(monkeypatch, rule, tolerance, shape):
    monkeypatch.setattr(module, "BLOCK_SAMPLES", 100)
    planes = np.random.default_rng(0).random((3, *shape))
    colours, coordinates = planes.reshape(3, -1).T, np.argwhere(np.ones(shape))
    is_linked = RULES[rule](colours[:, None] - colours) & (
        abs(coordinates[:, None] - coordinates).sum(-1) == 1
    )
    expected = 1 + connected_components(csr_array(is_linked))[1].reshape(shape)
    assert np.array_equal(
        run_flat(planes, rule=rule, tolerance=tolerance), renumber_labels(expected)
    )


@pytest.mark.parametrize(("rule", "count"), [("l1", 2), ("scalar", 2), ("vote", 1)])
def test_depth_step_splits_except_under_vote_rule(rule, count):
    planes = np.zeros((4, 6, 6))
    planes[3, :, 3:] = 0.2
    assert run_flat(planes, rule=rule).max() == count


def test_masked_pixels_do_not_connect_components():
    planes, valid = [[[0, 0.2], [0.1, 0.1]]], np.array([[True, True], [False, False]])
    assert list(run_flat(planes, valid, tolerance=0.15)[0]) == [1, 2]


def test_transition_is_flooded_from_both_sides():
    row = [0] * 20 + [0.1, 0.2, 0.8, 0.9] + [1] * 20
    labels = renumber_labels(run_flat([[row] * 10], min_size=50))
    assert np.array_equal(labels, [[1] * 22 + [2] * 22] * 10)


def test_tiled_flooding_matches_untiled(monkeypatch):
    planes = smooth_tv(
        PlanarImage(data.coffee().transpose(2, 0, 1).copy() / np.float32(255)), TVParams()
    )
    whole = run_flat(planes, min_size=150)
    monkeypatch.setattr(module, "TILE_SIZE", 200)
    assert np.mean(run_flat(planes, min_size=150) == whole) > 0.98
