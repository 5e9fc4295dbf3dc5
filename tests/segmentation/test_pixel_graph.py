import numpy as np
import pytest

from tvseg.segmentation.graph_based.keys import FIRST_STAGE, STAGE_COUNT, STAGE_SHIFT, WEIGHT_OFFSET
from tvseg.segmentation.graph_based.pixel_graph import (
    BLOCK_EDGES,
    BLOCK_NODES,
    DIRECTIONS,
    build_pixel_graph,
    list_graph_tiles,
)

RNG = np.random.default_rng(0)
RAMP = np.indices((60, 70)).sum(0)[None] / 130 + RNG.normal(0, 1e-6, (1, 60, 70))
WITH_NANS = np.where(RNG.random((30, 40)) < 0.2, np.nan, RNG.random((2, 30, 40)))


@pytest.mark.parametrize(
    "planes",
    [
        RNG.random((3, 31, 17)),
        RNG.random((1, 1, 9)),
        RNG.random((1, 1500, 1)),
        np.ones((3, 50, 50)),
        RAMP,
        WITH_NANS,
    ],
    ids=["noise", "row", "column", "flat", "ramp", "nan"],
)
def test_graph_lists_each_edge_once_with_its_weight(planes):
    planes = planes.astype(np.float32)
    graph = build_pixel_graph(planes, list_graph_tiles(planes.shape[1:]))
    stages = (np.arange(BLOCK_EDGES) >= graph.stage_starts[1:, :, None]).sum(axis=0)
    blocks, _ = is_edge = (stages < STAGE_COUNT).nonzero()
    fractions, edges = np.divmod(graph.edges[is_edge], BLOCK_EDGES)
    keys = (stages[is_edge] + FIRST_STAGE) << STAGE_SHIFT | fractions << 1
    weights = keys.astype(np.uint32).view(np.float32) - WEIGHT_OFFSET
    directions, indices = np.divmod(edges, BLOCK_NODES)
    here = blocks * BLOCK_NODES + indices
    there = here + DIRECTIONS[directions] @ (planes.shape[2], 1)

    values = planes.reshape(len(planes), -1)
    np.testing.assert_allclose(
        weights, np.linalg.norm(values[:, here] - values[:, there], axis=0), rtol=1e-5, atol=1e-10
    )
    y, x = (axis.ravel().astype(np.int16) for axis in np.indices(planes.shape[1:]))
    near = (abs(y - y[:, None]) <= 1) & (abs(x - x[:, None]) <= 1)
    known = np.isfinite(values[0])
    expected = np.argwhere(np.triu(near & known & known[:, None], 1))
    assert sorted(np.column_stack([here, there]).tolist()) == expected.tolist()
