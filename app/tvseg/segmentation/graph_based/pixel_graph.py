"""The edges between 8-neighbours, tile by tile, partitioned into stages by their keys.

Within a stage the edges stay in raster order, so that a consumer can discard most of them with
sequential memory access before it sorts the rest.
"""

from math import ceil, prod
from typing import NamedTuple

import numpy as np

from tvseg.core.arrays import Array, Floats, Planes, Shape
from tvseg.core.jit import inline, kernel
from tvseg.core.threads import parallel_map
from tvseg.core.tiles import Tiling, Window
from tvseg.segmentation.graph_based.keys import (
    STAGE_COUNT,
    STAGE_SHIFT,
    encode_weight,
    get_lowest_key,
    get_stage,
)

F32 = np.float32
U32 = np.uint32

TILE_SIZE = 512
"""The nodes of such a tile fit in the CPU's cache."""

DIRECTIONS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])
BLOCK_NODES = 1024
BLOCK_EDGES = len(DIRECTIONS) * BLOCK_NODES
SCRATCH_LENGTH = BLOCK_EDGES + 208
"""The padding keeps the rows of the scratch space out of the same cache sets."""
KEY_SHIFT = 32 - STAGE_SHIFT


class GraphTile(NamedTuple):
    """A rectangle with one node for each pixel, in blocks of `BLOCK_NODES` in raster order.

    Its last row and column repeat the first of the next tiles, so each edge is inside a tile.
    """

    top: int
    left: int
    height: int
    width: int
    first_block: int
    stop_block: int

    def get_window(self) -> Window:
        return np.s_[self.top : self.top + self.height, self.left : self.left + self.width]

    def get_view(self, values: Array) -> Array:
        """Return the (height, width) part of `values`, which has one element for each node."""
        shape = self.height, self.width
        return values[self.first_block * BLOCK_NODES :][: prod(shape)].reshape(shape)


class PixelGraph(NamedTuple):
    edges: Array
    """(blocks, BLOCK_EDGES) uint32, in order of stage. The top bits are those of the key below its
    stage, and the others are direction * BLOCK_NODES + the node's index in its block."""

    stage_starts: Array
    """(STAGE_COUNT + 1, blocks) uint16: the column at which each stage starts, then the count."""


def list_graph_tiles(shape: Shape) -> list[GraphTile]:
    """Return the tiles of an image of `shape`, row by row."""
    tiles, block = [], 0
    for tile in Tiling(TILE_SIZE, halo=1, stride=1).list_tiles(shape):
        top, left = (axis.start for axis in tile.output_window)
        height, width = tile.input_window[0].stop - top, tile.input_window[1].stop - left
        first_block, block = block, block + ceil(height * width / BLOCK_NODES)
        tiles.append(GraphTile(top, left, height, width, first_block, block))
    return tiles


def list_twins(tiles: list[GraphTile], nodes: Array) -> Array:
    """Return (2, n): the `nodes` that repeat a pixel, and the next tile's node of each."""
    by_corner, twins = {tile[:2]: tile for tile in tiles}, [np.empty((2, 0), nodes.dtype)]
    for tile in tiles:
        corners = (tile.top + tile.height - 1, tile.left), (tile.top, tile.left + tile.width - 1)
        for axis, corner in enumerate(corners):
            if (other := by_corner.get(corner, tile)) is not tile:
                last, first = tile.get_view(nodes), other.get_view(nodes)
                twins.append(np.stack([last.take(-1, axis), first.take(0, axis)]))
    return np.concatenate(twins, axis=1)


