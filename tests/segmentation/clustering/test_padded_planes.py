"""Invariants of the methods that use `PaddedPlanes`."""

import numpy as np
import pytest
from skimage import data

from tvseg.core import threads
from tvseg.core.labels import renumber_labels
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.clustering.padded_planes import compute_lab_features
from tvseg.segmentation.registry import METHODS

IMAGE = np.ascontiguousarray(data.chelsea()[::3, ::3].transpose(2, 0, 1)) / np.float32(255)
each_method = pytest.mark.parametrize("name", ["slic", "quickshift", "meanshift", "ncut"])


def run_method(name, image, **options):
    return METHODS[name].run(image, METHODS[name].params(**options))


@each_method
def test_thread_count_does_not_change_result(name, monkeypatch):
    with threads.limit_threads(1):
        single_threaded = run_method(name, PlanarImage(IMAGE, colour=True))
    monkeypatch.setattr(threads, "MIN_PIXELS_PER_THREAD", 1)
    with threads.limit_threads(7):
        np.testing.assert_array_equal(
            run_method(name, PlanarImage(IMAGE, colour=True)), single_threaded
        )


@each_method
def test_masked_pixels_have_no_influence(name):
    valid = np.hypot(*np.indices(IMAGE.shape[1:]) - 50) > 25
    other = np.where(valid, IMAGE, 1 - IMAGE)
    first, second = (
        run_method(name, PlanarImage(planes, True, valid)) for planes in (IMAGE, other)
    )
    np.testing.assert_array_equal(renumber_labels(first * valid), renumber_labels(second * valid))


@each_method
@pytest.mark.parametrize(("bands", "colour"), [(2, False), (4, True), (8, False)])
def test_edge_in_last_band_is_found(name, bands, colour):
    disc = np.hypot(*np.indices((90, 100)) - 43) < 30
    planes = np.full((bands, 90, 100), 0.5, np.float32)
    planes[-1] = disc
    labels = run_method(name, PlanarImage(planes, colour))
    mislabelled = np.minimum(
        *(np.bincount(labels[side], minlength=labels.max() + 1) for side in (disc, ~disc))
    )
    assert mislabelled.sum() < 10


@each_method
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (2, 2), (17, 3), (3, 17), (33, 33)])
def test_small_shapes_accept_extreme_options(name, shape):
    rng = np.random.default_rng(0)
    common = {"regions", "min_size", "connected"}
    schema = METHODS[name].params.model_json_schema()["properties"]
    for _ in range(6):
        options = {
            option: rng.choice([rule.get("minimum", 1e-9), rule["default"], rule["maximum"]])
            for option, rule in schema.items()
            if option not in common
        }
        valid = rng.random(shape) < rng.choice([0.1, 0.8, 1])
        valid.flat[rng.integers(valid.size)] = True
        planes = rng.random((rng.integers(1, 6), *shape), np.float32)
        labels = run_method(name, PlanarImage(planes, valid=valid), **options)
        assert (labels.shape, labels.dtype) == (shape, np.int32)
        assert (labels[valid] > 0).all()


def test_distances_are_independent_of_band_count():
    few, many = (
        compute_lab_features(PlanarImage(np.ones((bands, 1, 1), np.float32))) for bands in (4, 200)
    )
    assert np.linalg.norm(few) == pytest.approx(np.linalg.norm(many))
