import numpy as np
import pytest
from skimage import data
from skimage.color import rgb2lab
from sklearn.cluster import KMeans

from tvseg.core import threads
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.kmeans import KMeansParams, kmeans

IMAGE = data.astronaut()[::4, ::3] / np.float32(255)


def run_kmeans(pixels, valid=None, **options):
    planes = np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1), np.float32)
    return kmeans(PlanarImage(planes, len(planes) >= 3, valid), KMeansParams(**options))


@pytest.mark.parametrize("clusters", [2, 8, 24, 100])
def test_inertia_is_within_one_percent_of_scikit_learn(clusters):
    position = np.indices(IMAGE.shape[:2]) * 50 / max(IMAGE.shape)
    points = np.dstack([rgb2lab(IMAGE), *position]).reshape(-1, 5)
    labels = run_kmeans(IMAGE, clusters=clusters, spatial_weight=0.5).ravel()
    groups = [points[labels == label] for label in range(1, clusters + 1)]
    inertia = sum(len(group) * group.var(0).sum() for group in groups)
    assert inertia <= 1.01 * KMeans(clusters, random_state=0).fit(points).inertia_


def test_result_depends_only_on_seed(monkeypatch):
    first = run_kmeans(IMAGE, clusters=24)
    assert not np.array_equal(run_kmeans(IMAGE, clusters=24, seed=1), first)
    monkeypatch.setattr(threads, "MIN_PIXELS_PER_THREAD", 100)
    with threads.limit_threads(5):
        assert np.array_equal(run_kmeans(IMAGE, clusters=24), first)


@pytest.mark.parametrize("clusters", [2, 3, 5, 256])
def test_rare_colour_gets_a_cluster(clusters):
    pixels = np.zeros((400, 500))
    pixels[:, 250:], pixels[101:104, 101:104] = 1, 0.5
    labels = run_kmeans(pixels, clusters=clusters, spatial_weight=0)
    assert len(np.unique(labels)) == min(clusters, 3)


def test_masked_pixels_take_no_cluster():
    pixels, valid = np.tile([0.1, 0.2, 0.9, 1], (8, 1)), np.tile([True, True, False, False], (8, 1))
    labels = run_kmeans(pixels, valid, clusters=2, spatial_weight=0)
    assert labels[0, 0] != labels[0, 1]


def test_depth_splits_constant_colour():
    pixels = np.full((30, 40, 4), 0.5)
    pixels[10:20, 10:20, 3] = 1
    labels = run_kmeans(pixels, clusters=2)
    assert np.array_equal(labels == labels[15, 15], pixels[..., 3] == 1)
