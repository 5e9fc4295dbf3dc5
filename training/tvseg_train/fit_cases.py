"""The graph features of images with ground truth, and the samples that `fit` draws from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array, vstack

from tvseg.core.arrays import Array, Floats, Ints
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.hierarchy import compute_leaf_labels
from tvseg.core.jit import vector_kernel
from tvseg.evaluation.contingency import compact_labels, compute_contingency_table
from tvseg.evaluation.dataset import Example
from tvseg.imaging.label_maps import read_ground_truths
from tvseg.imaging.sizes import check_same_size
from tvseg.imaging.uploads import Uploads, decode_uploads
from tvseg.jobs.options import parse_segment_job
from tvseg.jobs.preprocessing import compute_working_shape, preprocess_image
from tvseg.segmentation.merging.agglomerate import agglomerate
from tvseg.segmentation.merging.contraction import contract_graph
from tvseg.segmentation.merging.cost import LENGTH, TERMS, RegionSums, compute_terms
from tvseg.segmentation.merging.graph_features import GraphFeatures, compute_graph_features
from tvseg.segmentation.merging.leaves import oversegment_image
from tvseg.segmentation.merging.patch_features import compute_patch_features
from tvseg.segmentation.merging.pixel_features import PixelFeatures
from tvseg.segmentation.merging.weights import Weights, compute_cost_inputs

LEAF_EDGE_SAMPLE_SIZE = 1000
REGION_SAMPLE_SIZE = 70

POSITIVE_TARGET, POSITIVE_OVERSAMPLING = 0.1, 5
"""True boundaries are rare, so edges with a higher target are sampled this much more often."""


class Samples(NamedTuple):
    inputs: Array
    targets: Array
    sample_weights: Array


class Truth(NamedTuple):
    """The ground truths of an image, as the nodes and edges of a graph see them."""

    overlaps: csr_array
    """(true regions, nodes): pixel counts. The regions of all ground truths follow one another."""

    truth_count: int

    is_object: Array
    """(true regions,): whether the label is not 0."""

    edge_sums: Floats
    """(edges, 2): TARGET and MATCHED, each times the length of the edge."""


TARGET, MATCHED = range(2)
"""The fraction of the ground truths in which the two leaves differ, and whether any does.

