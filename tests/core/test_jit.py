import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tvseg.core.jit import kernel
from tvseg.core.kernel_cache import KernelCache
from tvseg.core.labels import map_labels


@kernel
def sum_rows(values, scale=1):
    if scale < 0:
        raise ValueError("scale is negative")
    sums = np.zeros(len(values), np.float64)
    for y in range(len(values)):
        for value in values[y]:
            sums[y] += scale * value
    return sums


@kernel
def get_tail(values):
    return values[1:]


def test_kernel_is_specialised_for_each_layout_and_binds_keywords():
    values = np.arange(12.0).reshape(3, 4)
    for view in values, values.T, values[:, ::2]:
        assert sum_rows(view).tolist() == view.sum(1).tolist()
    assert sum_rows(values, scale=2).tolist() == [12, 44, 76]
    with pytest.raises(ValueError, match="negative"):
        sum_rows(values, -1)
    with pytest.raises(TypeError, match="not list"):
        sum_rows([[1.0]])


def test_kernel_neither_leaks_nor_releases_arrays():
    values = np.ones((100_000, 1))
    sum_rows(values), get_tail(values)
    reference_count = sys.getrefcount(values)
    tracemalloc.start()
    try:
        sum_rows(values)
        size, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert size < values.nbytes / 10 < values.nbytes <= peak
    tail = get_tail(values)
    assert sys.getrefcount(values) == reference_count + 1
    del tail
    assert sys.getrefcount(values) == reference_count


def test_concurrent_misses_compile_once(monkeypatch, tmp_path):
    monkeypatch.setattr(KernelCache, "_get_entry_path", lambda *_: tmp_path / "entry.kernel")
    cache, compiled = KernelCache(get_tail.function), []

    def load_entry(number):
        return cache.load_or_compile((), lambda: compiled.append(number) or ["code", number])

    with ThreadPoolExecutor(4) as pool:
        entries = list(pool.map(load_entry, range(4)))
    assert entries == [["code", *compiled]] * 4


def test_host_can_import_numba_after_a_cached_kernel_ran():
    script = """import numpy as np
from tvseg.core.labels import map_labels
print(map_labels(np.zeros((1, 1), np.int32), np.full(1, 7, np.int32)).item())
import numba
print(numba._helperlib.__name__, numba.njit(lambda: np.ones(3).size)())"""
    map_labels(np.zeros((1, 1), np.int32), np.full(1, 7, np.int32))
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["7", "numba._helperlib", "3"]
