import numpy as np
import pytest
from scipy.spatial.distance import cdist
from skimage.data import coffee
from skimage.measure import regionprops

from tvseg.imaging.options import ReadParams
from tvseg.imaging.uploads import decode_uploads
from tvseg.jobs.array_api import read_uploads
from tvseg.selection.candidates import propose_regions
from tvseg.selection.confidence import MAX_LOG_ODDS, ConfidenceMap
from tvseg.selection.geometry import Box, Point
from tvseg.selection.index import build_index
from tvseg.selection.query import Query
from tvseg.selection.region_cues import measure_depths
from tvseg.selection.subdivision import MAX_VARIANCE, split_long_leaves
from tvseg.selection.windows import choose_window

IMAGE = decode_uploads(read_uploads(coffee()[::5, ::5].copy(), None, None), ReadParams())


@pytest.fixture(scope="module")
def index():
    return build_index(IMAGE, Box(20, 10, 80, 60), "merge")


def test_only_long_leaves_are_split():
    leaves = np.zeros((60, 60), np.int32)
    leaves[abs(np.subtract(*np.indices(leaves.shape))) < 3] = 1
    leaves[2:10, 40:48] = 2
    parts = split_long_leaves(leaves)
    assert np.array_equal(parts == 0, leaves == 0)
    assert len(np.unique(parts[leaves == 1])) == 8
    assert len(np.unique(parts[leaves == 2])) == 1
    assert max(each.inertia_tensor_eigvals[0] for each in regionprops(parts)) <= MAX_VARIANCE


def test_depth_of_the_point_is_its_distance_to_the_outside_of_each_region(index):
    query = Query.from_points(index, (Point(55, 30),))
    regions, _ = propose_regions(query, -query.distances)
    distances = cdist([query.position], index.centroids)[0]
    to_border = min(*query.position, *(index.leaves.shape[::-1] - query.position))
    expected = [distances[regions.order[size:]].min(initial=to_border) for size in regions.sizes]
    np.testing.assert_allclose(measure_depths(query, regions)[:, 0], expected, rtol=1e-4)


def test_confidence_follows_the_image_into_another_window(index):
    other = build_index(IMAGE, Box(40, 0, 110, 50), "merge")
    x, y = (other.centroids * other.scale + other.window[:2])[1:].T
    log_odds = (index.centroids[:, 0] * index.scale[0] + 20) / 10
    actual = ConfidenceMap.from_leaves(index, log_odds).sample(other)[1:]
    np.testing.assert_allclose(
        actual, np.where((x < 80) & (y >= 10), x / 10, -MAX_LOG_ODDS), 0, 0.4
    )


def test_window_holds_the_selection_and_is_stable():
    rng = np.random.default_rng(0)
    for shape in rng.integers(1, 3000, (200, 2)).tolist():
        (y_min, y_max), (x_min, x_max) = (sorted(rng.choice(n + 1, 2, False)) for n in shape)
        selection = Box(x_min, y_min, x_max, y_max)
        window = choose_window(selection, shape)
        assert Box.from_shape(shape).contains(window)
        assert window.contains(selection)
        assert choose_window(selection, shape, window) == window