Mere nearness to a true boundary does not count: it would reward the parallel edges beside it.
"""


@dataclass(frozen=True)
class TrainingCase:
    features: GraphFeatures
    truth: Truth


@dataclass(frozen=True)
class TrainingGraph:
    """The inputs of `agglomerate`, for the leaves or for a cut."""

    edges: Ints
    edge_sums: Floats
    regions: RegionSums
    truth: Truth

    @staticmethod
    def from_case(case: TrainingCase, weights: Weights) -> TrainingGraph:
        features = case.features
        sums = compute_cost_inputs(features, weights)
        return TrainingGraph(features.edges, sums, features.regions, case.truth)

    @property
    def node_count(self) -> int:
        return len(self.regions.scalars) - 1

    def order_merges(self, terms: Array) -> tuple[Ints, Floats]:
        """Return the merges for the weights `terms`, and the running maximum of their costs."""
        merges, costs = agglomerate(self.edges, self.edge_sums, self.regions, terms.astype("f"))
        return merges, np.maximum.accumulate(costs)

    def contract(self, merges: Ints, region_count: int) -> TrainingGraph:
        """Return the graph of the cut of `merges` that has `region_count` regions."""
        labels = compute_leaf_labels(
            merges[: max(0, self.node_count - region_count)], self.node_count
        )
        sums = np.hstack([self.edge_sums, self.truth.edge_sums])
        cut = contract_graph(labels, self.edges, sums, self.regions)
        edge_sums, truth_sums = np.split(cut.edge_sums, [self.edge_sums.shape[1]], axis=1)
        membership = csr_array((np.ones(len(labels), "f"), (np.arange(len(labels)), labels)))
        truth = self.truth._replace(overlaps=self.truth.overlaps @ membership, edge_sums=truth_sums)
        return TrainingGraph(cut.edges, edge_sums.copy(), cut.regions, truth)

    def compute_terms(self) -> Floats:
        """Return (edges, TERMS)."""
        terms = np.empty((len(self.edges), len(TERMS)), np.float32)
        _fill_terms(self.regions, self.edges, self.edge_sums, terms)
        return terms


def load_case(example: Example, method: str) -> TrainingCase:
    image = decode_uploads(Uploads(example.image.read_bytes()), parse_segment_job({}).read)
    truths = [truth for path in example.truths for truth in read_ground_truths(path.read_bytes())]
    for truth in truths:
        check_same_size(f"truth of {example.name}", truth.labels.shape, image.shape)
    return measure_case(image, [truth.labels for truth in truths], method)


def measure_case(image: DecodedImage, truths: Sequence[Array], method: str) -> TrainingCase:
    """Oversegment `image` as `method` does, and relate its leaves to the label maps `truths`."""
    job = parse_segment_job({"method": method})
    planar_image = preprocess_image(image, compute_working_shape(image.shape, job), job.smoother)
    pixel_features = PixelFeatures.from_image(planar_image)
    leaves = oversegment_image(pixel_features, planar_image.valid)
    features = compute_graph_features(
        leaves, pixel_features, compute_patch_features(planar_image) if method == "deep" else None
    )
    overlaps, is_object, differs = [], [], []
    for label_map in truths:
        size, nearest = leaves.shape[::-1], cv2.INTER_NEAREST_EXACT
        labels = np.asarray(cv2.resize(compact_labels(label_map), size, interpolation=nearest), "i")
        table = compute_contingency_table(leaves, labels)
        matrix = csr_array((table.overlaps, (table.true_labels, table.predicted_labels)), dtype="f")
        overlaps.append(matrix)
        is_object.append((table.true_areas > 0) & (np.arange(len(table.true_areas)) > 0))
        majority_labels, largest_last = np.zeros(leaves.max() + 1, int), np.argsort(table.overlaps)
        majority_labels[table.predicted_labels[largest_last]] = table.true_labels[largest_last]
        differs.append(np.not_equal(*majority_labels[features.edges].T))
    sums = np.column_stack([np.mean(differs, 0), np.any(differs, 0)]) * features.lengths[:, None]
    truth = Truth(vstack(overlaps, "csr"), len(truths), np.concatenate(is_object), sums.astype("f"))
    return TrainingCase(features, truth)


def sample_leaf_edges(case: TrainingCase, rng: Generator) -> Samples:
    """Sample the edges between leaves. The inputs are the logarithms of their cues."""
    lengths = case.features.lengths
    targets = case.truth.edge_sums[:, TARGET] / lengths
    sampling_weights = lengths * np.where(targets > POSITIVE_TARGET, POSITIVE_OVERSAMPLING, 1)
    probability = np.minimum(1, LEAF_EDGE_SAMPLE_SIZE * sampling_weights / sampling_weights.sum())
    is_sampled = rng.random(len(probability)) < probability
    cues = np.column_stack([cue[is_sampled] for cue in case.features.cues.values()])
    return Samples(np.log(cues), targets[is_sampled], (lengths / probability)[is_sampled])


def sample_region_edges(
    graph: TrainingGraph, terms: Array, region_counts: Sequence[int], rng: Generator
) -> Iterator[Samples]:
    """Sample the edges of each cut of the hierarchy for the weights `terms`. Inputs are TERMS."""
    merges = graph.order_merges(terms)[0]
    for count in region_counts:
        cut, probability = graph.contract(merges, count), min(1, REGION_SAMPLE_SIZE / count)
        is_sampled = rng.random(len(cut.edges)) < probability
        lengths = cut.edge_sums[is_sampled, LENGTH]
        targets = cut.truth.edge_sums[is_sampled, TARGET] / lengths
        yield Samples(cut.compute_terms()[is_sampled], targets, lengths / probability)


@vector_kernel
def _fill_terms(regions: RegionSums, edges: Ints, sums: Floats, result: Floats) -> None:
    for row in range(len(edges)):
        for column, term in enumerate(
            compute_terms(regions, edges[row, 0], edges[row, 1], sums[row])
        ):
            result[row, column] = term
