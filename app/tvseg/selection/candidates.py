"""Candidate regions for a prompt: the prefixes of two floods from it."""

from dataclasses import dataclass

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Mask
from tvseg.core.jit import kernel
from tvseg.selection.paths import flood_graph
from tvseg.selection.query import Query

AREA_RATIO = 1.12
"""A flood gives one candidate per interval of areas with this ratio."""

BOUNDARY_CUES = "bias", "level", "distance", "log_distance", "colour"
"""The edge cues that are summed along a boundary. The sum of the first is its length."""

TIE_WEIGHT = 1e-3


@dataclass(frozen=True)
class NestedRegions:
    """Region k has the leaves `order[: sizes[k]]`."""

    order: Ints
    sizes: Array

    boundary_sums: Array
    """(2, BOUNDARY_CUES, regions): along the boundary that each region would add to the mask, and
    along the one that it would remove."""

    def compute_sums(self, values: Array) -> Array:
        """Return the sum of `values`, which has a row per leaf, over each region."""
        ordered = values.take(self.order[: self.sizes[-1]], axis=0)
        return np.add.reduceat(ordered, np.append(0, self.sizes[:-1]), axis=0).cumsum(axis=0)


def propose_regions(query: Query, log_odds: Floats) -> list[NestedRegions]:
    """Flood by the `log_odds` that each leaf changes side, and by the hierarchy."""
    index = query.index
    if query.kind == "box":
        seed, levels = int(np.where(query.is_allowed, log_odds, -np.inf).argmax()), -query.levels
    else:
        seed, levels = int(query.same_leaves[-1]), query.levels
    edge_values = np.stack([index.lengths * index.edge_cues[name] for name in BOUNDARY_CUES], 1)
    families = []
    for costs in -log_odds, levels - TIE_WEIGHT * log_odds:
        order = flood_graph(index.graph, costs, seed, query.is_allowed)
        sums = np.zeros((len(order), 2, len(BOUNDARY_CUES)))
        _sum_boundaries(*index.graph, edge_values, order, query.is_done, sums)
        lengths, level_sums, *_ = sums[:, 0].T
        ranks = _choose_ranks(index.areas[order], level_sums / (lengths + 1))
        families.append(NestedRegions(order, ranks + 1, np.moveaxis(sums[ranks], 0, -1)))
    return families


def _choose_ranks(leaf_areas: Floats, strengths: Array) -> Array:
    """Return the end of the prefix with the strongest boundary in each interval of areas."""
    intervals = (np.log1p(leaf_areas.cumsum()) / np.log(AREA_RATIO)).astype(int)
    starts = np.flatnonzero(np.diff(intervals, prepend=-1))
    strengths[-1] = np.inf  # The whole flood is always a candidate.
    maxima = np.maximum.reduceat(strengths, starts).repeat(np.diff(starts, append=len(strengths)))
    return np.maximum.reduceat(np.arange(len(strengths)) * (strengths == maxima), starts)


@kernel
def _sum_boundaries(
    starts: Ints,
    neighbours: Ints,
    edge_indices: Ints,
    edge_values: Floats,
    order: Ints,
    is_done: Mask,
    sums: Array,
) -> None:
    """Sum `edge_values` over the boundary of each prefix of `order`, into (prefixes, 2, values).

    The second sum has the edges to leaves that are `is_done`, and the first has the others.
    """
    is_inside = np.zeros(len(is_done), np.bool_)
    for rank, leaf in enumerate(order):
        is_inside[leaf] = True
        for side in range(2 if rank else 0):
            for column in range(edge_values.shape[1]):
                sums[rank, side, column] = sums[rank - 1, side, column]
        for entry in range(starts[leaf], starts[leaf + 1]):
            other = neighbours[entry]
            side, sign = (0, -1) if is_inside[other] else (int(is_done[other]), 1)
            for column in range(edge_values.shape[1]):
                sums[rank, side, column] += sign * edge_values[edge_indices[entry], column]
