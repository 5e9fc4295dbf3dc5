import numpy as np
import pytest
from skimage import data, segmentation

from tvseg.core.planar_image import PlanarImage
from tvseg.evaluation.comparison import compare_segmentation
from tvseg.evaluation.ground_truth import PreparedGroundTruth
from tvseg.segmentation.quickshift import QuickshiftParams, quickshift

IMAGE = np.ascontiguousarray(data.chelsea()[60:200:2, 100:302:2].transpose(2, 0, 1)) / np.float32(
    255
)


def compute_covering(actual, expected):
    return compare_segmentation(actual, [PreparedGroundTruth(expected)], boundaries=False).scores[
        "covering"
    ]


@pytest.mark.parametrize(("sigma", "max_dist", "ratio"), [(5, 10, 0.5), (2, 6, 1), (3, 4.5, 0.2)])
def test_rgb_clusters_match_scikit_image(sigma, max_dist, ratio):
    params = QuickshiftParams(kernel_size=sigma, max_dist=max_dist, ratio=ratio)
    expected = segmentation.quickshift(IMAGE.astype(float), ratio, sigma, max_dist, channel_axis=0)
    assert compute_covering(quickshift(PlanarImage(IMAGE, colour=True), params), expected) > 0.98


@pytest.mark.parametrize(("bands", "weight"), [(1, 1), (8, 0.5)])
def test_multiband_clusters_match_scikit_image(bands, weight):
    planes = np.stack([np.roll(IMAGE[band % 3], band, axis=1) for band in range(bands)])
    planes += np.random.default_rng(0).random(planes.shape, np.float32) / 255  # Breaks ties.
    params = QuickshiftParams(kernel_size=3, max_dist=9, ratio=0.5)
    features = np.dstack(planes).astype(float) * 100 * weight
    expected = segmentation.quickshift(features, 0.5, 3, 9, convert2lab=False)
    assert compute_covering(quickshift(PlanarImage(planes), params), expected) > 0.98


def test_links_extend_beyond_density_window():
    planes = np.zeros((1, 9, 60), np.float32)
    planes[0, :, 15:45] = 1
    near, far = (
        quickshift(PlanarImage(planes), QuickshiftParams(kernel_size=1, max_dist=max_dist, ratio=1))
        for max_dist in (20, 60)
    )
    assert (len(np.unique(near)), len(np.unique(far))) == (3, 2)


def test_projection_of_many_bands_matches_scikit_image():
    mixing = np.random.default_rng(0).random((40, 3), np.float32) / 3
    planes = np.tensordot(mixing, IMAGE, 1)
    features = np.dstack(planes).astype(float) * 100 * np.sqrt(2 / len(planes))
    expected = segmentation.quickshift(features, 1, 3, 9, convert2lab=False)
    labels = quickshift(PlanarImage(planes), QuickshiftParams(kernel_size=3, max_dist=9, ratio=1))
    assert compute_covering(labels, expected) > 0.98
