import tracemalloc

import numpy as np
import pytest
from skimage import data
from skimage.restoration import denoise_tv_chambolle

from tvseg.core import threads
from tvseg.core.planar_image import PlanarImage
from tvseg.core.subnormals import IS_X86
from tvseg.smoothing import tv as module
from tvseg.smoothing import tv_schedule
from tvseg.smoothing.tv import RowBlock, TVParams, smooth_tv
from tvseg.smoothing.tv_schedule import iterate_until_converged

PHOTO = np.ascontiguousarray(data.astronaut()[:300:4, 100:380:4].transpose(2, 0, 1)) / np.float32(
    255
)


def smooth(planes, **options):
    return smooth_tv(PlanarImage(np.ascontiguousarray(planes, np.float32)), TVParams(**options))


def compute_energy(u, f, strength):
    """With the bands coupled."""
    u = u.astype(float)
    dy, dx = np.diff(u, axis=1, append=u[:, -1:]), np.diff(u, axis=2, append=u[:, :, -1:])
    return np.square(u - f).sum() / 2 + strength * np.sqrt((dy**2 + dx**2).sum(0)).sum()


@pytest.mark.parametrize("strength", [0.01, 0.1, 1])
def test_minimum_matches_scikit_image_within_the_gap(strength):
    f = PHOTO[:1]
    expected = denoise_tv_chambolle(f[0].astype(float), strength, eps=0, max_num_iter=6000)[None]
    assert np.sqrt(np.mean((smooth(f, strength=strength, gap=0.001) - expected) ** 2)) < 0.002
    assert compute_energy(smooth(f, strength=strength), f, strength) <= 1.01 * compute_energy(
        expected, f, strength
    )


def test_channel_coupling_reaches_a_lower_energy_than_scikit_image():
    result, baseline = (
        smooth(PHOTO, coupling="channel"),
        denoise_tv_chambolle(PHOTO, channel_axis=0),
    )
    for f, u, other in zip(PHOTO[:, None], result[:, None], baseline[:, None], strict=True):
        assert np.array_equal(u, smooth(f))
        assert compute_energy(u, f, 0.1) < compute_energy(other, f, 0.1)


def test_proportional_bands_are_smoothed_like_grey():
    colour = np.array([2, 1, 2, 4])[:, None, None] / 5
    grey = smooth(PHOTO[:1], gap=0.001)
    assert np.allclose(smooth(colour * PHOTO[:1], gap=0.001), colour * grey, atol=0.002)


@pytest.mark.parametrize("length", [2, 14, 16, 32, 50])
@pytest.mark.parametrize("shape", [(1, 1, -1), (1, -1, 1)])
def test_step_shrinks_by_strength_over_length(length, shape):
    step = np.repeat([0, 1], length // 2).reshape(shape)
    shrink = 0.2 / (length // 2)
    expected = np.where(step, 1 - shrink, shrink)
    assert np.allclose(smooth(step, strength=0.2, gap=0.001), expected, atol=0.002)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 15), (7, 20, 17)])
def test_constant_image_is_unchanged(shape):
    assert np.allclose(smooth(np.full(shape, 0.3), strength=5), 0.3)


def test_zero_strength_is_identity():
    assert np.array_equal(smooth(PHOTO, strength=0), PHOTO)


def test_high_strength_converges_despite_rounding(monkeypatch):
    low_contrast = 0.5 + 0.03 * PHOTO
    stopped = smooth(low_contrast, strength=5, gap=0.001)
    monkeypatch.setattr(tv_schedule, "MAX_ITERATIONS", 1000)
    assert np.array_equal(smooth(low_contrast, strength=5, gap=0.001), stopped)
    assert stopped.std((1, 2)).max() < 0.001


def test_row_blocks_give_identical_bytes(monkeypatch):
    expected = smooth(PHOTO, strength=0.5)
    for patched_module in threads, module:
        monkeypatch.setattr(patched_module, "MIN_PIXELS_PER_THREAD", 100)
    with threads.limit_threads(20):
        assert np.array_equal(smooth(PHOTO, strength=0.5), expected)


def test_narrow_image_matches_the_untransposed_solution(monkeypatch):
    transposed = smooth(PHOTO[..., :9])
    monkeypatch.setattr(module, "MIN_ROW_LENGTH", 0)
    np.testing.assert_allclose(transposed, smooth(PHOTO[..., :9]), atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 40_000), (40_000, 1), (10_000, 4), (1250, 32)])
def test_peak_memory_is_proportional_to_the_pixel_count(shape):
    planes = np.random.default_rng(0).random((3, *shape), np.float32)
    smooth(PHOTO)  # Loads the kernels.
    tracemalloc.start()
    try:
        smooth(planes)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 12 * planes.nbytes


@pytest.mark.skipif(not IS_X86, reason="only x86 CPUs are slow with subnormals")
def test_state_has_no_subnormals_around_an_object_on_black():
    planes = np.zeros((1, 128, 128), np.float32)
    planes[:, :8, :8] = 1
    block = RowBlock(planes, 0.5, 0, 128)
    minima = []

    def run_sweep(step_sizes):
        block.iterate(step_sizes)
        minima.append(np.abs(block.state[block.state != 0]).min())

    # A constant gap never converges, so every step size of the schedule is used.
    iterate_until_converged(run_sweep, lambda: [np.ones((1, 2))], planes, 0.5, 0)
    assert min(minima) >= np.finfo(np.float32).tiny
