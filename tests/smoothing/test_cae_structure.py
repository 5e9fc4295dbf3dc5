"""`cae_structure`, with the shipped weights."""

import numpy as np
import pytest
from PIL import Image
from skimage import data

import tvseg
from tvseg.core.onnx import get_session
from tvseg.core.planar_image import PlanarImage
from tvseg.core.tiles import Tiling
from tvseg.jobs.options import parse_segment_job
from tvseg.segmentation.merging.structure_network import TILING, predict_structure
from tvseg.segmentation.registry import METHODS
from tvseg.smoothing.cae_structure import (
    CAE_STRUCTURE,
    CaeStructureParams,
    smooth_structure,
)

ROWS, COLUMNS = np.indices((160, 200))
RADIUS = np.hypot(ROWS - 80, COLUMNS - 100)


def smooth(planes, **options):
    image = PlanarImage(np.ascontiguousarray(planes, np.float32), len(planes) == 3)
    return smooth_structure(image, CaeStructureParams(**options))


def make_striped_disc():
    """The stripes have twice the contrast of the step at the disc's boundary."""
    return np.where(RADIUS < 55, 0.6 + 0.2 * np.sign(np.sin(COLUMNS * 0.8 + ROWS * 0.3)), 0.4)


@pytest.fixture(scope="module")
def photo():
    """Not among the training images."""
    pixels = data.stereo_motorcycle()[0][::2, ::2]
    return np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32) / 255


@pytest.mark.parametrize(("band_count", "band"), [(1, 0), (2, 1), (3, 1), (7, 4), (7, 6)])
def test_stripes_are_removed_and_the_weaker_boundary_is_kept(band_count, band):
    planes = np.full((band_count, *RADIUS.shape), 0.5)
    planes[band] = make_striped_disc()
    smoothed = smooth(planes)[band]
    inside, outside = (smoothed[abs(RADIUS - radius) < 2] for radius in (49, 61))
    assert smoothed[RADIUS < 50].std() < 0.02
    assert inside.mean() - outside.mean() > 0.15


def test_tiled_prediction_equals_untiled_prediction(photo, monkeypatch):
    session, planes = get_session("cae_structure"), np.tile(photo, (1, 2, 1))[:, :471]
    small_tiles = Tiling(200, TILING.halo, TILING.stride)
    monkeypatch.setattr("tvseg.segmentation.merging.structure_network.TILING", small_tiles)
    (expected,) = session.run(None, {"picture": planes[None].copy()})[0]
    np.testing.assert_allclose(predict_structure(session, planes), expected, atol=1e-4)


def test_strength_ranges_from_unchanged_to_flat(photo):
    results = [smooth(photo, strength=strength) for strength in (0, 0.01, 0.25, 0.5, 1, 2)]
    changes = [np.abs(result - photo).mean() for result in results]
    variations = [np.abs(np.diff(result)).mean() for result in results]
    assert changes[0] == 0
    assert changes[1] < 1 / 255
    assert (np.diff(changes) > 0).all()
    assert variations[-1] < variations[0] / 10


@pytest.mark.parametrize("shape", [(3, 1, 1), (1, 1, 40), (3, 40, 1), (4, 33, 50)])
@pytest.mark.parametrize("value", [0, 0.3, 1, 25])
def test_flat_image_is_unchanged(shape, value):
    planes = np.full(shape, value, np.float32)
    np.testing.assert_array_equal(smooth(planes), planes)


@pytest.mark.parametrize("method", CAE_STRUCTURE.method_defaults)
def test_method_defaults_are_valid_and_apply_only_after_this_smoother(method):
    expected = METHODS[method].params(**CAE_STRUCTURE.method_defaults[method]).model_dump()
    params = parse_segment_job({"method": method, "smoother": "cae_structure"}).method.params
    assert params.model_dump() == expected
    assert params.get_explicit_values() == {}
    assert parse_segment_job({"method": method}).method.params.model_dump() != expected


def test_explicit_option_overrides_the_method_default():
    job = parse_segment_job({"method": "gbs", "smoother": "cae_structure", "k": "300"})
    assert (job.method.params.k, job.method.params.sigma) == (300, 0)


def test_gbs_covering_improves_at_the_defaults(shared):
    gains = []
    for path in sorted((shared / "bsds500/images/train").glob("*.jpg"))[:16]:
        pixels, truth = (
            np.array(Image.open(path)),
            shared / f"bsds500/groundTruth/train/{path.stem}.mat",
        )
        smoothed = tvseg.segment(pixels, "gbs", smoother="cae_structure")
        plain = tvseg.segment(pixels, "gbs", smoother="none", k=600)  # Its best k.
        first, second = (
            tvseg.score(labels, truth, boundaries=False)["covering"] for labels in (smoothed, plain)
        )
        gains.append(first - second)
    assert np.mean(gains) > 0.03
