import numpy as np
import pytest
from scipy.linalg import solve

from tvseg.core.threads import limit_threads
from tvseg.smoothing.least_squares import PASSES, filter_planes


def filter_with_dense_solver(planes, conductance):
    """Solve the normal equations of each line of each pass, in float64."""
    planes = planes.astype(float)
    for axis, weight, sigma in PASSES:
        lines = np.moveaxis(planes, 2 - axis, 0)
        for line, line_conductance in zip(
            lines, np.moveaxis(conductance[axis], 1 - axis, 0), strict=True
        ):
            difference = np.diff(np.eye(line.shape[1]), axis=0)
            squared_distance = (np.diff(line) ** 2).sum(0) * max(1, 3 / len(planes))
            weights = weight * line_conductance[:-1] / (1 + squared_distance / sigma**2)
            system = np.eye(line.shape[1]) + difference.T * weights @ difference
            line[...] = solve(system, line.T).T
    return planes


@pytest.mark.parametrize("shape", [(3, 9, 14), (1, 20, 1), (1, 1, 20), (5, 6, 7), (3, 1, 1)])
def test_result_equals_dense_solution(shape):
    rng = np.random.default_rng(0)
    planes, conductance = rng.random(shape, np.float32), rng.random((2, *shape[1:]), np.float32)
    expected = filter_with_dense_solver(planes, conductance)
    np.testing.assert_allclose(filter_planes(planes, conductance), expected, atol=1e-4)


def test_zero_conductance_keeps_flat_regions_exact():
    planes, conductance = np.full((3, 30, 40), 0.3, np.float32), np.ones((2, 30, 40), np.float32)
    planes[..., 25:], conductance[1, :, 24] = 0.31, 0
    np.testing.assert_array_equal(filter_planes(planes, conductance), planes)


def test_result_is_independent_of_blocks_and_threads(monkeypatch):
    rng = np.random.default_rng(0)
    planes, conductance = rng.random((3, 300, 400), np.float32), rng.random((2, 300, 400), "f")
    blockwise = filter_planes(planes, conductance)
    monkeypatch.setattr("tvseg.smoothing.least_squares.MIN_BLOCK_LINES", 400)
    with limit_threads(1):
        np.testing.assert_array_equal(blockwise, filter_planes(planes, conductance))


def test_masked_pixels_do_not_shift_the_valid_ones():
    planes, conductance = np.full((1, 20, 60), 0.5, np.float32), np.ones((2, 20, 60), np.float32)
    planes[..., 9:] = 0.55  # The last valid column, repeated.
    valid = np.tile(np.arange(60) < 10, (20, 1))
    mean = filter_planes(planes, conductance, valid)[0][valid].mean()
    assert mean == pytest.approx(0.505, abs=1e-3)
    assert filter_planes(planes, conductance)[0][valid].mean() > 0.52


def test_black_areas_have_no_subnormal_values():
    planes = np.zeros((1, 4, 600), np.float32)
    planes[..., 0] = 1
    filtered = filter_planes(planes, np.full((2, 4, 600), 1e-3, np.float32))
    assert 0 < filtered[filtered > 0].min() < 1e-30
    assert filtered[filtered > 0].min() >= np.finfo(np.float32).smallest_normal
