import numpy as np
import pytest

from tvseg.core.jit import kernel
from tvseg.segmentation.graph_based.radix_sort import allocate_sort_space, compute_order


@kernel
def store_order(keys, space, order):
    for rank, index in enumerate(compute_order(keys, 1, space)):
        order[rank] = index


@pytest.mark.parametrize("count", [0, 1, 2, 30_000])
@pytest.mark.parametrize(("low", "high"), [(5, 6), (0, 8), (0, 2**32)])
def test_order_matches_stable_numpy_sort_of_two_digits(count, low, high):
    keys = np.random.default_rng(0).integers(low, high, count, np.uint32)
    order = np.empty(count, np.int64)
    store_order(keys, allocate_sort_space(count), order)
    assert order.tolist() == np.argsort(keys >> 1 & 2**20 - 1, stable=True).tolist()
