"""Tuning the terms of the merge cost to a score, by an evolution strategy (Salimans et al. 2017).

A regression judges each edge alone. A score also depends on the order of the merges, and on what
each mistake costs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from tvseg.core.arrays import Array, Floats, Ints
from tvseg.core.hierarchy import compute_leaf_labels
from tvseg.core.jit import kernel
from tvseg.segmentation.merging.cost import LENGTH, TERMS
from tvseg_train.fit_cases import MATCHED, TARGET, TrainingGraph

OFFSET = TERMS.index("offset")
CANDIDATE_OFFSETS = np.linspace(-3, 3, 61)
SMOOTHING_WINDOW = np.hanning(7)

SCENE_COSTS, OBJECT_COSTS = (-0.15, 0, 0.15), (-0.3, 0, 0.3)
"""A score is the mean of the cuts at these costs, which smooths it."""

BOUNDARY_COST, BOUNDARY_WEIGHT = -0.8, 1
"""Boundaries score best at a finer cut than regions."""

STABILISING_TERMS = {"size": -0.04, "contrast": 0.15, "cooccurrence_distance": 0.35}
"""These make a cut less sensitive to a crop or to compression, which no score rewards."""

EXPECTED_F1 = 0.75
"""The pooled F1 is linearised at this value, so that each image contributes by itself."""

TYPICAL_OBJECT_COUNT, MIN_OBJECT_COUNT = 48, 4
BASE_REGION_COUNT, REGIONS_PER_OBJECT = 200, 4
"""The search starts from a cut of about this many regions, which is much faster than the leaves."""

WHITENING_REGION_COUNT, WHITENING_RIDGE, MIN_DEVIATION = 100, 0.1, 0.02
EPSILON = 1e-9


@dataclass(frozen=True)
class Search:
    score_cut: Callable[[TrainingGraph, Ints], float]
    """Return the score of a graph after the given merges."""

    costs: tuple[float, ...]
    boundary_weight: float

    step_count: int
    batch_size: int

    deviation: float
    """Of the perturbations, in units of cost."""

    step_size: float
    round_count: int

    repeat_count: int = 1
    """A search is noisy, so the results of this many are averaged."""

    adjustments: dict[str, float] = field(default_factory=dict)
    """Added to the weights that the search finds, by term."""


def search_terms(
    graphs: Sequence[TrainingGraph], terms: Array, search: Search, rng: Generator
) -> Array:
    """Improve the weights `terms`, and shift them so that the best cut is at cost 0."""
    repeats = tqdm(range(search.repeat_count), "Searching")
    terms = np.mean([_evolve_terms(graphs, terms, search, rng) for _ in repeats], axis=0)
    terms += [search.adjustments.get(name, 0) for name in TERMS]
    return _centre_offset([_contract_graph(graph, terms) for graph in graphs], terms, search)


def _evolve_terms(
    graphs: Sequence[TrainingGraph], terms: Array, search: Search, rng: Generator
) -> Array:
    for index in range(search.round_count):
        cuts = [_contract_graph(graph, terms) for graph in graphs]
        terms = terms if index else _centre_offset(cuts, terms, search)
        directions, path = _compute_directions(cuts, terms), []
        batch_size = min(search.batch_size, len(cuts))
        for _ in range(search.step_count):
            noise = rng.standard_normal((batch_size, len(directions))) @ directions
            gains = np.array(
                [
                    _score_terms(cuts[cut], terms + search.deviation * change, search)
                    - _score_terms(cuts[cut], terms - search.deviation * change, search)
                    for cut, change in zip(rng.choice(len(cuts), len(noise)), noise, strict=True)
                ]
            )
            terms = terms + search.step_size * gains @ noise / (np.linalg.norm(gains) + EPSILON)
            path.append(terms)
        terms = np.mean(path[len(path) // 2 :], axis=0)
    return terms


def _contract_graph(graph: TrainingGraph, terms: Array) -> TrainingGraph:
    merges, costs = graph.order_merges(terms)
    count = min(np.count_nonzero(costs > 0), np.count_nonzero(graph.truth.is_object))
    return graph.contract(merges, BASE_REGION_COUNT + REGIONS_PER_OBJECT * int(count))


def _centre_offset(graphs: Sequence[TrainingGraph], terms: Array, search: Search) -> Array:
    scores = np.zeros(len(CANDIDATE_OFFSETS))
    for graph in graphs:
        merges, costs = graph.order_merges(terms)
        scores += [search.score_cut(graph, merges[costs <= cost]) for cost in CANDIDATE_OFFSETS]
    best = np.convolve(scores - scores.min(), SMOOTHING_WINDOW, "same").argmax()
    return terms - CANDIDATE_OFFSETS[best] * (np.arange(len(terms)) == OFFSET)


def _compute_directions(graphs: Sequence[TrainingGraph], terms: Array) -> Array:
    """Return (directions, TERMS), whose effects on the costs are about equal and uncorrelated."""
    cuts = [
        graph.contract(graph.order_merges(terms)[0], WHITENING_REGION_COUNT) for graph in graphs
    ]
    values = np.vstack([cut.compute_terms() for cut in cuts]).astype(float)
    weights = np.concatenate([cut.edge_sums[:, LENGTH] for cut in cuts])
    mean = np.average(values, axis=0, weights=weights)
    covariance = np.cov(values.T, aweights=weights)
    deviations = np.sqrt(covariance.diagonal())
    scales = (deviations > MIN_DEVIATION) / np.maximum(deviations, MIN_DEVIATION)
    variances, axes = np.linalg.eigh(covariance * np.outer(scales, scales))
    directions = (axes / np.sqrt(variances + WHITENING_RIDGE)) @ axes.T * scales
    directions[:, OFFSET] = -directions @ mean
    directions[OFFSET, OFFSET] = 1
    return directions


def _score_terms(graph: TrainingGraph, terms: Array, search: Search) -> float:
    merges, costs = graph.order_merges(terms)
    score = sum(search.score_cut(graph, merges[costs <= cost]) for cost in search.costs)
    boundary_f = search.boundary_weight and score_boundaries(graph, merges[costs <= BOUNDARY_COST])
    return score / len(search.costs) + search.boundary_weight * boundary_f


def score_covering(graph: TrainingGraph, merges: Ints) -> float:
    ious, true_areas = compute_best_ious(graph, merges)
    return float(ious @ true_areas / true_areas.sum())


def score_objects(graph: TrainingGraph, merges: Ints) -> float:
    """Return the contribution to the pooled F1, damped for an image with many objects."""
    is_object = graph.truth.is_object
    match_count = np.count_nonzero(compute_best_ious(graph, merges)[0][is_object] > 0.5)
    scale = np.sqrt(TYPICAL_OBJECT_COUNT * (np.count_nonzero(is_object) + MIN_OBJECT_COUNT))
    return float((2 * match_count - EXPECTED_F1 * (graph.node_count - len(merges))) / scale)


def score_boundaries(graph: TrainingGraph, merges: Ints) -> float:
    """Return an estimate of the boundary F-score that matches whole edges."""
    labels, truth = compute_leaf_labels(merges, graph.node_count), graph.truth.edge_sums
    is_boundary = np.not_equal(*labels.take(graph.edges).T).astype(np.float32)
    sums = is_boundary @ truth
    precision = sums[MATCHED] / (is_boundary @ graph.edge_sums[:, LENGTH] + EPSILON)
    recall = sums[TARGET] / (truth[:, TARGET].sum() + EPSILON)
    return float(2 * precision * recall / (precision + recall + EPSILON))


def compute_best_ious(graph: TrainingGraph, merges: Ints) -> tuple[Floats, Floats]:
    """Return each true region's best intersection over union after `merges`, and its area."""
    labels, overlaps = compute_leaf_labels(merges, graph.node_count), graph.truth.overlaps
    regions = labels.take(overlaps.indices)
    areas = np.bincount(regions, overlaps.data) / graph.truth.truth_count
    ious, true_areas = np.zeros((2, overlaps.shape[0]), np.float32)
    starts = overlaps.indptr.astype(np.int32, copy=False)
    _find_best_ious(starts, regions, overlaps.data, areas, np.zeros(len(areas)), ious, true_areas)
    return ious, true_areas


@kernel
def _find_best_ious(
    starts: Ints,
    regions: Ints,
    overlaps: Floats,
    areas: Array,
    intersections: Array,
    ious: Floats,
    true_areas: Floats,
) -> None:
    for row in range(len(ious)):
        for entry in range(starts[row], starts[row + 1]):
            intersections[regions[entry]] += overlaps[entry]
            true_areas[row] += overlaps[entry]
        for region in regions[starts[row] : starts[row + 1]]:
            union = areas[region] + true_areas[row] - intersections[region]
            ious[row], intersections[region] = max(ious[row], intersections[region] / union), 0


SCENE_SEARCH = Search(
    score_covering, SCENE_COSTS, BOUNDARY_WEIGHT, 80, 60, 0.1, 0.007, 1, 4, STABILISING_TERMS
)
OBJECT_SEARCH = Search(score_objects, OBJECT_COSTS, 0, 70, 30, 0.2, 0.05, 3)
