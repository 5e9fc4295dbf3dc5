"""Graph-based segmentation (Felzenszwalb and Huttenlocher, 2004) over 8 neighbours."""

import numpy as np
from pydantic import Field

from tvseg.core.arrays import Array, Labels, Planes
from tvseg.core.blur import blur_planes
from tvseg.core.jit import kernel
from tvseg.core.planar_image import PlanarImage
from tvseg.core.threads import parallel_map
from tvseg.segmentation.graph_based.forest import find_root
from tvseg.segmentation.graph_based.merging import merge_regions
from tvseg.segmentation.graph_based.pixel_graph import (
    BLOCK_NODES,
    GraphTile,
    build_pixel_graph,
    list_graph_tiles,
)
from tvseg.segmentation.graph_based.small_regions import merge_along_rejected
from tvseg.segmentation.method import Method, MethodParams, MinSize

F32 = np.float32


class GbsParams(MethodParams):
    k: float = Field(300, ge=0, le=1e9, description="Larger gives larger regions.")
    sigma: float = Field(0.8, ge=0, le=50, description="Gaussian blur before the graph is built.")
    min_size: MinSize = 20


def gbs(image: PlanarImage, params: GbsParams) -> Labels:
    tiles = list_graph_tiles(image.shape)
    graph = build_pixel_graph(_blur_and_mask(image, params.sigma), tiles)
    k, min_size = F32(params.k / 255), params.min_size
    forest, tile_edges, shared_edges = merge_regions(graph, tiles, k, min_size)
    del graph
    merge_along_rejected(forest, tile_edges, shared_edges, min_size)
    labels = np.empty(image.shape, np.int32)
    parallel_map(lambda tile: _label_by_root(forest.parent, tile, labels), tiles)
    return labels


def _blur_and_mask(image: PlanarImage, sigma: float) -> Planes:
    planes = blur_planes(image.planes, sigma)
    return planes if image.valid is None else np.where(image.valid, planes, F32(np.nan))


@kernel
def _label_by_root(parent: Array, tile: GraphTile, labels: Labels) -> None:
    for y in range(tile.height):
        row = labels[tile.top + y, tile.left :]
        start = tile.first_block * BLOCK_NODES + y * tile.width
        for x in range(tile.width):
            row[x] = find_root(parent, np.uint32(start + x)) + 1


GBS = Method(
    "Graph-based segmentation (Felzenszwalb-Huttenlocher).",
    GbsParams,
    gbs,
    smoother="cae",
    microseconds_per_pixel=0.08,
)
