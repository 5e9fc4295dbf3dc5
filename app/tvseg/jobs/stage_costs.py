"""The cost of each stage of a job, for an image of a given shape."""

from math import prod

from tvseg.core.arrays import Shape
from tvseg.core.threads import CPU_COUNT
from tvseg.evaluation.comparison import get_batch_size
from tvseg.jobs.cost import MICROSECOND, Cost
from tvseg.jobs.memory_limit import MB
from tvseg.jobs.options import NO_SMOOTHER, Choice, SegmentJob, SmoothJob
from tvseg.jobs.preprocessing import compute_working_shape
from tvseg.jobs.select_job import SelectJob
from tvseg.jobs.tile_plan import TILE_SIZE
from tvseg.segmentation.merging.graph_features import REFERENCE_PIXEL_COUNT
from tvseg.segmentation.merging.structure_maps import MIN_HALVED_PIXEL_COUNT
from tvseg.segmentation.registry import METHODS
from tvseg.smoothing.registry import SMOOTHERS

RGB_BAND_COUNT = 3

# Per pixel at full resolution:
LABELS_AND_OUTPUT = Cost(18, 0.01 * MICROSECOND)
STORED_BYTE = Cost(2, 0.003 * MICROSECOND)
AUXILIARY_INPUT = Cost(8, 0.02 * MICROSECOND)
SCORING = Cost(40, 0)
TRUTH = Cost(0, 0.05 * MICROSECOND)
BOUNDARY_MATCHING = Cost(200, 0.3 * MICROSECOND)
MAX_MATCHED_PIXELS = 500_000
"""The boundaries of a larger map are sampled."""

# Per pixel at the working resolution:
PLANES = Cost(46, 0.005 * MICROSECOND)
EXTRA_BAND = Cost(24, 0.03 * MICROSECOND)
AGGLOMERATION = Cost(50, 0.15 * MICROSECOND)
STRUCTURE_NETWORK = Cost(1500, 0.3 * MICROSECOND)
"""For the pixels up to MIN_HALVED_PIXEL_COUNT, which the network sees at full resolution."""

PADDING = 3
"""Added to each side length: a network pads an image of one row to its stride."""

MAX_METHOD_BAND_COUNT = 8
"""The methods whose time grows with the bands use principal components beyond this."""

MAX_TILE_PIXELS = 512 * 512
HEAP_FRAGMENTATION = Cost(20, 0)
MAX_HEAP_PIXELS = 1_000_000
"""The arrays of a larger image are mapped one by one, and returned to the system when freed."""

LEAF = Cost(1200, 5 * MICROSECOND)
MAX_LEAF_COUNT = 200_000
LEAVES_PER_REQUESTED_REGION = 4
MIN_MEAN_LEAF_AREA = 4
"""Unless `min_size` is given."""

# Per pixel of a raster in tiles:
FIXED_SCALE = Cost(120, 0.2 * MICROSECOND)
FIXED_SCALE_BAND = Cost(0, 0.02 * MICROSECOND)

HALO_FACTOR = 1.15
"""The side of a tile with its halo, relative to its core."""

POINT = Cost(0, 0.01)
INDEX_BYTES = 20 * MB
"""The indices that one request of `select` maps or builds."""


def estimate_smoothing(choice: Choice, shape: Shape, plane_count: int) -> Cost:
    smoother, padded_count = SMOOTHERS[choice.name], _count_padded_pixels(shape)
    seconds = smoother.microseconds_per_pixel(choice.params) * MICROSECOND
    per_pixel = PLANES + Cost(0, seconds * plane_count / RGB_BAND_COUNT)
    per_pixel += EXTRA_BAND * max(0, plane_count - RGB_BAND_COUNT)
    per_pixel += _estimate_tiles(smoother.bytes_per_tile_pixel, shape)
    return per_pixel * padded_count + HEAP_FRAGMENTATION * min(padded_count, MAX_HEAP_PIXELS)


def _estimate_tiles(bytes_per_tile_pixel: int, shape: Shape) -> Cost:
    """Return the memory of one tile per thread, for each pixel of the whole image."""
    return Cost(bytes_per_tile_pixel * min(1, CPU_COUNT * MAX_TILE_PIXELS / prod(shape)), 0)


