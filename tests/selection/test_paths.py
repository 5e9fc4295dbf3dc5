import numpy as np
import pytest
from scipy.sparse import coo_array, csgraph

from tvseg.selection.paths import Adjacency, compute_merge_levels, compute_path_costs, flood_graph

NODE_COUNT = 40


@pytest.fixture(params=range(3))
def graph(request):
    rng = np.random.default_rng(request.param)
    edges = np.argwhere(np.triu(rng.random((NODE_COUNT, NODE_COUNT)) < 0.07, 1)).astype(np.int32)
    return edges, rng.uniform(0.1, 1, len(edges)).astype(np.float32), rng


def create_matrix(edges, costs):
    return coo_array((costs, tuple(edges.T)), (NODE_COUNT, NODE_COUNT)).tocsr()


def test_path_costs_equal_scipy(graph):
    edges, costs, _ = graph
    expected = csgraph.dijkstra(create_matrix(edges, costs), False, [3, 7], min_only=True)
    actual = compute_path_costs(Adjacency.from_edges(edges, NODE_COUNT), costs, np.array([3, 7]))
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("seeds", [[3], [3, 7, 20]])
def test_merge_level_is_the_threshold_that_connects_a_node(graph, seeds):
    edges, costs, _ = graph
    forest = csgraph.minimum_spanning_tree(create_matrix(edges, costs)).tocoo()
    order = np.argsort(forest.data)
    merges, levels = np.stack(forest.coords, 1, dtype=np.int32)[order], forest.data[order]
    actual = compute_merge_levels(merges, levels.astype(np.float32), NODE_COUNT, np.array(seeds))
    for threshold in costs:
        matrix = create_matrix(edges[costs <= threshold], costs[costs <= threshold])
        _, components = csgraph.connected_components(matrix, False)
        assert np.array_equal(actual <= threshold, np.isin(components, components[seeds]))


def test_flood_takes_the_cheapest_adjacent_node(graph):
    edges, _, rng = graph
    costs, is_allowed = rng.standard_normal(NODE_COUNT, np.float32), rng.random(NODE_COUNT) < 0.9
    expected = [int(edges[0, 0])]
    while frontier := {
        node for pair in edges for node in pair if set(pair) & set(expected) and is_allowed[node]
    } - set(expected):
        expected.append(min(frontier, key=costs.__getitem__))
    adjacency = Adjacency.from_edges(edges, NODE_COUNT)
    assert flood_graph(adjacency, costs, expected[0], is_allowed).tolist() == expected
