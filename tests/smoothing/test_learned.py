"""`cae` and `cae_plus`, with the shipped weights."""

from io import BytesIO

import numpy as np
import onnx
import pytest
from PIL import Image
from skimage import data

from tvseg.core.models import load_model
from tvseg.core.onnx import get_session, open_session
from tvseg.core.planar_image import PlanarImage
from tvseg.core.threads import limit_threads
from tvseg.core.tiles import Tiling
from tvseg.smoothing.learned import MIN_CHANGE
from tvseg.smoothing.registry import SMOOTHERS

each_network = pytest.mark.parametrize("name", ["cae", "cae_plus"])


def smooth(name, planes, colour=True, **options):
    smoother = SMOOTHERS[name]
    image = PlanarImage(np.ascontiguousarray(planes, np.float32), colour)
    return smoother.run(image, smoother.params(**options))


def run_untiled(name, planes):
    inputs = {"picture": planes[None]}
    if name == "cae_plus":
        inputs["strength"] = np.full((1, 1, 1, 1), 0.5, np.float32)
    return get_session(name).run(None, inputs)[0][0]


def compute_variation(planes):
    return np.abs(np.diff(planes, axis=1)).mean() + np.abs(np.diff(planes, axis=2)).mean()


@pytest.fixture(scope="module")
def photo():
    """Not among the training images."""
    return np.ascontiguousarray(data.stereo_motorcycle()[0].transpose(2, 0, 1), np.float32) / 255


@each_network
def test_tiled_result_equals_untiled_result(name, photo):
    planes = np.ascontiguousarray(np.tile(photo, (1, 2, 1))[:, :703])
    tiled = smooth(name, planes, strength=1 if name == "cae" else 0.5)
    expected = run_untiled(name, planes)
    is_changed = tiled != planes
    assert np.abs(tiled - expected)[is_changed].max() < 1e-6
    assert np.abs(tiled - expected).max() < MIN_CHANGE + 1e-6


def test_texture_attenuation_leaves_no_seam(photo, monkeypatch):
    planes = np.tile(photo, (1, 2, 1))
    tiled = smooth("cae_plus", planes, strength=4)
    monkeypatch.setattr("tvseg.smoothing.cae_plus.TILING", Tiling(size=2000, halo=0, stride=4))
    np.testing.assert_allclose(tiled, smooth("cae_plus", planes, strength=4), atol=MIN_CHANGE * 2)


def test_repeated_passes_leave_no_seam(photo):
    planes = 0.2 + 0.6 * photo  # No pass overshoots 0..1, which would rescale the next.
    expected = smooth("cae", smooth("cae", smooth("cae", planes)))
    np.testing.assert_array_equal(smooth("cae", planes, strength=3), expected)


@each_network
def test_thread_count_does_not_change_the_result(name, photo):
    with limit_threads(1):
        single_threaded = smooth(name, photo)
    np.testing.assert_array_equal(smooth(name, photo), single_threaded)


@each_network
@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (2, 2), (5, 5), (33, 18)])
def test_flat_colours_are_unchanged(name, shape):
    corners = np.indices((2, 2, 2)).reshape(3, -1).T
    for colour in [*corners, *np.random.default_rng(0).random((20, 3))]:
        planes = np.broadcast_to(colour[:, None, None], (3, *shape)).astype(np.float32)
        np.testing.assert_array_equal(smooth(name, planes), planes)


@each_network
def test_no_colour_cast_overall_or_at_the_border(name, photo):
    change = (smooth(name, photo) - photo) * 255
    assert np.abs(change.mean((1, 2))).max() < 0.5
    for border in change[:, 0], change[:, -1], change[..., 0], change[..., -1]:
        assert np.abs(border.mean(1)).max() < 2


def test_saturated_pattern_does_not_shift_the_mean_colour():
    pattern = np.random.default_rng(0).integers(0, 2, (3, 16, 16)).repeat(4, 1).repeat(4, 2)
    assert np.abs((smooth("cae", pattern) - pattern).mean((1, 2))).max() < 4 / 255


