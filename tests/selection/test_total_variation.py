from itertools import product

import numpy as np
import pytest

from tvseg.selection.total_variation import smooth_on_graph
from tvseg_train.selection.output_fit import backpropagate

NODE_COUNT = 10


@pytest.fixture(params=range(3))
def problem(request):
    rng = np.random.default_rng(request.param)
    edges = np.argwhere(np.triu(rng.random((NODE_COUNT, NODE_COUNT)) < 0.4, 1))
    values, masses = rng.standard_normal(NODE_COUNT, np.float32), 1 + rng.random(NODE_COUNT, "f")
    return values, masses, edges.astype(np.int32, "C"), rng.random(len(edges), np.float32) / 2


def test_each_threshold_is_a_minimum_cut(problem):
    values, masses, edges, capacities = problem
    result, _ = smooth_on_graph(*problem, sweep_count=300)
    subsets = np.array(list(product([False, True], repeat=NODE_COUNT)))
    cuts = (subsets[:, edges[:, 0]] != subsets[:, edges[:, 1]]) @ capacities
    for threshold in np.linspace(-1, 1, 9):
        best = subsets[(cuts - subsets @ (masses * (values - threshold))).argmin()]
        assert np.array_equal(result > threshold, best)


def test_derivatives_equal_finite_differences(problem):
    values, masses, edges, capacities = problem
    slopes, step = np.linspace(-1, 2, NODE_COUNT, dtype=np.float32), np.float32(1e-3)
    result, saturations = smooth_on_graph(*problem)
    actual = np.concatenate(backpropagate(slopes, masses, edges, saturations))
    expected = []
    for offsets in step * np.eye(len(actual), dtype=np.float32):
        moved = values + offsets[:NODE_COUNT], masses, edges, capacities + offsets[NODE_COUNT:]
        expected.append((smooth_on_graph(*moved)[0] - result) @ slopes / step)
    np.testing.assert_allclose(actual, expected, atol=0.02)