def estimate_segmentation(job: SegmentJob, full_shape: Shape, plane_count: int) -> Cost:
    method, options = METHODS[job.method.name], job.method.params
    shape = compute_working_shape(full_shape, job)
    # `bytes_per_pixel` is that of a whole job on an RGB image, of which these are counted already.
    counted = LABELS_AND_OUTPUT + STORED_BYTE * RGB_BAND_COUNT + PLANES
    band_factor = max(1, min(plane_count, MAX_METHOD_BAND_COUNT) / RGB_BAND_COUNT)
    microseconds = method.microseconds_per_pixel * method.get_relative_time(options) * band_factor
    per_pixel = Cost(max(0, method.bytes_per_pixel - counted.bytes), microseconds * MICROSECOND)
    per_pixel += _estimate_tiles(method.bytes_per_tile_pixel, shape)

    cost = estimate_smoothing(job.smoother, shape, plane_count)
    cost += Cost(method.get_fixed_bytes(options), method.get_fixed_seconds(options))
    leaf_count = min(
        LEAVES_PER_REQUESTED_REGION * (options.regions or 0), prod(shape), MAX_LEAF_COUNT
    )
    cost += LEAF * leaf_count
    needs_merges = options.regions or job.format.name == "tree" or shape != full_shape
    if needs_merges or method.working_pixels:
        cost += STRUCTURE_NETWORK * min(_count_padded_pixels(shape), MIN_HALVED_PIXEL_COUNT)
    if needs_merges and not method.working_pixels:  # Such a method's own cost includes the merges.
        per_pixel += AGGLOMERATION
        min_area = 1 if "min_size" in options.model_fields_set else MIN_MEAN_LEAF_AREA
        own_count = min(prod(shape) / max(options.min_size, min_area), MAX_LEAF_COUNT / 2)
        cost += Cost(LEAF.bytes * max(0, own_count - leaf_count), 0)
    return cost + per_pixel * _count_padded_pixels(shape)


def estimate_tile_work(job: SegmentJob | SmoothJob, shape: Shape, plane_count: int) -> Cost:
    """Return the time of all tiles, and the memory of one for each thread."""
    smoother = job.smoother
    has_fixed_scale = isinstance(job, SegmentJob) and METHODS[job.method.name].has_fixed_scale
    if has_fixed_scale and SMOOTHERS[smoother.name].select_for_tiles:  # The plan omits it.
        smoother = NO_SMOOTHER
    is_narrow = has_fixed_scale and smoother.name == "none"
    side = round(TILE_SIZE * (1 if is_narrow else 2) * HALO_FACTOR)
    tile_shape = min(shape[0], side), min(shape[1], side)
    if isinstance(job, SegmentJob) and not has_fixed_scale:
        tile = estimate_segmentation(job, tile_shape, plane_count)
    else:
        tile = estimate_smoothing(smoother, tile_shape, plane_count)
    if has_fixed_scale:
        tile += (FIXED_SCALE + FIXED_SCALE_BAND * plane_count) * prod(tile_shape)
    tile_count = prod(max(1, size * HALO_FACTOR / side) for size in shape)
    return Cost(tile.bytes * min(tile_count, CPU_COUNT), tile.seconds * tile_count)


def estimate_selection(job: SelectJob, plane_count: int, point_count: int) -> Cost:
    """Estimate one index, whose size is independent of the image, and `point_count` points."""
    method = METHODS[job.method.name]
    per_pixel = Cost(method.bytes_per_pixel, method.microseconds_per_pixel * MICROSECOND)
    per_pixel += HEAP_FRAGMENTATION + EXTRA_BAND * max(0, plane_count - RGB_BAND_COUNT)
    fixed = Cost(INDEX_BYTES, method.get_fixed_seconds(method.params()))
    return per_pixel * REFERENCE_PIXEL_COUNT + fixed + POINT * point_count


def estimate_scoring(pixel_count: int, truth_count: int, has_boundaries: bool) -> Cost:
    matching = BOUNDARY_MATCHING * (has_boundaries * min(pixel_count, MAX_MATCHED_PIXELS))
    batch_size = min(truth_count, get_batch_size(pixel_count))
    batch_bytes = AUXILIARY_INPUT.bytes * pixel_count * batch_size
    return SCORING * pixel_count + Cost(
        batch_bytes + matching.bytes * min(batch_size, CPU_COUNT),
        truth_count * (TRUTH.seconds * pixel_count + matching.seconds),
    )


def _count_padded_pixels(shape: Shape) -> int:
    return (shape[0] + PADDING) * (shape[1] + PADDING)
