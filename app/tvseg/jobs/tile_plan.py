"""Planning a job in tiles: the grid, and all that is decided once for the whole raster."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import ceil, prod

import numpy as np

from tvseg.core.arrays import Shape
from tvseg.core.decoded_image import Scaling
from tvseg.core.metadata import ImageMetadata
from tvseg.core.planar_image import PlanarImage
from tvseg.core.tiles import RasterSource, Tile, Window
from tvseg.core.windows import list_grid_tiles
from tvseg.errors import BadOption, TooLarge
from tvseg.imaging.joint_scaling import estimate_joint_scaling
from tvseg.jobs.options import NO_SMOOTHER, Choice, SegmentJob, SmoothJob
from tvseg.jobs.preprocessing import preprocess_image
from tvseg.segmentation.cells.prediction import align_calibration
from tvseg.segmentation.maps.features import RADIUS
from tvseg.segmentation.maps.weights import load_map_weights
from tvseg.segmentation.region_area import convert_area_to_pixels, get_default_area
from tvseg.segmentation.registry import METHODS
from tvseg.segmentation.stitching.reduction import Agglomerator
from tvseg.smoothing.registry import SMOOTHERS

TILE_SIZE = 1024
"""The side of a tile's core. It is doubled for a wide halo, and halved for many bands."""

MAX_UNTILED_SIDE = 2 * TILE_SIZE
MAX_NARROW_HALO, MAX_FEW_BANDS = 64, 32
HALO_STRIDE = 16
"""Halos are multiples of this, so that the networks of all tiles pool the same pixels."""

HALO_DIAMETERS, MAX_OBJECT_HALO = 3, 768
CALIBRATION_GRID, CALIBRATION_WINDOW = 6, 512
"""A calibration chooses among this many windows along each axis, of this side."""

MAX_LABELS = 2**29
"""Labels are int32, and a raster may get a few times the regions that it requests."""

MAX_TREE_LEAVES, LEAVES_PER_REGION = 250_000, 16
"""A tree, and a cut by count, start from about this many leaves, or this many for each region."""


@dataclass(frozen=True)
class TilePlan:
    job: SegmentJob | SmoothJob
    """With `region_area` in pixels, and with everything fixed that a tile would estimate."""

    tiles: list[Tile]
    """Row by row."""

    scaling: Scaling | None = None
    """If not None, it replaces that of each tile."""

    agglomerator: Agglomerator | None = None
    """None unless the method has a fixed scale. The levels below apply only to such a method."""

    level: float = 0
    """That of the requested cut, unless it is by count."""

    leaf_level: float = 0
    """That of the finest cut that the result can give."""


def exceeds_untiled_size(shape: Shape) -> bool:
    """Return whether a method with a calibration runs in tiles, in memory as from a file."""
    return max(shape) > MAX_UNTILED_SIDE


def is_tiled(job: SegmentJob, metadata: ImageMetadata) -> bool:
    """Return whether `job` segments at a fixed scale even if the image is small."""
    has_fixed_scale = METHODS[job.method.name].has_fixed_scale
    return has_fixed_scale and bool(metadata.is_map_or_slide or job.method.params.region_area)


def find_tiling_obstacle(job: SegmentJob | SmoothJob) -> str | None:
    """Return why `job` cannot run in tiles, or None if it can."""
    if job.read.max_side:
        return "max_side downsamples the whole image at once, so it cannot run in tiles."
    if isinstance(job, SmoothJob) or (method := METHODS[job.method.name]).has_fixed_scale:
        return None
    if not method.calibrate:
        names = [name for name, each in METHODS.items() if each.has_fixed_scale or each.calibrate]
        return (
            f"method={job.method.name} cannot run in tiles, since its result at a pixel depends on "
            f"the whole image. These methods can: {', '.join(names)}."
        )
    if job.method.params.regions or (job.format.name == "tree" and method.output == "partition"):
        return (
            f"method={job.method.name} cannot run in tiles with regions or format=tree, which "
            "compare all regions of the image."
        )
    return None


def plan_tiles(source: RasterSource, job: SegmentJob | SmoothJob) -> TilePlan:
    """Divide `source` into tiles for `job`. This may read a few windows of it."""
    if obstacle := find_tiling_obstacle(job):
        raise BadOption(obstacle)
    scaling = _estimate_scaling(source, job)
    job = replace(job, smoother=_calibrate_smoother(source, scaling, job))
    halo = SMOOTHERS[job.smoother.name].get_halo(job.smoother.params)
    if isinstance(job, SmoothJob):
        return TilePlan(job, _list_tiles(source, halo))
    method, options = METHODS[job.method.name], job.method.params
    if options.region_area:
        area = convert_area_to_pixels(options.region_area, source)
        options = options.model_copy(update={"region_area": str(area)})
    if method.calibrate:
        if not options.calibration:
            options = method.calibrate(_preprocess_samples(source, scaling, job.smoother), options)
        calibration, stride = align_calibration(job.method.name, options.calibration)
        job = replace(job, method=Choice(job.method.name, options.with_calibration(calibration)))
        object_halo = ceil(HALO_DIAMETERS * calibration.diameter)
        halo += min(max(object_halo, MAX_NARROW_HALO + 1), MAX_OBJECT_HALO)
        return TilePlan(job, _list_tiles(source, halo, min(stride, MAX_OBJECT_HALO)), scaling)
    job = replace(job, method=Choice(job.method.name, options))
    plan = _plan_agglomeration(source, job, _list_tiles(source, halo + RADIUS))
    return replace(plan, scaling=scaling)


