from collections import Counter

import numpy as np
import pytest
from scipy.spatial.distance import cdist, sqeuclidean
from skimage.measure import label

from tests.segmentation.partitions import assert_label_rules, is_refinement_of, is_same_partition
from tvseg.core.hierarchy import Hierarchy
from tvseg.segmentation.merging import agglomerate
from tvseg.segmentation.merging.cost import SQUARED_COLOUR, TERMS, RegionSums
from tvseg.segmentation.merging.diffusion import TransitionMatrix
from tvseg.segmentation.merging.graph import build_region_graph
from tvseg.segmentation.merging.products import (
    compute_edge_distances,
    compute_edge_products,
    multiply_matrices,
)
from tvseg.segmentation.merging.transfer import transfer_hierarchy

REGION_COLUMNS = 5, 3, 4, 16, 4


def make_voronoi_labels(seed, count=40, shape=(30, 40)):
    points = np.random.default_rng(seed).random((count, 2)) * shape
    nearest = cdist(np.indices(shape).reshape(2, -1).T, points).argmin(1).reshape(shape)
    return label(nearest + 1, connectivity=1).astype(np.int32)


def make_random_graph(seed):
    leaves, rng = make_voronoi_labels(seed), np.random.default_rng(seed)
    edges = build_region_graph(leaves).edges
    sums = rng.uniform(0.1, 0.2, (len(edges), 5)).astype(np.float32)
    regions = RegionSums(
        *(rng.uniform(3, 9, (leaves.max() + 1, n)).astype(np.float32) for n in REGION_COLUMNS)
    )
    regions.scalars[:, SQUARED_COLOUR] *= 5
    return leaves, edges, sums, regions


def compute_reference_cost(a, b, edge):
    """Sum all terms, from the concatenated `RegionSums` rows `a` and `b`."""
    a, b = sorted([a, b], key=lambda row: row[0])
    size, length, perimeters = np.log(a[0] * b[0] / (a[0] + b[0])), edge[0], (a[3], b[3])
    means = np.split(np.array([a / a[0], b / b[0]]), np.cumsum(REGION_COLUMNS[:-1]), axis=1)
    scalars, colour, texture, histogram, embedding = means
    logged = [
        edge[2] / length + 0.001,
        max(colour[:, 0].min() - edge[3] / length, 0) + 1.5,
        length,
        a[0] + b[0],
        min(perimeters),
        scalars[0, 1] + 0.003,
        a[3] ** 2 / a[0],
        (sum(perimeters) - 2 * length) ** 2 / (a[0] + b[0]),
        *(scalars[:, 4] - (colour**2).sum(axis=1)).clip(0) + 4,
        scalars[:, 2].min() + 1,
        sqeuclidean(*colour) + 10,
        sqeuclidean(*texture) + 0.05,
        sqeuclidean(*histogram, 1 / histogram.sum(axis=0)) + 1,
        sqeuclidean(*embedding) + 0.5,
    ]
    linear = 1, edge[1] / length, edge[4] / length, size, length / a[3], *texture[:, 0]
    return sum(linear) + max(size - 2, 0) ** 2 + np.log(logged).sum()


@pytest.mark.parametrize("seed", range(4))
def test_merge_costs_are_exact_and_nearly_minimal(seed):
    leaves, edges, sums, regions = make_random_graph(seed)
    weights = np.full(len(TERMS), 0.25, np.float32)  # Keeps the costs within the buckets.
    merges, costs = agglomerate.agglomerate(edges, sums, regions, weights)
    assert len(merges) == leaves.max() - 1
    rows, owner, excess = np.hstack(regions, dtype=float), np.arange(leaves.max() + 1), []
    for merge, cost in zip(merges, costs, strict=True):
        pooled_sums = {}
        for pair, edge in zip(np.sort(owner[edges]), sums, strict=True):
            pooled_sums[tuple(pair)] = pooled_sums.get(tuple(pair), 0) + edge
        expected_costs = {
            (a, b): compute_reference_cost(rows[a], rows[b], pooled_sums[a, b]) / 4
            for a, b in pooled_sums
            if a != b
        }
        target, source = np.sort(owner[merge])
        assert cost == pytest.approx(expected_costs[target, source], abs=3e-3)  # Of the logarithms.
        excess.append(cost - min(expected_costs.values()))
        rows[target] += rows[source]
        rows[target, 3] -= 2 * pooled_sums[target, source][0]
        owner[owner == source] = target
    assert np.median(excess) < 1 / agglomerate.BUCKETS_PER_UNIT


