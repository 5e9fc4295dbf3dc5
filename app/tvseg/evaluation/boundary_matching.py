"""One-to-one matching of boundary pixels, as in the BSDS500 benchmark (Martin et al. 2004)."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, hypot

import numpy as np

from tvseg.core.arrays import Array, Ints, Mask, Shape
from tvseg.core.jit import kernel
from tvseg.evaluation.assignment import BipartiteGraph, find_matched_columns

TOLERANCE = 0.0075
"""The maximum distance between matched pixels, as a fraction of the image diagonal."""

COST_PER_PIXEL = 100
MAX_CANDIDATE_PAIRS = 12_000_000  # In adjacent cells; about a third are within the tolerance.
MAX_EDGE_VISITS = 60_000_000  # About half a second.


@dataclass(frozen=True)
class BoundaryPoints:
    """Boundary pixels sorted by grid cell. A pixel's match is within the surrounding 3x3 cells."""

    shape: Shape
    y: Ints
    x: Ints
    cells: Array

    @staticmethod
    def from_mask(boundaries: Mask) -> BoundaryPoints:
        shape = boundaries.shape[0], boundaries.shape[1]
        y, x = np.divmod(np.flatnonzero(boundaries).astype(np.int32), shape[1])
        cell_side, _, column_count = _compute_grid(shape)
        cells = ((y // cell_side + 1) * column_count + x // cell_side + 1).astype(np.uint16)
        order = np.argsort(cells, kind="stable")  # NumPy uses a radix sort for 16 bits.
        return BoundaryPoints(shape, y[order], x[order], cells[order])

    def __len__(self) -> int:
        return len(self.cells)

    def subsample(self, stride: int) -> BoundaryPoints:
        if stride == 1:
            return self
        y, x, cells = (array[::stride].copy() for array in (self.y, self.x, self.cells))
        return BoundaryPoints(self.shape, y, x, cells)

    @cached_property
    def cell_offsets(self) -> Ints:
        """The index of each cell's first point, then the point count."""
        _, row_count, column_count = _compute_grid(self.shape)
        counts = np.bincount(self.cells + 1, minlength=row_count * column_count + 1)
        return counts.cumsum(dtype=np.int32)


def get_tolerance(shape: Shape) -> float:
    """Return the maximum distance between matched pixels, in pixels."""
    return TOLERANCE * hypot(*shape)


def match_boundaries(predicted: BoundaryPoints, truth: BoundaryPoints) -> tuple[Mask, int]:
    """Return which of `predicted.subsample(stride)` are matched, and `stride`.

    The stride is 1 unless exact matching exceeds the work limits. It is a power of two, so that
    the samples used for different ground truths are nested.
    """
    stride, candidate_count = 1, _count_candidate_pairs(predicted, truth)
    while candidate_count > MAX_CANDIDATE_PAIRS * stride**2:
        stride *= 2
    while True:
        graph = _build_graph(predicted.subsample(stride), truth.subsample(stride))
        if (matched := find_matched_columns(graph, MAX_EDGE_VISITS)) is not None:
            return matched, stride
        stride *= 2


def _compute_grid(shape: Shape) -> tuple[int, int, int]:
    """Return the cell side in pixels, and the row and column counts including one of padding."""
    cell_side = max(1, int(get_tolerance(shape)))
    return cell_side, ceil(shape[0] / cell_side) + 2, ceil(shape[1] / cell_side) + 2


def _count_candidate_pairs(predicted: BoundaryPoints, truth: BoundaryPoints) -> int:
    column_count, true_counts = _compute_grid(truth.shape)[2], np.diff(truth.cell_offsets)
    occupied = np.flatnonzero(true_counts)
    cells = occupied + np.array([[-column_count], [0], [column_count]])
    offsets = predicted.cell_offsets
    return int((offsets[cells + 2] - offsets[cells - 1]).sum(0) @ true_counts[occupied])


def _build_graph(predicted: BoundaryPoints, truth: BoundaryPoints) -> BipartiteGraph:
    """Rows are ground-truth pixels, and columns are predicted pixels."""
    offsets = np.zeros(len(truth) + 1, np.int32)
    columns, costs = np.empty((2, _count_candidate_pairs(predicted, truth) + 1), np.int32)
    _list_edges(
        *(truth.y, truth.x, truth.cells),
        *(predicted.y, predicted.x, predicted.cell_offsets),
        _compute_grid(truth.shape)[2],
        int(get_tolerance(truth.shape) ** 2),
        *(offsets, columns, costs),
    )
    return BipartiteGraph(offsets, columns[: offsets[-1]], costs[: offsets[-1]], len(predicted))


@kernel
def _list_edges(
    true_y: Ints,
    true_x: Ints,
    true_cells: Array,
    y: Ints,
    x: Ints,
    cell_offsets: Ints,
    grid_width: int,
    max_squared_distance: int,
    offsets: Ints,
    columns: Ints,
    costs: Ints,
) -> None:
    edge_count = 0
    for row in range(len(true_cells)):
        centre = true_cells[row]
        for cell in range(centre - grid_width, centre + grid_width + 1, grid_width):
            start, stop = np.uint32(cell_offsets[cell - 1]), np.uint32(cell_offsets[cell + 2])
            for point in range(start, stop):
                squared_distance = (y[point] - true_y[row]) ** 2 + (x[point] - true_x[row]) ** 2
                columns[edge_count], costs[edge_count] = point, squared_distance
                edge_count += squared_distance <= max_squared_distance  # Branchless.
        offsets[row + 1] = edge_count
    for edge in range(edge_count):
        costs[edge] = np.int32(COST_PER_PIXEL * np.sqrt(costs[edge]) + 0.5)
