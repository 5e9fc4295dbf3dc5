"""Deciding, from its headers, whether a job is streamed or decodes its image whole."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tvseg.errors import TooLarge
from tvseg.export.format import Format
from tvseg.export.registry import FORMATS, IMAGE_FORMATS
from tvseg.imaging.raster_source import WindowedRaster
from tvseg.imaging.readers.registry import check_page_limits, has_windowed_format
from tvseg.imaging.uploads import Uploads, read_metadata
from tvseg.jobs.options import Choice, Job, SegmentJob, SmoothJob
from tvseg.jobs.tile_plan import find_tiling_obstacle, is_tiled
from tvseg.segmentation.registry import METHODS

MAX_UNSTREAMED_PIXELS = 2048 * 2048

MAX_DEFAULT_PNG_PIXELS = 16_000_000
"""A larger map is a TIFF by default: it may have more regions than the 65,535 of a PNG."""


@dataclass(frozen=True)
class StreamedJob[JobType: Job]:
    source: WindowedRaster

    job: JobType
    """With the format that is written."""


def plan_streaming[JobType: Job](uploads: Uploads, job: JobType) -> StreamedJob[JobType] | None:
    """Return None if `job` decodes its image whole.

    Raise TooLarge, with the reason, if the image is too large for that and cannot be streamed.
    """
    if (
        not isinstance(job, SegmentJob | SmoothJob)
        or job.stack
        or not has_windowed_format(uploads.image)
    ):
        return None
    source = WindowedRaster(uploads, job.read)
    pixel_count = source.header.height * source.header.width
    if not source.header.open_windows:
        return None
    size_error = _find_size_error(source)
    if not size_error and (pixel_count <= MAX_UNSTREAMED_PIXELS or not _suits_tiles(source, job)):
        return None
    formats: Mapping[str, Format[Any]] = FORMATS if isinstance(job, SegmentJob) else IMAGE_FORMATS
    format_ = job.format
    if not job.format_given and (size_error or _defaults_to_tiff(source, job)):
        format_ = Choice("tiff", formats["tiff"].params())
    job = replace(job, format=format_)
    obstacle = _find_obstacle(uploads, job, formats)
    if obstacle and size_error:
        raise TooLarge(f"{size_error} It cannot be streamed in tiles either: {obstacle}")
    return None if obstacle else StreamedJob(source, job)


def _find_obstacle(
    uploads: Uploads, job: SegmentJob | SmoothJob, formats: Mapping[str, Format[Any]]
) -> str | None:
    if not formats[job.format.name].stream:
        names = ", ".join(name for name, entry in formats.items() if entry.stream)
        return f"format={job.format.name} needs the whole image. These formats do not: {names}."
    if uploads.depth is not None or uploads.markers is not None:
        return "depth and markers need the whole image."
    return find_tiling_obstacle(job)


def _find_size_error(source: WindowedRaster) -> TooLarge | None:
    try:
        check_page_limits(source.header, is_tiled=False)
    except TooLarge as error:
        return error
    return None


def _suits_tiles(source: WindowedRaster, job: SegmentJob | SmoothJob) -> bool:
    """Return whether the job gives the same kind of result in tiles as it does in memory."""
    if isinstance(job, SmoothJob) or METHODS[job.method.name].calibrate:
        return True
    return is_tiled(job, read_metadata(source.uploads, job.read))


def _defaults_to_tiff(source: WindowedRaster, job: SegmentJob | SmoothJob) -> bool:
    is_large = source.header.height * source.header.width > MAX_DEFAULT_PNG_PIXELS
    if isinstance(job, SegmentJob):
        return is_large
    metadata = read_metadata(source.uploads, job.read)
    return metadata.georeference is not None or (is_large and metadata.is_slide)
