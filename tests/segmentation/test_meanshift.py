import numpy as np
import pytest
from skimage import data

from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.clustering.padded_planes import compute_luv_features
from tvseg.segmentation.meanshift import MeanshiftParams, find_modes, meanshift

IMAGE = np.ascontiguousarray(data.coffee()[100:190:5, 200:390:5].transpose(2, 0, 1)) / np.float32(
    255
)


def compute_reference_modes(features, spatial_radius, range_radius):
    coordinates = np.indices(features.shape[1:]).reshape(2, -1).T / spatial_radius
    points = np.hstack([coordinates, features.reshape(len(features), -1).T / range_radius])
    modes = points.copy()
    for point in modes:
        for _ in range(100):
            squares = (points - point) ** 2
            inside = (squares[:, :2].sum(1) < 1 - 1e-9) & (squares[:, 2:].sum(1) < 1)
            shift = points[inside].mean(0) - point
            point += shift
            if np.linalg.norm(shift) < 0.1:
                break
    return modes[:, 2:].T.reshape(features.shape)


@pytest.mark.parametrize(("bands", "radius"), [(3, 7), (3, 12.5), (1, 3), (5, 8)])
def test_modes_match_reference(bands, radius):
    planes = np.concatenate([IMAGE, IMAGE[:, ::-1]])[:bands]
    image = PlanarImage(planes, colour=bands >= 3)
    expected = compute_reference_modes(compute_luv_features(image), radius, 12)
    errors = np.abs(find_modes(image, radius, 12)[:bands] - expected).max(0)
    assert (errors < 1e-3).mean() > 0.98  # A pixel on a window's border may round either way.


@pytest.mark.parametrize(("step", "regions"), [(0.04, 1), (0.06, 2)])
def test_regions_merge_within_half_range_radius(step, regions):
    planes = np.zeros((1, 10, 20), np.float32)
    planes[0, :, 10:] = step
    params = MeanshiftParams(spatial_radius=1, range_radius=10)  # No pixel sees another.
    assert len(np.unique(meanshift(PlanarImage(planes), params))) == regions


def test_equal_modes_merge_across_corners():
    planes = np.eye(12, dtype=np.float32)[None] + np.eye(12, dtype=np.float32)[::-1]
    labels = meanshift(PlanarImage(planes), MeanshiftParams())
    assert len(np.unique(labels[planes[0] > 0])) == 1
