import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from tvseg.core import threads
from tvseg.core.image_stack import PlanarVolume
from tvseg.smoothing.gaussian import GaussianParams, smooth_gaussian_volume
from tvseg.smoothing.tv import TVParams
from tvseg.smoothing.tv_volume import smooth_tv_volume

PLANES = np.random.default_rng(0).normal(0.3, 0.1, (2, 7, 12, 19)).astype(np.float32)
PLANES[:, 2:5, 3:9, 5:14] += 0.4


def solve_by_dual_projection(f, weights, strength):
    """Projected gradient descent on the dual problem (Chambolle 2005), in float64."""
    p, step = np.zeros((3, *f.shape)), 0.24 / np.sum(np.square(weights)) * 2
    for _ in range(1500):
        u = f + sum(w * np.diff(p[i], axis=i + 1, prepend=0) for i, w in enumerate(weights))
        for i, weight in enumerate(weights):
            p[i] += step * weight * np.diff(u, axis=i + 1, append=u.take([-1], i + 1))
        p /= np.maximum(1, np.sqrt(np.square(p).sum((0, 1))) / strength)
    return u


@pytest.mark.parametrize("anisotropy", [0.5, 4])
def test_tv_matches_an_independent_solver(anisotropy):
    expected = solve_by_dual_projection(PLANES, (1 / anisotropy, 1, 1), 0.1)
    smoothed = smooth_tv_volume(PlanarVolume(PLANES, anisotropy), TVParams(gap=0.001))
    assert np.sqrt(np.mean((smoothed - expected) ** 2)) < 0.002


def test_channel_coupling_smooths_each_band_alone():
    smoothed = smooth_tv_volume(PlanarVolume(PLANES, 2), TVParams(coupling="channel"))
    assert np.array_equal(smoothed[1:], smooth_tv_volume(PlanarVolume(PLANES[1:], 2), TVParams()))


def test_tv_is_independent_of_the_thread_count(monkeypatch):
    expected = smooth_tv_volume(PlanarVolume(PLANES, 2), TVParams())
    monkeypatch.setattr(threads, "MIN_PIXELS_PER_THREAD", 100)
    with threads.limit_threads(5):
        assert np.array_equal(smooth_tv_volume(PlanarVolume(PLANES, 2), TVParams()), expected)


def test_gaussian_matches_scipy():
    smoothed = smooth_gaussian_volume(PlanarVolume(PLANES, 2), GaussianParams(strength=1.5))
    np.testing.assert_allclose(smoothed, gaussian_filter(PLANES, (0, 0.75, 1.5, 1.5)), atol=1e-5)