@each_network
def test_noise_does_not_shift_the_mean_colour(name):
    noisy = np.random.default_rng(0).normal(0.5, 25 / 255, (3, 100, 100))
    assert np.abs((smooth(name, noisy) - noisy).mean((1, 2))).max() < 1.5 / 255


@each_network
def test_variation_falls_with_strength_and_zero_is_identity(name, photo):
    planes = photo[:, 100:300, 200:400]
    results = [smooth(name, planes, strength=strength) for strength in (0, 0.1, 0.5, 1, 1.5, 4)]
    np.testing.assert_array_equal(results[0], planes)
    assert (np.diff([compute_variation(result) for result in results]) < 0).all()


@each_network
def test_extra_planes_are_smoothed_independently(name, photo):
    rgb, extra = photo[:, :90, :120], photo[:2, 200:290, 200:320]
    together = smooth(name, np.concatenate([rgb, extra]))
    np.testing.assert_array_equal(together[:3], smooth(name, rgb))
    np.testing.assert_array_equal(together[4:], smooth(name, extra[1:], colour=False))
    assert compute_variation(together[3:]) < 0.9 * compute_variation(extra)


@each_network
def test_depth_plane_outside_unit_range_keeps_its_levels(name):
    depth = np.full((1, 60, 200), 20, np.float32)
    depth[..., 100:] = 90
    result = smooth(name, depth, colour=False)
    np.testing.assert_allclose(result[..., [0, -1]], depth[..., [0, -1]], rtol=1e-6)
    assert np.abs(result - depth)[..., np.r_[:96, 104:200]].max() < 3


@pytest.mark.parametrize("bands", [1, 3])
def test_cae_plus_removes_noise_better_than_cae(photo, bands):
    clean = photo[:bands]
    noisy = (clean + np.random.default_rng(0).normal(0, 25 / 255, clean.shape)).clip(0, 1)
    plus, plain = (
        np.std(smooth(name, noisy, bands == 3, strength=1) - clean) for name in ("cae_plus", "cae")
    )
    assert plus < plain < np.std(noisy - clean)
    without_medians = smooth("cae_plus", noisy, bands == 3, strength=0.5)
    assert np.std(without_medians - clean) < 0.5 * np.std(noisy - clean)


@pytest.mark.parametrize("column", [40, 41])
def test_cae_plus_keeps_an_edge_sharper_than_cae(column):
    step = np.full((3, 40, 80), 0.3)
    step[..., column:] = 0.7
    plus, plain = (
        np.diff(smooth(name, step, strength=1)).max(2).mean() / 0.4 for name in ("cae_plus", "cae")
    )
    assert plus > 0.75
    assert plus > 1.3 * plain


@each_network
def test_grey_image_stays_grey_over_http(client, name):
    grey, file = data.coins(), BytesIO()
    Image.fromarray(grey).save(file, "PNG")
    response = client.post("/smooth", params={"smoother": name}, files={"image": file.getvalue()})
    result = np.array(Image.open(BytesIO(response.content)))
    assert result.shape == grey.shape
    assert compute_variation(result[None] / 255) < 0.8 * compute_variation(grey[None] / 255)


def compute_activations(name, planes, operators):
    """Return the output of each of the network's nodes whose type is in `operators`."""
    model = onnx.load_from_string(load_model(name).content)
    names = [node.output[0] for node in model.graph.node if node.op_type in operators]
    model.graph.output.extend(onnx.ValueInfoProto(name=each) for each in names)
    inputs = {"picture": planes[None], "strength": np.ones((1, 1, 1, 1), np.float32)}
    inputs = {tensor.name: inputs[tensor.name] for tensor in model.graph.input}
    return open_session(model.SerializeToString()).run(names, inputs)


@each_network
def test_no_activation_is_subnormal(name, photo):
    planes = photo[:, :200, :200] * (np.arange(200) < 100)  # Half of it is black.
    for values in compute_activations(name, planes, {"Conv", "Relu"}):
        assert np.abs(values[values != 0]).min() >= np.finfo(np.float32).tiny


def test_every_cae_kernel_is_active(photo):
    (activations,) = compute_activations("cae", photo, {"Relu"})
    assert (activations.std((0, 2, 3)) > 0.01).tolist() == [True] * 16
