import numpy as np
import pytest
from skimage import data
from skimage.segmentation import felzenszwalb

from tests.segmentation.partitions import compute_covering, is_same_partition, segment
from tvseg.core.planar_image import PlanarImage
from tvseg.core.threads import limit_threads
from tvseg.segmentation.gbs import GbsParams, gbs
from tvseg.segmentation.graph_based import pixel_graph


@pytest.mark.parametrize("pixels", [data.chelsea()[::2, ::2], data.coins()[::2, ::2]])
@pytest.mark.parametrize(("k", "sigma", "min_size"), [(300, 0.8, 20), (40, 0.5, 1), (900, 2, 200)])
def test_partitions_match_scikit_image(pixels, k, sigma, min_size):
    actual = segment(pixels, method="gbs", smoother="none", k=k, sigma=sigma, min_size=min_size)
    expected = felzenszwalb(pixels, k, sigma, min_size)
    assert actual.max() == expected.max() + 1
    assert compute_covering(actual, expected) > 0.999


def test_step_edge_is_kept_until_k_exceeds_it():
    pixels = np.repeat([[0] * 5 + [100] * 5], 4, axis=0).astype(np.uint8)
    options = {"method": "gbs", "smoother": "none", "sigma": 0, "min_size": 1}
    assert is_same_partition(segment(pixels, k=1990, **options), pixels)
    assert segment(pixels, k=2010, **options).max() == 1


def test_masking_half_equals_cropping():
    pixels = np.random.default_rng(0).random((40, 60, 3), np.float32)
    pixels[0, :2] = [[0], [1]]
    options = {"method": "gbs", "smoother": "none", "sigma": 0, "k": 200}
    masked = segment(pixels, np.indices((40, 60))[1] < 30, **options)
    assert is_same_partition(masked[:, :30], segment(pixels[:, :30], **options))


def test_partition_does_not_depend_on_thread_count():
    pixels = np.tile(data.chelsea(), (2, 2, 1))
    image = PlanarImage(np.ascontiguousarray(pixels.transpose(2, 0, 1) / np.float32(255)))
    with limit_threads(1):
        expected = gbs(image, GbsParams())
    with limit_threads(2):
        assert is_same_partition(gbs(image, GbsParams()), expected)


@pytest.mark.parametrize("tile_size", [3, 16, 40])
@pytest.mark.parametrize(("k", "min_size"), [(0, 9), (8, 30), (100, 1), (300, 20), (3000, 200)])
def test_partition_does_not_depend_on_tile_size(monkeypatch, tile_size, k, min_size):
    rng = np.random.default_rng(k)
    side = 8 * tile_size if tile_size < 10 else 100
    planes = data.chelsea()[100 : 100 + side, 150 : 151 + side].transpose(2, 0, 1) / 255
    planes = (planes + rng.normal(0, 0.004, planes.shape)).astype(np.float32)  # No equal weights.
    if k:  # With k=0, the order of the equal weights of a flat area would matter.
        planes[:, 5 : side // 2, 7 : side // 2] = 9
    valid = np.indices(planes.shape[1:]).sum(axis=0) % 61 > 2
    image, params = PlanarImage(planes, valid=valid), GbsParams(k=k, sigma=0, min_size=min_size)
    expected = gbs(image, params)
    monkeypatch.setattr(pixel_graph, "TILE_SIZE", tile_size)
    assert is_same_partition(gbs(image, params), expected)
