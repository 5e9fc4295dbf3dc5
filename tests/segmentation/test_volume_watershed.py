import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.measure import label
from skimage.morphology import local_minima
from skimage.segmentation import watershed

from tvseg.core.image_stack import PlanarVolume
from tvseg.core.labels import label_components
from tvseg.core.volume_labels import list_volume_edges
from tvseg.segmentation.volume_watershed import flood_volume, watershed_volume
from tvseg.segmentation.watershed import WatershedParams

FIELD = gaussian_filter(np.random.default_rng(0).random((12, 20, 28), np.float32), 1.5)
FIELD = (FIELD - FIELD.min()) / np.ptp(FIELD)


@pytest.mark.parametrize("shape", [(6, 7, 9), (1, 5, 8), (4, 1, 1)])
def test_components_match_scikit_image(shape):
    labels = np.random.default_rng(0).integers(0, 6, shape, np.int32)
    assert np.array_equal(label_components(labels), label(labels, connectivity=3))


def test_edges_are_the_pairs_that_share_a_face():
    labels = np.random.default_rng(0).integers(0, 90, (4, 5, 6), np.int32)
    expected = {
        frozenset(pair)
        for view in (np.moveaxis(labels, axis, 0) for axis in range(3))
        for pair in zip(view[1:].flat, view[:-1].flat, strict=True)
        if pair[0] != pair[1] and 0 not in pair
    }
    assert set(map(frozenset, list_volume_edges(labels))) == expected


def test_basins_match_scikit_image():
    elevation = np.rint(FIELD * 40)  # It has plateaus, with and without outlets.
    minima = label(local_minima(elevation, connectivity=1), connectivity=1)
    labels = flood_volume(elevation, None)
    assert np.array_equal(labels * (minima > 0), minima)
    assert np.mean(labels == watershed(elevation, minima)) > 0.95  # They order ties differently.


def test_regions_are_connected_and_satisfy_min_size():
    volume = PlanarVolume(FIELD[None], 2)
    labels = watershed_volume(volume, WatershedParams(flat_share=0, min_size=50))
    assert np.bincount(labels.ravel())[1:].min() >= 50
    assert label(labels, connectivity=1).max() == labels.max() > 5
