"""Diffusion on the region adjacency graph. Unlike a blur, it can stop at boundaries."""

from dataclasses import dataclass

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints
from tvseg.core.jit import kernel
from tvseg.core.simd import WIDTH, broadcast, load, store

SELF_LOOP_WEIGHT = 0.3
"""Times the square root of a region's area, which is comparable with a boundary length."""

MIN_SELF_LOOP = np.float32(1e-6)

CONDUCTANCE_DECAY, MAX_CONTRAST = 2, 10
"""An edge conducts its length times exp(-CONDUCTANCE_DECAY * min(contrast, MAX_CONTRAST))."""


@dataclass(frozen=True)
class TransitionMatrix:
    """One step of a random walk, in compressed sparse row format. Twice as fast as SciPy's."""

    rows: Ints
    """The region of each stored row. They are sorted by length, which avoids branch misses."""

    row_starts: Ints
    columns: Ints
    probabilities: Floats

    @staticmethod
    def from_edges(edges: Ints, conductances: Floats, self_loops: Array) -> TransitionMatrix:
        """Normalise the weights of `edges`, (n, 2), and of each region's self-loop, by rows."""
        lengths = np.bincount(edges.ravel(), minlength=len(self_loops)) + 1
        rows = np.argsort(lengths.astype(np.uint8), kind="stable").astype(np.int32)
        starts, cursors = np.zeros(len(rows) + 1, np.int32), np.empty_like(rows)
        starts[1:] = np.cumsum(lengths[rows])
        cursors[rows] = starts[:-1]
        columns, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        _fill_rows(edges, conductances, self_loops, cursors, columns, weights)
        weights /= np.repeat(np.add.reduceat(weights, starts[:-1]), np.diff(starts))
        return TransitionMatrix(rows, starts, columns, weights)

    def diffuse(self, values: Floats, steps: int) -> Floats:
        """Return `values`, (regions, features), multiplied by the matrix `steps` times."""
        region_count, feature_count = values.shape
        result = np.empty_like(values)
        for first in range(0, feature_count, WIDTH):  # One vector per region fits in the cache.
            block = values[:, first : first + WIDTH]
            source, target = np.zeros((2, region_count, WIDTH), np.float32)
            source[:, : block.shape[1]] = block
            for _ in range(steps):
                _multiply_sparse(
                    self.rows, self.row_starts, self.columns, self.probabilities, source, target
                )
                source, target = target, source
            result[:, first : first + WIDTH] = source[:, : block.shape[1]]
        return result


@dataclass(frozen=True)
class DiffusionOperators:
    """A region adjacency graph with its two transition matrices."""

    edges: Ints
    areas: Floats

    conductances: Floats
    """(edges,): the weights of `edge_aware`."""

    isotropic: TransitionMatrix
    edge_aware: TransitionMatrix

    @staticmethod
    def from_edges(
        edges: Ints, areas: Floats, lengths: Floats, contrast: Floats
    ) -> DiffusionOperators:
        """`contrast` is each edge's colour difference, relative to the gradient around it."""
        self_loops: Array = SELF_LOOP_WEIGHT * np.sqrt(areas) + MIN_SELF_LOOP
        conductances = lengths * np.exp(-CONDUCTANCE_DECAY * np.minimum(contrast, MAX_CONTRAST))
        isotropic = TransitionMatrix.from_edges(edges, lengths, self_loops)
        edge_aware = TransitionMatrix.from_edges(edges, conductances, self_loops)
        return DiffusionOperators(edges, areas, conductances, isotropic, edge_aware)


@kernel
def _fill_rows(
    edges: Ints,
    conductances: Floats,
    self_loops: Floats,
    cursors: Ints,
    columns: Ints,
    weights: Floats,
) -> None:
    for edge in range(len(edges)):
        for side in range(2):
            region = edges[edge, side]
            columns[cursors[region]] = edges[edge, 1 - side]
            weights[cursors[region]] = conductances[edge]
            cursors[region] += 1
    for region in range(len(self_loops)):
        columns[cursors[region]], weights[cursors[region]] = region, self_loops[region]


@kernel
def _multiply_sparse(
    rows: Ints, starts: Ints, columns: Ints, weights: Floats, source: Floats, target: Floats
) -> None:
    for row in range(len(rows)):
        total = broadcast(0)
        for entry in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
            total += load(source, columns[entry] * WIDTH) * weights[entry]
        store(target, rows[row] * WIDTH, total)
