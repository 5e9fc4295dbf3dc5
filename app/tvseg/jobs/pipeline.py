"""The stages of a job: decode > smooth > build a hierarchy > cut it > encode."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path

import numpy as np

from tvseg.core.arrays import Shape
from tvseg.core.context import JobContext
from tvseg.core.decoded_image import DecodedImage, Segmentation
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.labels import map_labels
from tvseg.core.planar_image import PlanarImage
from tvseg.core.threads import parallel_map
from tvseg.core.windows import ArraySource
from tvseg.errors import BadOption
from tvseg.export.images import fits_png
from tvseg.export.label_maps import MAX_GREY_LABEL
from tvseg.export.registry import FORMATS, IMAGE_FORMATS
from tvseg.imaging.normalisation import (
    convert_to_uint8,
    denormalise_planes,
    downsample_image,
    normalise_image,
)
from tvseg.imaging.uploads import Uploads, decode_uploads
from tvseg.jobs.options import Choice, EdgesJob, SegmentJob, SmoothJob
from tvseg.jobs.preprocessing import compute_working_shape, limit_side, preprocess_image
from tvseg.jobs.tile_plan import exceeds_untiled_size, find_tiling_obstacle, is_tiled, plan_tiles
from tvseg.segmentation.build import BuildParams, build_working_hierarchy
from tvseg.segmentation.cuts import cut_hierarchy, describe_unmet_options
from tvseg.segmentation.edges import detect_edges
from tvseg.segmentation.method import MethodParams
from tvseg.segmentation.postprocessing.instances import postprocess_instances
from tvseg.segmentation.postprocessing.nesting import nest_hierarchies
from tvseg.segmentation.postprocessing.subdivision import MAX_SUBDIVIDED_REGIONS, subdivide_leaves
from tvseg.segmentation.postprocessing.upsampling import upsample_hierarchy
from tvseg.segmentation.region_area import convert_area_to_pixels
from tvseg.segmentation.registry import METHODS

Preprocess = Callable[[DecodedImage, Shape, Choice], PlanarImage]


@dataclass(frozen=True)
class EncodedResult:
    content: bytes
    media_type: str
    suffix: str
    report: dict[str, str] = field(default_factory=dict)
    """How the image was decoded."""
    regions: int | None = None
    warnings: tuple[str, ...] = ()
    """One ASCII message for each option that the result does not satisfy."""
    path: Path | None = None
    """The file that holds a streamed result, in place of `content`."""


def smooth(uploads: Uploads, job: SmoothJob, context: JobContext) -> EncodedResult:
    with context.time_stage("decode"):
        image = decode_uploads(uploads, job.read)
    smoothed = smooth_image(image, job, context)
    with context.time_stage("encode"):
        format_, params = IMAGE_FORMATS[job.format.name], job.format.params
        if not (job.format_given or fits_png(smoothed)):
            format_ = IMAGE_FORMATS["tiff"]
            params = format_.params()
        content = format_.write(smoothed, params)
    return EncodedResult(content, format_.media_type, format_.suffix, image.report)


def edges(uploads: Uploads, job: EdgesJob, context: JobContext) -> EncodedResult:
    with context.time_stage("decode"):
        image = decode_uploads(uploads, job.read)
    with context.time_stage("smooth"):
        planar_image = preprocess_image(
            image, limit_side(image.shape, job.read.max_side), job.smoother
        )
    with context.time_stage("segment"):
        edge_map = detect_edges(planar_image, job.canny, image.shape, image.valid)
    with context.time_stage("encode"):
        png = IMAGE_FORMATS["png"]
        content = png.write(DecodedImage(edge_map[..., None] * np.uint8(255)), png.params())
    return EncodedResult(content, png.media_type, png.suffix, image.report)


def segment(uploads: Uploads, job: SegmentJob, context: JobContext) -> EncodedResult:
    with context.time_stage("decode"):
        image = decode_uploads(uploads, job.read)
    result = segment_image(image, job, context)
    with context.time_stage("encode"):
        format_ = FORMATS[job.format.name]
        if not job.format_given and result.count > MAX_GREY_LABEL and is_tiled(job, image.metadata):
            format_ = FORMATS["tiff"]  # Like png, it has no options.
        context.reserve(format_.memory(result, job.format.params))
        content = format_.write(result, job.format.params)
    warnings = describe_unmet_options(result.labels, result.count, job.method.params)
    return EncodedResult(
        content, format_.media_type, format_.suffix, image.report, result.count, warnings
    )


def smooth_image(image: DecodedImage, job: SmoothJob, context: JobContext) -> DecodedImage:
    with context.time_stage("smooth"):
        planar_image = preprocess_image(
            image, limit_side(image.shape, job.read.max_side), job.smoother
        )
        return denormalise_planes(image, planar_image.planes)


def segment_image(image: DecodedImage, job: SegmentJob, context: JobContext) -> Segmentation:
    hierarchy = build_hierarchy(image, job, context)
    with context.time_stage("segment"):
        labels = cut_hierarchy(hierarchy, job.method.params)
    return Segmentation(image, labels, int(labels.max()), hierarchy, dict(context.milliseconds))


def build_hierarchy(
    image: DecodedImage,
    job: SegmentJob,
    context: JobContext,
    preprocess: Preprocess = preprocess_image,
) -> Hierarchy:
    """Return the hierarchy of `image` at full resolution. It has merges if `job` needs any."""
    build = derive_build_params(image, job)
    is_large = exceeds_untiled_size(image.shape) and build.method.calibrate
    if is_tiled(job, image.metadata) or (is_large and not find_tiling_obstacle(job)):
        context.milliseconds.setdefault("smooth", 0)  # Each tile is smoothed as it is segmented.
        with context.time_stage("segment"):
            return _build_from_tiles(image, job)
    hierarchy = _build_at_working_shape(image, job, context, preprocess)
    # A finer working shape only subdivides the last cut of the coarser one, so all cuts nest.
    for regions in reversed(build.method.region_count_steps):
        options = job.method.params.model_copy(update={"regions": regions})
        coarse_job = replace(job, method=replace(job.method, params=options))
        is_coarser = compute_working_shape(image.shape, coarse_job) != build.working_shape
        if regions < build.min_leaf_count and is_coarser:
            coarse = build_hierarchy(image, coarse_job, context, preprocess)
            with context.time_stage("segment"):
                nested = nest_hierarchies(coarse, regions, hierarchy)
                return nested.merge_small_leaves(build.min_size)
    return hierarchy


def _build_from_tiles(image: DecodedImage, job: SegmentJob) -> Hierarchy:
    # These imports would slow every command.
    from tvseg.jobs.tiled_pipeline import segment_tile, stitch_leaves
    from tvseg.segmentation.stitching.tile_graph import TileGraph

    if limit_side(image.shape, job.read.max_side) != image.shape:
        return _build_from_downsampled_tiles(image, job)
    source = ArraySource(image)
    plan = plan_tiles(source, replace(job, read=job.read.model_copy(update={"max_side": None})))
    leaves, indices = np.empty(image.shape, np.int32), range(len(plan.tiles))

    def process_tile(index: int) -> TileGraph:
        tile = plan.tiles[index]
        leaves[tile.output_window], graph = segment_tile(
            plan, index, source.read(tile.input_window)
        )
        return graph

    def map_tile(index: int) -> None:
        window = plan.tiles[index].output_window
        leaves[window] = map_labels(leaves[window].copy(), stitching.get_lookup_table(index))

    stitching = stitch_leaves(plan, parallel_map(process_tile, indices))
    parallel_map(map_tile, indices)
    hierarchy = Hierarchy(leaves, stitching.merges, stitching.levels, plan.level)
    options = job.method.params
    if 0 < stitching.count < (options.regions or 0) <= MAX_SUBDIVIDED_REGIONS:
        planar_image = normalise_image(image, image.shape)
        return subdivide_leaves(hierarchy, planar_image, options.regions, options.min_size)
    return hierarchy


def _build_from_downsampled_tiles(image: DecodedImage, job: SegmentJob) -> Hierarchy:
    """Apply `max_side` at a fixed scale. The default `region_area` is in downsampled pixels."""
    build = derive_build_params(image, job)
    small_job = replace(job, method=replace(job.method, params=build.options))
    small = _build_from_tiles(downsample_image(image, build.working_shape), small_job)
    hierarchy = upsample_hierarchy(small, convert_to_uint8(image), image.valid, connected=True)
    hierarchy = hierarchy.merge_small_leaves(build.min_size)
    return replace(hierarchy, requested_level=small.requested_level)


def _build_at_working_shape(
    image: DecodedImage, job: SegmentJob, context: JobContext, preprocess: Preprocess
) -> Hierarchy:
    build = derive_build_params(image, job)
    with context.time_stage("smooth"):
        planar_image = preprocess(image, build.working_shape, job.smoother)
    with context.time_stage("segment"):
        hierarchy = build_working_hierarchy(planar_image, build)
        if build.working_shape != image.shape and build.method.output == "instances":
            rules = image.valid, build.options.connected, build.min_size
            hierarchy = Hierarchy(postprocess_instances(hierarchy.leaves, image.shape, *rules))
        elif build.working_shape != image.shape:
            guide = convert_to_uint8(image)
            hierarchy = upsample_hierarchy(hierarchy, guide, image.valid, build.options.connected)
        return hierarchy.merge_small_leaves(build.min_size)


def derive_build_params(image: DecodedImage, job: SegmentJob) -> BuildParams:
    """Translate a request into build parameters. Nothing else in a build reads the request."""
    method = METHODS[job.method.name]
    options = job.method.params if image.markers is None else derive_marker_options(job)
    working_shape = compute_working_shape(image.shape, job)
    if is_tiled(job, image.metadata):
        working_shape = limit_side(image.shape, job.read.max_side)
    if region_area := getattr(options, "region_area", None):
        area = convert_area_to_pixels(region_area, image) * prod(working_shape) / prod(image.shape)
        options = options.model_copy(update={"region_area": str(area)})
    as_tree = job.format.name == "tree"
    return BuildParams.from_options(method, options, image.shape, working_shape, as_tree)


def derive_marker_options(job: SegmentJob) -> MethodParams:
    """Return the method's options for an image with markers, which has other defaults."""
    method, explicit_values = METHODS[job.method.name], job.method.params.get_explicit_values()
    if not method.takes_markers:
        raise BadOption(f"method={job.method.name} takes no markers. Use method=watershed.")
    return method.params(**{**method.defaults_with_markers, **explicit_values})
