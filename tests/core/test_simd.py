import numpy as np
import pytest
from numba import njit

from tvseg.core.compiler import vectors  # noqa: F401  It implements them for `njit`.
from tvseg.core.simd import (
    WIDTH,
    broadcast,
    get_lane_indices,
    load,
    reduce_all,
    reduce_sum,
    store,
    where,
)


def apply_every_operation(values, index, output):
    vector = load(values, index)
    result = broadcast(2)
    result += 3 * vector - get_lane_indices()
    store(output, 1, where((vector < 0.7) & (vector * -1 <= -0.2), result, -1))
    return reduce_sum(vector), reduce_all(vector < 1), reduce_all(vector == values[index])


def test_vector_operations_match_numpy():
    values, output = np.random.default_rng(0).random(40, np.float32), np.zeros(18, np.float32)
    sum_, all_below_one, all_equal = njit(apply_every_operation)(values, 3, output)
    vector = values[3 : 3 + WIDTH]
    expected = np.where((vector < 0.7) & (vector >= 0.2), 2 + 3 * vector - np.arange(WIDTH), -1)
    np.testing.assert_allclose(output, [0, *expected, 0], atol=1e-5)
    assert (sum_, all_below_one, all_equal) == (pytest.approx(vector.sum()), True, False)


def test_bounds_check_covers_last_lane():
    checked = njit(boundscheck=True)(lambda values, index: reduce_sum(load(values, index)))
    values = np.ones(20, np.float32)
    assert checked(values, 4) == WIDTH
    with pytest.raises(IndexError):
        checked(values, 5)


def test_float64_array_is_rejected():
    with pytest.raises(TypeError, match="float32"):
        njit(lambda values: reduce_sum(load(values, 0)))(np.ones(20))
