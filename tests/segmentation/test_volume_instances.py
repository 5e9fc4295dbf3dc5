import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

import tvseg
from tests.imaging.image_factories import encode_tiff
from tests.segmentation.spheres import compute_f1, make_spheres
from tvseg.segmentation.volume_instances import compute_distances

VOLUME, TRUTH = make_spheres(200, (20, 96, 96), radius=8)
OPTIONS = {"method": "instances", "stack": "volume", "anisotropy": 3}


def test_distances_match_scipy():
    expected = distance_transform_edt(TRUTH > 0, (2.5, 1, 1)).clip(max=6)
    np.testing.assert_allclose(compute_distances(TRUTH > 0, 2.5, 6), expected, atol=1e-4)


@pytest.mark.parametrize("is_dark", [False, True])
def test_touching_spheres_are_split_with_the_spacing_of_the_file(tmp_path, is_dark):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 0.4, "PhysicalSizeY": 0.4, "PhysicalSizeZ": 1.2}
    values = 400 - VOLUME if is_dark else VOLUME
    (path := tmp_path / "a.ome.tif").write_bytes(encode_tiff(values, ome=True, metadata=metadata))
    labels = tvseg.segment(path, "instances", stack="volume")
    assert compute_f1(labels, TRUTH) >= 0.95
    assert np.array_equal(np.unique(labels), np.arange(labels.max() + 1))


def test_small_crowded_volume_gets_the_right_polarity():
    volume, truth = make_spheres(1000, (21, 72, 72), anisotropy=2, radius=6, z_blur=1.5)
    assert compute_f1(tvseg.segment(volume, **OPTIONS | {"anisotropy": 2}), truth) >= 0.95


def test_mask_and_min_size_apply_in_three_dimensions():
    mask = np.indices(VOLUME.shape[1:])[1] < 60
    labels = tvseg.segment(VOLUME, mask=mask, min_size=500, region_area=200, **OPTIONS)
    assert not labels[:, ~mask].any()
    assert np.bincount(labels.ravel()).min() >= 500
    assert labels.max() > 10


@pytest.mark.parametrize("noise", [0, 5])
def test_empty_volume_has_no_instances(noise):
    volume = np.random.default_rng(0).normal(100, noise, (6, 64, 64)).astype(np.uint16)
    assert not tvseg.segment(volume, **OPTIONS).any()


def test_empty_pages_have_no_instances():
    noise = 100 + np.random.default_rng(0).poisson(9, VOLUME.shape[1:])
    series = np.stack([noise, VOLUME[10], 0 * noise]).astype(np.uint16)
    labels = tvseg.segment(series, "instances", stack="pages")
    assert labels.max((1, 2)).tolist() == [0, labels.max(), 0]
    assert labels.max() > 5
