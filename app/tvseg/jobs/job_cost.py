"""The cost of a whole job, from its options and the headers of its files."""

from math import prod
from typing import Any

from tvseg.core.arrays import Shape
from tvseg.core.metadata import Georeference, ImageMetadata
from tvseg.errors import TvsegError
from tvseg.imaging.options import ReadParams
from tvseg.imaging.raster import Content, Source
from tvseg.imaging.readers.registry import has_windowed_format
from tvseg.imaging.stacks import open_stack_header
from tvseg.imaging.uploads import count_pages, open_image, read_header, read_metadata
from tvseg.jobs.cost import MICROSECOND, Cost
from tvseg.jobs.evaluate_job import EvaluateJob
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.memory_limit import MB
from tvseg.jobs.options import EdgesJob, Job, SegmentJob, SmoothJob
from tvseg.jobs.preprocessing import limit_side
from tvseg.jobs.registry import OPERATIONS
from tvseg.jobs.select_job import SelectJob, load_cached_image
from tvseg.jobs.spec import JobResult, JobSpec, run_job
from tvseg.jobs.stage_costs import (
    AUXILIARY_INPUT,
    LABELS_AND_OUTPUT,
    STORED_BYTE,
    estimate_scoring,
    estimate_segmentation,
    estimate_selection,
    estimate_smoothing,
    estimate_tile_work,
)
from tvseg.jobs.streaming_choice import StreamedJob, plan_streaming
from tvseg.jobs.tile_plan import is_tiled
from tvseg.segmentation.registry import METHODS

ROW = Cost(0, 0.5 * MICROSECOND)
TRUTHS_PER_MATLAB_FILE = 6

# Per pixel at full resolution:
MEASUREMENT = Cost(25, 0.05 * MICROSECOND)
TILE_RESULTS = Cost(10, 0)
STREAMED_OUTPUTS = {
    "tiff": Cost(1.5, 0.02 * MICROSECOND),
    "csv": Cost(5, 0.08 * MICROSECOND),
    "gpkg": Cost(16, 0.2 * MICROSECOND),
    "geojson": Cost(30, 0.4 * MICROSECOND),
}
"""By format, for regions of the default area."""

MAX_SAMPLED_STACK_BYTES = 40 * MB
"""A page of a high-bit-depth stack is normalised with samples from the other pages."""

STACK_PAGE = Cost(5000, 0.001)
STACK_LABEL_BYTES, STACK_UPLOAD_BYTES, STACK_OUTPUT_COPIES = 8, 16, 4
"""What stays in memory for each pixel of every page: labels, uploaded labels or smoothed values."""

VOXEL = Cost(8, 0.1 * MICROSECOND)
VOXEL_BAND = Cost(20, 0.15 * MICROSECOND)


def estimate_job_cost(spec: JobSpec) -> Cost:
    """Estimate the cost of `spec`, without decoding any pixels."""
    operation, uploads = OPERATIONS[spec.operation], spec.files.contents
    job = operation.parse_job(spec.options)
    if image := load_cached_image(spec.files):
        cost = LABELS_AND_OUTPUT * prod(image.shape) + STORED_BYTE * image.pixels.nbytes
        return cost + estimate_selection(job, image.pixels.shape[2], 1)
    content: Source = uploads[operation.get_primary_input(uploads)][0]
    if job.stack:
        return _estimate_stack(job, spec.files)
    cost = Cost(spec.files.loaded_bytes, 0)
    if "image" in uploads and (streamed := plan_streaming(spec.files.to_uploads(), job)):
        return cost + _estimate_streaming(streamed)
    if "extra_bands" in uploads:  # The combined header stands in for a file.
        content = open_image(spec.files.to_uploads(), job.read)
    height, width, band_count, sample_bytes = read_header(content, job.read)
    shape, pixel_count = (height, width), height * width
    plane_count = band_count + ("depth" in uploads)

    stored_bytes = pixel_count * band_count * sample_bytes
    cost += STORED_BYTE * stored_bytes + ROW * max(shape)
    cost += (LABELS_AND_OUTPUT + AUXILIARY_INPUT * (len(uploads) - 1)) * pixel_count
    if sample_bytes > 1 and "image" in uploads:
        other_bytes = (count_pages(content, job.read) - 1) * stored_bytes
        cost += STORED_BYTE * min(2 * other_bytes, MAX_SAMPLED_STACK_BYTES + stored_bytes)

    match job:
        case SmoothJob() | EdgesJob():
            working_shape = limit_side(shape, job.read.max_side)
            return cost + estimate_smoothing(job.smoother, working_shape, plane_count)
        case SegmentJob():
            return cost + _estimate_whole_image(job, spec.files, shape, plane_count)
        case SelectJob():
            return cost + estimate_selection(job, plane_count, len(job.prompts.point))
        case EvaluateJob():
            truth_count = sum(map(_count_truths, uploads.get("truth", [])))
            one_pass = estimate_scoring(pixel_count, truth_count, job.scoring.boundaries)
            if "image" not in uploads:
                return cost + one_pass
            one_pass += _estimate_whole_image(job.segment, spec.files, shape, plane_count)
            return cost + Cost(one_pass.bytes, 2 * one_pass.seconds)  # With and without smoothing.
    return cost + MEASUREMENT * pixel_count


