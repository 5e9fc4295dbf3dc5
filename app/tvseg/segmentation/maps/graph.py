"""A region adjacency graph whose features are all sums, so that it can be contracted and joined."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tvseg.core.arrays import Floats, Ints, Labels
from tvseg.core.runs import Runs
from tvseg.segmentation.maps.cost import (
    AREA,
    FIRST_BAND,
    LENGTH,
    PERIMETER,
    TEXTURE,
    MapRegions,
    merge_by_map_cost,
)
from tvseg.segmentation.maps.features import LOG_GRADIENT, MapFeatures
from tvseg.segmentation.merging.agglomerate import order_merges
from tvseg.segmentation.merging.graph import build_region_graph
from tvseg.segmentation.merging.products import sum_rows


@dataclass(frozen=True)
class MapGraph:
    region_sums: Floats
    """(nodes, columns of `MapRegions`). Node 0 has no edges."""

    ends: Ints
    """(edges, 2): nodes."""

    edge_sums: Floats

    contacts: Ints
    """(edges, 2): the labels of two adjacent leaves, one in each end. Contraction keeps them."""

    @staticmethod
    def from_leaves(leaves: Labels, features: MapFeatures) -> MapGraph:
        """Measure `leaves`, whose labels become the nodes."""
        graph, runs = build_region_graph(leaves), Runs.from_labels(leaves)
        edge_sums = np.ones((len(graph.edges), 1 + len(features.cues)), np.float32)
        for column, plane in enumerate(features.cues, 1):
            edge_sums[:, column] = np.add(*graph.compute_side_means(plane)) / 2
        edge_sums *= graph.lengths[:, None]
        band_count, textures = len(features.planes), features.cues[LOG_GRADIENT, None]
        texture_sums, areas = runs.compute_sums(textures).T
        region_sums = np.zeros((len(areas), FIRST_BAND + 2 * band_count), np.float32)
        region_sums[:, AREA], region_sums[:, TEXTURE] = areas, texture_sums
        region_sums[:, FIRST_BAND:-band_count] = runs.compute_sums(features.planes)[:, :-1]
        region_sums[:, -band_count:] = runs.compute_sums(features.contrasts)[:, :-1]
        return MapGraph(region_sums, graph.edges, edge_sums, graph.edges)

    @staticmethod
    def from_parts(parts: Sequence[MapGraph]) -> MapGraph:
        """Concatenate `parts`, whose ends already refer to the concatenated nodes."""
        return MapGraph(
            np.concatenate([part.region_sums for part in parts]),
            np.concatenate([part.ends for part in parts]),
            np.concatenate([part.edge_sums for part in parts]),
            np.concatenate([part.contacts for part in parts]),
        )

    def compute_regions(self) -> MapRegions:
        """Return the region sums with their perimeters, which exclude masks and borders."""
        sums, lengths = self.region_sums.copy(), self.edge_sums[:, LENGTH].repeat(2)
        sums[:, PERIMETER] = np.bincount(self.ends.ravel(), lengths, len(sums))
        return MapRegions(sums)

    def order_merges(self, term_weights: Floats) -> tuple[Ints, Floats]:
        """Agglomerate all nodes, and return the edge index and the cost of each merge."""
        regions = self.compute_regions()
        return order_merges(merge_by_map_cost, self.ends, self.edge_sums, regions, term_weights)

    def contract(self, lookup_table: Ints) -> MapGraph:
        """Return the graph of the nodes `lookup_table[node]`, with one edge for each pair."""
        node_count = int(lookup_table.max()) + 1
        first, second = lookup_table.take(self.ends).T
        kept = np.flatnonzero(first != second)
        pairs = np.stack([first.take(kept), second.take(kept)], axis=1)
        keys = pairs.min(axis=1).astype(np.int64) * node_count + pairs.max(axis=1)
        _, indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return MapGraph(
            sum_rows(self.region_sums, lookup_table, node_count),
            pairs[indices],
            sum_rows(self.edge_sums[kept], inverse.astype(np.int32), len(indices)),
            self.contacts[kept[indices]],
        )
