"""A labelled map as a graph, with what `tvseg-train maps` measures on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from tvseg.core.arrays import Array, Floats, Ints
from tvseg.core.hierarchy import compute_leaf_labels, compute_smaller_areas
from tvseg.core.jit import vector_kernel
from tvseg.evaluation.contingency import compact_labels, compute_contingency_table
from tvseg.evaluation.dataset import Example
from tvseg.imaging.label_maps import read_ground_truths
from tvseg.imaging.normalisation import convert_to_linear
from tvseg.imaging.options import ReadParams
from tvseg.imaging.sizes import check_same_size
from tvseg.imaging.uploads import Uploads, decode_uploads
from tvseg.segmentation.maps.cost import AREA, TERMS, MapRegions, compute_terms
from tvseg.segmentation.maps.features import MapFeatures
from tvseg.segmentation.maps.graph import MapGraph
from tvseg.segmentation.maps.weights import limit_merge_areas
from tvseg_train.fit_cases import Samples

EDGE_SAMPLE_SIZE = 600


@dataclass(frozen=True)
class MapCase:
    graph: MapGraph

    overlaps: csr_array
    """(nodes, truth labels): the area of each intersection. Truth label 0 is unlabelled."""

    @staticmethod
    def from_example(example: Example) -> MapCase:
        image = decode_uploads(Uploads(example.image.read_bytes()), ReadParams())
        truth = compact_labels(
            next(iter(read_ground_truths(example.truths[0].read_bytes()))).labels
        )
        check_same_size(f"truth of {example.name}", truth.shape, image.shape)
        features = MapFeatures.from_planes(convert_to_linear(image), image.valid)
        leaves = features.oversegment(image.valid)
        table = compute_contingency_table(leaves, truth)
        overlaps = csr_array((table.overlaps, (table.predicted_labels, table.true_labels)))
        return MapCase(MapGraph.from_leaves(leaves, features), overlaps.astype(float))

    @cached_property
    def areas(self) -> Ints:
        return self.graph.region_sums[:, AREA].astype(np.int32)

    @cached_property
    def truth_areas(self) -> Array:
        """By truth label from 1."""
        return np.asarray(self.overlaps.sum(axis=0))[1:]

    def agglomerate(self, term_weights: Floats) -> MergedCase:
        order, costs = self.graph.order_merges(term_weights)
        merges = self.graph.ends[order]
        smaller_areas = compute_smaller_areas(merges, self.areas.copy())
        limits = (limit_merge_areas(area, smaller_areas) for area in (0, np.inf))
        return MergedCase(self, merges, np.maximum.accumulate(costs), *limits)

    def sum_overlaps(self, lookup_table: Ints) -> csr_array:
        """Return `overlaps` for the regions `lookup_table[node]`."""
        entries = self.overlaps.tocoo()
        return csr_array((entries.data, (lookup_table[entries.row], entries.col)))

    def sample_edges(self, rng: Generator) -> Samples:
        """Sample edges at a mostly labelled node. The target is 1 if their truths differ."""
        graph, overlaps = self.graph, self.overlaps
        is_labelled = 2 * overlaps[:, 1:].sum(axis=1) > self.areas
        edges = rng.permutation(np.flatnonzero(is_labelled[graph.ends].any(axis=1)))
        ends, sums = graph.ends[edges[:EDGE_SAMPLE_SIZE]], graph.edge_sums[edges[:EDGE_SAMPLE_SIZE]]
        first, second = overlaps[ends[:, 0]], overlaps[ends[:, 1]]
        norms = np.sqrt((first * first).sum(axis=1) * (second * second).sum(axis=1))
        terms = np.empty((len(ends), len(TERMS)), np.float32)
        _fill_terms(graph.compute_regions(), ends, sums, terms)
        sizes = np.sqrt(1 / (1 / self.areas[ends]).sum(axis=1))
        return Samples(terms, 1 - (first * second).sum(axis=1) / norms, sizes / sizes.sum())


@dataclass(frozen=True)
class MergedCase:
    case: MapCase
    merges: Ints
    costs: Floats

    min_areas: Array
    max_areas: Array
    """The least and the greatest `region_area` from which each merge may be applied."""

    def contract(self, mean_area: float) -> MapCase:
        """Return the case after the merges that leave regions of `mean_area`."""
        case = self.case
        count = max(0, len(case.areas) - 2 - int(case.areas[1:].sum() / mean_area))
        lookup_table = compute_leaf_labels(self.merges[:count], len(case.areas) - 1)
        return MapCase(case.graph.contract(lookup_table), case.sum_overlaps(lookup_table))

    def find_cost(self, region_area: float) -> float:
        """Return the cost up to which merging comes closest to a mean area of `region_area`."""
        is_blocked = self.min_areas > region_area
        costs = self.costs[~is_blocked & (self.max_areas > region_area)]
        if not len(costs):
            return np.nan
        remaining = int(self.case.areas[1:].sum() / region_area) - np.count_nonzero(is_blocked)
        return float(costs[np.clip(len(costs) - remaining, 0, len(costs) - 1)])

    def cut(self, region_area: float, cost: float) -> Ints:
        """Return the lookup table from nodes to the regions at `region_area`, reached at `cost`."""
        is_due = (self.costs <= cost) | (self.max_areas <= region_area)
        merges = self.merges[is_due & (self.min_areas <= region_area)]
        return compute_leaf_labels(merges, len(self.case.areas) - 1)

    def compute_covering(self, lookup_table: Ints) -> float:
        """Return the covering of the labelled regions. Unlabelled pixels count in the unions."""
        entries = self.case.sum_overlaps(lookup_table).tocoo(copy=False)
        truth_areas = np.append(0, self.case.truth_areas)
        areas = np.bincount(lookup_table, self.case.areas)
        unions = areas[entries.row] + np.maximum(truth_areas[entries.col] - entries.data, 0)
        best = np.zeros(len(truth_areas))
        np.maximum.at(best, entries.col, entries.data / unions)
        return float(best @ truth_areas / truth_areas.sum())


@vector_kernel
def _fill_terms(regions: MapRegions, ends: Ints, edge_sums: Floats, terms: Floats) -> None:
    for edge in range(len(ends)):
        values = compute_terms(regions, ends[edge, 0], ends[edge, 1], edge_sums[edge])
        for index, value in enumerate(values):
            terms[edge, index] = value