def run_job_within(
    spec: JobSpec, allowance: Cost, thread_count: int, max_bytes: float
) -> JobResult | Cost:
    """Run `spec` if its estimated cost is within `allowance`. Otherwise return the estimate.

    `max_bytes` limits the estimate plus the export, whose size depends on the regions found.
    """
    cost = estimate_job_cost(spec)
    if not cost.is_within(allowance):
        return cost
    return run_job(spec, thread_count, max_bytes - cost.bytes)


def _estimate_whole_image(
    job: SegmentJob, files: InputFiles, shape: Shape, plane_count: int
) -> Cost:
    """Estimate the segmentation of an image in memory, which may still run in tiles."""
    if not _has_fixed_scale(job, files):
        return estimate_segmentation(job, shape, plane_count)
    shape = limit_side(shape, job.read.max_side)
    return estimate_tile_work(job, shape, plane_count) + TILE_RESULTS * prod(shape)


def _has_fixed_scale(job: SegmentJob, files: InputFiles) -> bool:
    if not METHODS[job.method.name].has_fixed_scale:
        return False
    uploads = files.to_uploads()
    if has_windowed_format(uploads.image):
        return is_tiled(job, read_metadata(uploads, job.read))
    return is_tiled(job, ImageMetadata(Georeference() if files.sidecars else None))


def _estimate_streaming(streamed: StreamedJob[Any]) -> Cost:
    """Include the output, which a server holds in memory and sends to its parent process."""
    header, job = streamed.source.header, streamed.job
    shape = header.height, header.width
    pixel_bytes = header.sample_count * header.sample_bytes
    is_smoothed = isinstance(job, SmoothJob)
    output = STORED_BYTE * pixel_bytes if is_smoothed else STREAMED_OUTPUTS[job.format.name]
    cost = estimate_tile_work(job, shape, header.sample_count)
    return cost + (output + Cost(0, STORED_BYTE.seconds * pixel_bytes)) * prod(shape)


def _estimate_stack(job: Job, files: InputFiles) -> Cost:
    """Estimate a job with `stack`. Its results accumulate, and one group is worked on at a time."""
    assert job.stack
    header = open_stack_header(files.to_uploads(), job.read)
    shape, page_count = (header.height, header.width), header.page_count
    plane_count = header.sample_count + ("depth" in files.contents)
    pixel_bytes = header.sample_count * header.sample_bytes

    page = (LABELS_AND_OUTPUT + STORED_BYTE * pixel_bytes) * prod(shape) + STACK_PAGE
    page += AUXILIARY_INPUT * ((len(files.contents) - 1) * prod(shape))
    if isinstance(job, SegmentJob):
        kept_bytes = STACK_LABEL_BYTES + STACK_UPLOAD_BYTES * ("markers" in files.contents)
        page += estimate_segmentation(job, shape, plane_count)
    elif isinstance(job, SmoothJob):
        kept_bytes = STACK_OUTPUT_COPIES * pixel_bytes
        page += estimate_smoothing(job.smoother, limit_side(shape, job.read.max_side), plane_count)
    else:
        kept_bytes = STACK_UPLOAD_BYTES
        page += MEASUREMENT * prod(shape)
    if job.stack.stack == "volume":
        voxel = VOXEL + VOXEL_BAND * plane_count
        page += Cost(0, voxel.seconds * prod(shape))
        slice_count = header.page_axes.get("Z", page_count)
        page += Cost(voxel.bytes * prod(shape) * slice_count, 0)
    kept = (kept_bytes * prod(shape) + STACK_PAGE.bytes) * page_count + MAX_SAMPLED_STACK_BYTES
    return Cost(files.loaded_bytes + page.bytes + kept, page.seconds * page_count)


def _count_truths(content: Content) -> int:
    try:
        return count_pages(content, ReadParams())
    except TvsegError:  # A MATLAB file has no header, and the job reports an invalid file.
        return TRUTHS_PER_MATLAB_FILE
