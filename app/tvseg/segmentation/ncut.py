"""Normalised cuts on a graph of superpixels: recursive bisection while the cost is low.

Shi and Malik, "Normalized cuts and image segmentation", TPAMI 2000.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import Field

from tvseg.core.arrays import Array, Labels, Mask, Planes
from tvseg.core.labels import compute_region_sums, map_labels
from tvseg.core.planar_image import PlanarImage
from tvseg.core.threads import run_tasks
from tvseg.segmentation.clustering.padded_planes import compute_lab_features
from tvseg.segmentation.clustering.similar_regions import compute_colour_distances
from tvseg.segmentation.merging.graph import build_region_graph
from tvseg.segmentation.method import Method, MethodParams
from tvseg.segmentation.slic import DEFAULT_COMPACTNESS, compute_superpixels

COLOUR_SCALE = 4
"""An edge's weight is proportional to exp(-distance / COLOUR_SCALE) between mean Lab colours."""
SHIFT = 1e-7
"""Makes the Laplacian invertible, and lies below any eigenvalue that matters."""
ITERATIONS = 8
MIN_WEIGHT = 1e-100
"""Fills the matrix band. Cholesky fill-in decays geometrically, and would become subnormal."""
MAX_BISECTED_NODES = 600
"""Bisection detaches one outlier per factorisation, so larger graphs detach them all at once."""


class NcutParams(MethodParams):
    superpixels: int = Field(400, ge=1, le=5000, description="The approximate node count.")
    threshold: float = Field(
        0.02, gt=0, le=2, description="Maximum cost of a cut. Larger gives more regions."
    )


@dataclass(frozen=True)
class SuperpixelGraph:
    labels: Array
    """The superpixel label of each node."""

    mass: Array
    """Each node's association with the whole image, which grows with its area."""

    edges: Array
    """(2, edges): the nodes of each edge, the lower first."""

    weights: Array

    def get_subgraph(self, inside: Mask) -> SuperpixelGraph:
        is_internal, new_index = inside[self.edges].all(axis=0), inside.cumsum() - 1
        edges = new_index[self.edges[:, is_internal]]
        return SuperpixelGraph(
            self.labels[inside], self.mass[inside], edges, self.weights[is_internal]
        )


def ncut(image: PlanarImage, params: NcutParams) -> Labels:
    labels = compute_superpixels(image, params.superpixels, DEFAULT_COMPACTNESS)
    lookup_table = np.arange(labels.max() + 1, dtype=np.int32)
    graph = _build_graph(labels, compute_lab_features(image))
    stack = [graph] if image.valid is None else _detach_components(graph, 0, params.threshold)
    while stack:
        graph = stack.pop()
        if len(graph.labels) > MAX_BISECTED_NODES:
            parts = _detach_components(graph, params.threshold, params.threshold)
            if not parts or parts[0] is not graph:
                stack += parts
                continue
        cost, side = find_min_cut(graph)
        if cost < params.threshold:
            stack += graph.get_subgraph(side), graph.get_subgraph(~side)
        else:
            lookup_table[graph.labels] = graph.labels[0]
    return map_labels(labels, lookup_table)


def _build_graph(labels: Labels, planes: Planes) -> SuperpixelGraph:
    """Weight each edge by its length times its colour similarity, as a pixel graph would."""
    tasks = partial(build_region_graph, labels), partial(compute_region_sums, labels, planes)
    adjacency, sums = run_tasks(tasks, labels.size)
    area = sums[1:, -1]
    similarity = np.exp(
        -compute_colour_distances(sums, adjacency.edges).astype(float) / COLOUR_SCALE
    )
    weights = similarity * adjacency.lengths / np.sqrt(area.mean())
    return SuperpixelGraph(
        np.arange(1, len(area) + 1), area / area.mean(), adjacency.edges.T - 1, weights
    )


def _detach_components(
    graph: SuperpixelGraph, min_weight: float, max_cost: float
) -> list[SuperpixelGraph]:
    """Split off each component, over edges of `min_weight` or more, whose cut is under `max_cost`.

    Return the parts that have more than one node, or `[graph]` if nothing is split off.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = graph.edges[:, graph.weights >= min_weight]
    matrix = coo_array((np.ones(edges.shape[1]), tuple(edges)), (len(graph.labels),) * 2)
    count, components = connected_components(matrix, directed=False)
    if count == 1:
        return [graph]
    first, second = components[graph.edges]
    cut = sum(np.bincount(end, graph.weights * (first != second), count) for end in (first, second))
    mass = np.bincount(components, graph.mass)
    is_detached = cut / mass + cut / (mass.sum() - mass) < max_cost
    if not is_detached.any():
        return [graph]
    parts = np.where(is_detached[components], components, count)
    is_divisible = np.bincount(parts)[parts] > 1
    graph, parts = graph.get_subgraph(is_divisible), parts[is_divisible]
    return [graph.get_subgraph(parts == part) for part in np.unique(parts)]


def find_min_cut(graph: SuperpixelGraph) -> tuple[float, Mask]:
    """Return the lowest normalised cost of thresholding the Fiedler vector, and one side."""
    if len(graph.labels) == 1:
        return np.inf, np.ones(1, bool)
    order = _compute_fiedler_vector(graph).argsort(kind="stable")
    rank, node_count = order.argsort(), len(order)
    first, second = rank[graph.edges]
    opened = np.bincount(np.minimum(first, second), graph.weights, node_count)
    closed = np.bincount(np.maximum(first, second), graph.weights, node_count)
    cut, mass = (opened - closed).cumsum()[:-1], graph.mass[order].cumsum()
    costs = cut / mass[:-1] + cut / (mass[-1] - mass[:-1])
    best = costs.argmin()
    return costs[best], rank <= best


def _compute_fiedler_vector(graph: SuperpixelGraph) -> Array:
    """Use inverse iteration. Labels are in raster order, so the Laplacian is banded."""
    from scipy.linalg.lapack import dpbtrf, dpbtrs

    (lower, higher), mass, node_count = graph.edges, graph.mass, len(graph.labels)
    band = np.full(((higher - lower).max(initial=0) + 1, node_count), -MIN_WEIGHT, order="F")
    band[higher - lower, lower] -= graph.weights
    band[0] = SHIFT * mass + sum(np.bincount(end, graph.weights, node_count) for end in graph.edges)
    factor, _ = dpbtrf(band, lower=1, overwrite_ab=1)
    vector = np.sin(np.arange(node_count) ** 2)  # A fixed start with no pattern.
    for _ in range(ITERATIONS):
        vector -= vector @ mass / mass.sum()
        vector, _ = dpbtrs(factor, mass * vector, lower=1)
    return vector


NCUT = Method(
    "Normalised cuts on a graph of superpixels.",
    NcutParams,
    ncut,
    smoother="tv",
    bytes_per_pixel=60,
    microseconds_per_pixel=0.03,
    get_fixed_bytes=lambda params: 2000 * params.superpixels,  # Mostly the banded Laplacian.
    get_fixed_seconds=lambda params: 150e-6 * params.superpixels,
)