def _plan_agglomeration(source: RasterSource, job: SegmentJob, tiles: list[Tile]) -> TilePlan:
    options, pixel_count = job.method.params, prod(source.shape)
    agglomerator = Agglomerator(load_map_weights(), pixel_count, options.min_size)
    area = float(options.region_area or get_default_area(source))
    if pixel_count / area > MAX_LABELS:
        raise TooLarge(
            f"The raster of {pixel_count:,} pixels would need more than {MAX_LABELS:,} labels. "
            "Give a larger region_area."
        )
    level = float(agglomerator.convert_to_levels(area))
    if "level" in options.model_fields_set:
        level = float(np.float32(options.level))
    leaf_count = max(MAX_TREE_LEAVES, LEAVES_PER_REGION * (options.regions or 0))
    finest_level = float(agglomerator.convert_to_levels(pixel_count / leaf_count))
    if options.regions:
        return TilePlan(job, tiles, agglomerator=agglomerator, level=level, leaf_level=finest_level)
    leaf_level = min(level, finest_level) if job.format.name == "tree" else level
    return TilePlan(job, tiles, agglomerator=agglomerator, level=level, leaf_level=leaf_level)


def _list_tiles(source: RasterSource, halo: int, stride: int = HALO_STRIDE) -> list[Tile]:
    size = TILE_SIZE * (2 if halo > MAX_NARROW_HALO else 1)
    size //= 2 if source.band_count > MAX_FEW_BANDS else 1
    return list_grid_tiles(source.shape, size, halo, stride)


def _estimate_scaling(source: RasterSource, job: SegmentJob | SmoothJob) -> Scaling | None:
    """Return the scaling of the sample windows, or None if the job keeps that of `source`.

    A streamed source and one in memory estimate their own from different pixels. The format
    selects between the two, and every format must have the same labels.
    """
    if isinstance(job, SmoothJob) or job.stack or not exceeds_untiled_size(source.shape):
        return None
    has_no_smoother = job.smoother.name == "none" or SMOOTHERS[job.smoother.name].select_for_tiles
    if METHODS[job.method.name].has_fixed_scale and has_no_smoother:
        return None  # It uses only the ratios of the values.
    windows = _list_sample_windows(source.shape)
    if (first := source.read(windows[0])).scaling is None:
        return None
    return estimate_joint_scaling(map(source.read, windows), len(windows), first.colour)


def _calibrate_smoother(
    source: RasterSource, scaling: Scaling | None, job: SegmentJob | SmoothJob
) -> Choice:
    """Return the smoother for all tiles, in place of one that adapts to its image."""
    select = SMOOTHERS[job.smoother.name].select_for_tiles
    if select is None:
        return job.smoother
    if isinstance(job, SegmentJob) and METHODS[job.method.name].has_fixed_scale:
        return NO_SMOOTHER  # The choice would make the regions depend on the whole raster.
    return Choice(*select(_preprocess_samples(source, scaling, NO_SMOOTHER), job.smoother.params))


def _preprocess_samples(
    source: RasterSource, scaling: Scaling | None, smoother: Choice
) -> Iterator[PlanarImage]:
    """Yield the sample windows of `source` that have valid pixels; else the last one."""
    windows, is_empty = _list_sample_windows(source.shape), True
    for window in windows:
        image = source.read(window)
        if image.valid is None or image.valid.any() or (is_empty and window is windows[-1]):
            is_empty, image = False, replace(image, scaling=scaling or image.scaling)
            yield preprocess_image(image, image.shape, smoother)


def _list_sample_windows(shape: Shape) -> list[Window]:
    """Return evenly spaced windows of one size."""
    return list(product(_list_sample_spans(shape[0]), _list_sample_spans(shape[1])))


def _list_sample_spans(length: int) -> list[slice]:
    count = min(CALIBRATION_GRID, ceil(length / CALIBRATION_WINDOW))
    size = min(CALIBRATION_WINDOW, length)
    centres = (np.arange(count) + 0.5) * length / count
    starts = (centres - size / 2).clip(0, length - size).astype(int) // HALO_STRIDE * HALO_STRIDE
    return [slice(start, start + size) for start in starts.tolist()]
