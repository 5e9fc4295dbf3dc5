"""Products of narrow matrices: faster than one BLAS thread, and BLAS ignores `limit_threads`."""

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints
from tvseg.core.jit import kernel
from tvseg.core.simd import WIDTH, broadcast, load, reduce_sum, store


def multiply_matrices(left: Floats, right: Floats) -> Floats:
    """Return `left @ right`."""
    padded = pad_columns(right)
    result = np.empty((len(left), padded.shape[1]), np.float32)
    _multiply(np.ascontiguousarray(left), padded, result)
    return result[:, : right.shape[1]]


def pad_columns(values: Floats) -> Floats:
    """Return `values` as a contiguous matrix, zero-padded to a multiple of WIDTH columns."""
    rows, columns = values.shape
    if columns % WIDTH == 0:
        return np.ascontiguousarray(values)
    padded = np.zeros((rows, columns + -columns % WIDTH), np.float32)
    padded[:, :columns] = values
    return padded


def compute_edge_products(left: Floats, right: Floats, edges: Ints) -> Floats:
    """Return the dot product of `left[a]` and `right[b]` for each row (a, b) of `edges`."""
    result = np.empty(len(edges), np.float32)
    _reduce_edges(pad_columns(left), pad_columns(right), edges, False, result)
    return result


def compute_edge_distances(values: Floats, edges: Ints) -> Floats:
    """Return the distance from `values[a]` to `values[b]` for each row (a, b) of `edges`."""
    result, padded = np.empty(len(edges), np.float32), pad_columns(values)
    _reduce_edges(padded, padded, edges, True, result)
    return np.sqrt(result)


def sum_rows(rows: Floats, groups: Ints, group_count: int) -> Floats:
    """Return (group_count, columns): the sum of the `rows` that have each index in `groups`."""
    sums = np.zeros((group_count, rows.shape[1]))
    _add_rows(rows, groups, sums)
    return sums.astype(np.float32)


@kernel
def _add_rows(rows: Floats, groups: Ints, sums: Array) -> None:
    """Several times faster than `np.add.at`."""
    for index in range(len(rows)):
        for column in range(rows.shape[1]):
            sums[groups[index], column] += rows[index, column]


@kernel
def _multiply(left: Floats, right: Floats, result: Floats) -> None:
    """Process four rows at a time, which hides the latency of each accumulation."""
    last, columns = len(left) - 1, right.shape[1]
    for row in range(0, len(left), 4):
        rows = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
        a, b, c, d = left[rows[0]], left[rows[1]], left[rows[2]], left[rows[3]]
        for column in range(0, columns, WIDTH):
            sums = broadcast(0), broadcast(0), broadcast(0), broadcast(0)
            for k in range(len(right)):
                x = load(right, k * columns + column)
                sums = (
                    sums[0] + x * a[k],
                    sums[1] + x * b[k],
                    sums[2] + x * c[k],
                    sums[3] + x * d[k],
                )
            for index in range(4):
                store(result, rows[index] * columns + column, sums[index])


@kernel
def _reduce_edges(
    left: Floats, right: Floats, edges: Ints, as_distance: bool, result: Floats
) -> None:
    columns = left.shape[1]
    for index in range(len(edges)):
        sums = broadcast(0)
        for column in range(0, columns, WIDTH):
            a = load(left, edges[index, 0] * columns + column)
            b = load(right, edges[index, 1] * columns + column)
            sums += (a - b) * (a - b) if as_distance else a * b
        result[index] = reduce_sum(sums)
