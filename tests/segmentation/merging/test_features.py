import numpy as np
import pytest
from scipy.ndimage import correlate
from scipy.spatial.distance import cdist
from scipy.special import softmax
from skimage import data
from skimage.measure import regionprops

from tvseg.core.planar_image import PlanarImage
from tvseg.core.runs import Runs
from tvseg.segmentation.merging import codebook
from tvseg.segmentation.merging.graph import build_region_graph
from tvseg.segmentation.merging.pixel_features import PixelFeatures
from tvseg.segmentation.merging.structure_maps import StructureMaps
from tvseg.segmentation.merging.textures import TEXTURE_COUNT, fill_textures
from tvseg.segmentation.merging.tone import normalise_tone


def test_textures_match_scipy_filters():
    lightness = np.random.default_rng(0).uniform(0, 100, (9, 21)).astype(np.float32)
    sobel, diagonal = (
        np.outer([1, 2, 1], [-1, 0, 1]) / 8,
        np.array([[-2, -2, 0], [-2, 0, 2], [0, 2, 2]]) / 11.3,
    )
    blob = np.array([[-1, -2, -1], [-2, 12, -2], [-1, -2, -1]]) / 16
    a, b, c, d, e = (
        np.log(abs(correlate(lightness, weights, mode="mirror")) + 0.3)
        for weights in (sobel, sobel.T, diagonal, diagonal[::-1], blob)
    )
    textures = np.empty((TEXTURE_COUNT, *lightness.shape), np.float32)
    fill_textures(lightness, textures)
    expected = [(a + b + c + d) / 4, e, 2.1 * (a - b), 2.1 * (c - d)]
    np.testing.assert_allclose(textures, expected, atol=5e-3)


def test_soft_assignment_matches_softmax():
    rng = np.random.default_rng(0)
    points, centres = rng.normal(0, 5, (2, 3, 50)).astype(np.float32)
    centres, weights = centres.T[:6].copy(), np.full(50, 0.02, np.float32)
    result = np.empty((6, 50), np.float32)
    codebook._assign_softly(points, weights, centres, 1.5, np.empty_like(weights), result)
    distances = cdist(centres, points.T, "sqeuclidean")
    expected = softmax(-distances / (1.5 * distances.min(axis=0).mean() + 2), axis=0)
    np.testing.assert_allclose(result, expected, atol=0.04)  # The exponential is approximate.


def test_codebook_does_not_depend_on_region_order():
    rng = np.random.default_rng(0)
    features, areas = rng.normal(0, 20, (300, 5)).astype("f"), rng.uniform(5, 90, 300).astype("f")
    order = np.append(0, 1 + rng.permutation(299))
    memberships = codebook.compute_memberships(features, areas, 16)
    shuffled = codebook.compute_memberships(features[order], areas[order], 16)
    np.testing.assert_allclose(shuffled, memberships[order], atol=1e-3)


@pytest.mark.parametrize("scene_fraction", [0, 1])
def test_tone_curve_brightens_and_keeps_order(scene_fraction):
    ramp = 100 * np.linspace(0, 1, 500, dtype=np.float32) ** 4
    planes = np.stack([ramp, np.ones_like(ramp)])[:, None]
    normalise_tone(planes, ramp, scene_fraction)
    toned = planes[0, 0]
    assert toned[[0, -1]] == pytest.approx([0, 100], abs=1e-3)
    assert np.all(np.diff(toned) >= 0)
    assert np.median(toned) > 2 * np.median(ramp)
    if not scene_fraction:
        curve = ((ramp + 4) / 104) ** 0.35
        np.testing.assert_allclose(toned, 100 * (curve - curve[0]) / (1 - curve[0]), atol=0.05)


@pytest.mark.parametrize(("name", "expected"), [("camera", 0), ("coins", 1), ("page", 1)])
def test_fields_of_objects_are_recognised(name, expected):
    image = PlanarImage(getattr(data, name)()[None].astype(np.float32) / 255)
    assert PixelFeatures.from_image(image).field_fraction == expected


def test_coarse_means_match_means_of_the_enlarged_planes():
    rng = np.random.default_rng(0)
    graph = build_region_graph(rng.integers(1, 9, (6, 7), np.int32).repeat(3, 0).repeat(2, 1))
    pixels = rng.random((9, 7, 3), np.float32)
    enlarged = pixels.repeat(2, 0).repeat(2, 1).transpose(2, 0, 1).copy()
    expected = [graph.compute_side_means(plane).mean(axis=0) for plane in enlarged]
    np.testing.assert_allclose(graph.compute_coarse_means(pixels, (18, 14)), expected, atol=1e-6)


def test_embedding_means_of_a_ramp_are_the_centroids():
    labels = np.random.default_rng(0).integers(1, 9, (5, 6), np.int32).repeat(8, 0).repeat(10, 1)
    maps = StructureMaps(
        np.zeros((20, 30), np.float32),
        2 * np.indices((20, 30), np.float32) + 0.5,
        (40, 60),
        np.s_[0:40, 0:60],
    )
    expected = [region.centroid for region in regionprops(labels)]
    means = maps.compute_embedding_means(Runs.from_labels(labels))
    np.testing.assert_allclose(means[1:], expected, atol=1.01)  # One sample stands for two pixels.


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("band_count", [1, 3, 20])
def test_structure_maps_of_a_mirrored_image_are_mirrored(axis, band_count):
    planes = data.chelsea()[:161, :175].transpose(2, 0, 1)[np.arange(band_count) % 3] / np.float32(
        255
    )
    maps, mirrored = (
        StructureMaps.from_planes(each.copy()) for each in (planes, np.flip(planes, axis))
    )
    np.testing.assert_allclose(np.flip(mirrored.logits, axis - 1), maps.logits, atol=1e-3)
    np.testing.assert_allclose(np.flip(mirrored.embedding, axis), maps.embedding, atol=1e-3)


def test_upsampled_logits_are_shifted_by_a_crop_of_the_odd_row():
    planes = data.camera()[None, :201, :200] / np.float32(255)
    whole = StructureMaps.from_planes(planes)
    cropped = StructureMaps.from_planes(planes[:, *whole.window].copy())
    np.testing.assert_array_equal(
        whole.upsample(whole.logits)[whole.window], cropped.upsample(cropped.logits)
    )