@pytest.mark.parametrize("seed", range(3))
def test_graph_counts_every_shared_side(seed):
    labels, plane = (
        make_voronoi_labels(seed),
        np.random.default_rng(seed).random((30, 40), np.float32),
    )
    sides = [*zip(labels[1:].flat, labels[:-1].flat, strict=True)]
    sides += zip(labels[:, 1:].flat, labels[:, :-1].flat, strict=True)
    graph = build_region_graph(labels)
    expected = Counter(tuple(sorted(side)) for side in sides if side[0] != side[1])
    assert dict(zip(map(tuple, graph.edges), graph.lengths, strict=True)) == expected
    totals = np.add.reduceat(plane.ravel()[graph.pixel_pairs], graph.starts[:-1])
    np.testing.assert_allclose(graph.compute_side_means(plane), totals.T / graph.lengths, rtol=1e-5)


def test_corner_contacts_count_only_between_masked_pixels():
    assert build_region_graph(np.int32([[0, 2, 0], [1, 0, 3]])).edges.tolist() == [[1, 2], [2, 3]]
    assert [1, 4] not in build_region_graph(np.int32([[1, 2], [3, 4]])).edges.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_cuts_survive_transfer_and_min_size(seed):
    leaves, *graph = make_random_graph(seed)
    merges = agglomerate.agglomerate(*graph, np.ones(len(TERMS), np.float32))[0]
    hierarchy = Hierarchy(leaves, merges, np.linspace(0.1, 1, len(merges), dtype=np.float32))
    new_leaves = label(leaves * 100 + make_voronoi_labels(seed + 9)).astype(np.int32)
    transferred, filtered = (
        transfer_hierarchy(hierarchy, leaves, new_leaves),
        hierarchy.merge_small_leaves(70),
    )
    for level in 0.2, 0.5, 0.9:
        cut = hierarchy.cut(level=level)
        assert is_same_partition(transferred.cut(level=level), cut)
        large = filtered.cut(level=level)
        assert_label_rules(large, leaves.shape)
        assert is_refinement_of(cut, large)
        assert np.bincount(large.ravel())[1:].min() >= 70


def test_diffusion_matches_dense_matrix_power():
    edges, rng = build_region_graph(make_voronoi_labels(0)).edges, np.random.default_rng(0)
    count = edges.max() + 1
    conductance, self_loops = rng.random(len(edges), np.float32), rng.random(count, np.float32)
    matrix = np.diag(self_loops)
    matrix[*edges.T] = matrix[*edges.T[::-1]] = conductance
    values = rng.random((count, 21), np.float32)
    expected = np.linalg.matrix_power(matrix / matrix.sum(1, keepdims=True), 5) @ values
    actual = TransitionMatrix.from_edges(edges, conductance, self_loops).diffuse(values, 5)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("columns", [1, 16, 37])
def test_products_match_numpy(columns):
    left, right = np.random.default_rng(0).random((2, 9, columns), np.float32)
    edges = np.int32([[0, 8], [3, 3], [7, 2]])
    a, b = edges.T
    np.testing.assert_allclose(multiply_matrices(left.T, right), left.T @ right, 1e-5)
    np.testing.assert_allclose(
        compute_edge_products(left, right, edges), (left[a] * right[b]).sum(1), 1e-5
    )
    expected = np.linalg.norm(left[a] - left[b], axis=1)
    np.testing.assert_allclose(compute_edge_distances(left, edges), expected, 1e-5)
