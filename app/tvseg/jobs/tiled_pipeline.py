"""The stages that follow the plan of a job in tiles: process each tile > stitch.

All are pure functions whose results do not depend on the order of the tiles, or on who runs them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import batched

import numpy as np

from tvseg.core.arrays import Labels
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.tiles import Window
from tvseg.core.windows import crop_image, get_window_shape
from tvseg.imaging.normalisation import convert_to_linear, denormalise_planes
from tvseg.jobs.options import Choice, SegmentJob
from tvseg.jobs.preprocessing import preprocess_image
from tvseg.jobs.tile_plan import TilePlan
from tvseg.segmentation.build import BuildParams, build_working_hierarchy
from tvseg.segmentation.maps.features import MapFeatures
from tvseg.segmentation.registry import METHODS
from tvseg.segmentation.stitching.stitch import OffsetTile, agglomerate_rows, link_overlaps
from tvseg.segmentation.stitching.stitched_labels import Stitching
from tvseg.segmentation.stitching.tile_graph import (
    TileGraph,
    agglomerate_tile,
    crop_instances,
    crop_labels,
)


def smooth_tile(plan: TilePlan, index: int, image: DecodedImage) -> DecodedImage:
    """Return the smoothed core of tile `index`. `image` is its input window."""
    core = plan.tiles[index].crop_window
    return crop_image(
        image if _is_masked(image, core) else _smooth_window(image, plan.job.smoother), core
    )


def segment_tile(plan: TilePlan, index: int, image: DecodedImage) -> tuple[Labels, TileGraph]:
    """Return the labels of the core of tile `index`, and its graph. `image` is its input window."""
    core = plan.tiles[index].crop_window
    if not _is_masked(image, core):
        return _segment_window(plan, image, core)
    # One pixel gives a graph with the right columns, at no cost.
    pixel, shape = np.s_[0:1, 0:1], get_window_shape(core)
    _, graph = _segment_window(plan, crop_image(crop_image(image, core), pixel), pixel)
    return np.zeros(shape, np.int32), graph.repeat_border(2 * sum(shape))


def stitch_tiles(plan: TilePlan, graphs: Iterable[TileGraph]) -> Stitching:
    """Join the `graphs` of all tiles, in order, into the regions that the job requests."""
    assert isinstance(plan.job, SegmentJob)
    regions = plan.job.method.params.regions
    leaves = stitch_leaves(plan, graphs, max_level=1 if regions else plan.level)
    return leaves.cut(regions or 1)


def stitch_leaves(plan: TilePlan, graphs: Iterable[TileGraph], max_level: float = 1) -> Stitching:
    """Join the `graphs` into the finest regions, with their merges up to `max_level`."""
    label_counts: list[int] = []
    areas, min_areas = [], []

    def offset_tiles() -> Iterator[OffsetTile]:
        offset = 0
        for tile, graph in zip(plan.tiles, graphs, strict=True):
            label_counts.append(graph.label_count)
            areas.append(graph.areas)
            min_areas.append(graph.min_areas)
            yield OffsetTile(graph, get_window_shape(tile.output_window), offset)
            offset += graph.label_count

    row_count = sum(tile.output_window[1].start == 0 for tile in plan.tiles)
    rows = batched(offset_tiles(), len(plan.tiles) // row_count, strict=True)
    agglomerator = plan.agglomerator
    merges = (
        agglomerate_rows(rows, row_count, agglomerator) if agglomerator else link_overlaps(rows)
    )
    stitching = Stitching.from_merges(merges, label_counts, plan.leaf_level, max_level)
    if not any(map(len, areas)):
        return stitching
    return stitching.remove_small(np.concatenate(areas), np.concatenate(min_areas))


def _segment_window(plan: TilePlan, image: DecodedImage, core: Window) -> tuple[Labels, TileGraph]:
    job = plan.job
    assert isinstance(job, SegmentJob)
    image = replace(image, scaling=plan.scaling or image.scaling)
    if plan.agglomerator:
        features = _measure_window(image, job)
        return agglomerate_tile(features, image.valid, core, plan.agglomerator, plan.leaf_level)
    method, options = METHODS[job.method.name], job.method.params
    build = BuildParams.from_options(method, options, image.shape, image.shape, as_tree=False)
    planar_image = preprocess_image(image, image.shape, job.smoother)
    labels = build_working_hierarchy(planar_image, build).leaves
    if method.output == "instances":
        return crop_instances(labels, core, options.min_size)
    return crop_labels(labels, core)


def _measure_window(image: DecodedImage, job: SegmentJob) -> MapFeatures:
    """Smooth `image` as `job` requests, and return its features."""
    if job.smoother.name != "none":
        image = _smooth_window(image, job.smoother)
    planes = convert_to_linear(image)
    band_weights = np.ones(len(planes), np.float32)
    if image.depth is not None:
        band_weights[-1] = max(job.read.depth_weight, 1e-6)
    return MapFeatures.from_planes(planes, image.valid, band_weights)


def _is_masked(image: DecodedImage, window: Window) -> bool:
    return image.valid is not None and not image.valid[window].any()


def _smooth_window(image: DecodedImage, smoother: Choice) -> DecodedImage:
    return denormalise_planes(image, preprocess_image(image, image.shape, smoother).planes)