def build_pixel_graph(planes: Planes, tiles: list[GraphTile]) -> PixelGraph:
    """Weight each edge by the Euclidean distance in `planes`. Edges of NaN pixels are omitted."""
    block_count = tiles[-1].stop_block
    graph = PixelGraph(
        np.empty((block_count, BLOCK_EDGES), U32),
        np.zeros((STAGE_COUNT + 1, block_count), np.uint16),
    )

    def fill_tile(tile: GraphTile) -> None:
        pixels = np.ascontiguousarray(planes[:, *tile.get_window()]).reshape(len(planes), -1)
        _fill_blocks(pixels, tile, graph, np.empty((5, SCRATCH_LENGTH), U32))

    parallel_map(fill_tile, tiles)
    return graph


def count_edges(graph: PixelGraph, tiles: list[GraphTile]) -> Array:
    """Return (STAGE_COUNT, tiles): the number of edges."""
    first_blocks = [tile.first_block for tile in tiles]
    return np.diff(np.add.reduceat(graph.stage_starts, first_blocks, 1, np.int64), axis=0)


@inline
def get_edge_nodes(block: int, edge: U32, offsets: Array) -> tuple[U32, U32]:
    """`offsets` is `DIRECTIONS @ (width, 1)` for the tile of `block`."""
    node = U32(block * BLOCK_NODES + (edge & U32(BLOCK_NODES - 1)))
    return node, U32(node + offsets[(edge & U32(BLOCK_EDGES - 1)) // U32(BLOCK_NODES)])


@inline
def get_edge_key(stage: int, edge: U32) -> U32:
    return U32(get_lowest_key(stage) | edge >> U32(KEY_SHIFT) & ~U32(1))


@inline
def _compute_squares(pixels: Floats, width: int, start: int, direction: int, row: Floats) -> None:
    """Fill `row` with squared weights from pixel `start` on; NaN where there is no neighbour."""
    right = DIRECTIONS[direction, 1]
    neighbour = start + DIRECTIONS[direction, 0] * width + right
    count = max(0, min(len(row), pixels.shape[1] - neighbour))
    for x in range(len(row)):
        row[x] = 0
    for band in range(len(pixels)):
        here, there = pixels[band, start:], pixels[band, neighbour:]
        for x in range(count):
            row[x] += (here[x] - there[x]) * (here[x] - there[x])
    for x in range(count, len(row)):
        row[x] = np.nan
    if right:
        for x in range((-(right > 0) - start) % width, count, width):
            row[x] = np.nan


@kernel
def _fill_blocks(pixels: Floats, tile: GraphTile, graph: PixelGraph, scratch: Array) -> None:
    """Fill the blocks of `tile` by a counting sort. `scratch` is (5, SCRATCH_LENGTH) uint32."""
    edges, stages, ranks = scratch[0], scratch[1], scratch[2]
    sorted_edges, starts = scratch[3], scratch[4]
    for block in range(tile.first_block, tile.stop_block):
        for direction in range(len(DIRECTIONS)):
            row = edges[direction * BLOCK_NODES : (direction + 1) * BLOCK_NODES].view(F32)
            start = (block - tile.first_block) * BLOCK_NODES
            _compute_squares(pixels, tile.width, start, direction, row)
        for edge in range(BLOCK_EDGES):
            key = encode_weight(np.sqrt(U32(edges[edge]).view(F32)))
            edges[edge], stages[edge] = U32(key << U32(KEY_SHIFT)) | U32(edge), get_stage(key)
        for stage in range(STAGE_COUNT + 1):  # The last is that of the absent edges.
            starts[stage] = 0
        for edge in range(BLOCK_EDGES):
            edge_stage = stages[edge]
            rank = starts[edge_stage]
            ranks[edge], starts[edge_stage] = rank, rank + U32(1)
        total = U32(0)
        for stage in range(STAGE_COUNT + 1):
            graph.stage_starts[stage, block] = total
            total, starts[stage] = U32(total + starts[stage]), total
        for edge in range(BLOCK_EDGES):
            sorted_edges[starts[stages[edge]] + ranks[edge]] = edges[edge]
        output = graph.edges[block]
        for edge in range(BLOCK_EDGES):
            output[edge] = sorted_edges[edge]
