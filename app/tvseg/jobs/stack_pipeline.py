"""The `stack` option: the stages of `pipeline` on each page in turn, or on each volume."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tvseg.core.arrays import Array, Ints
from tvseg.core.context import JobContext
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.image_stack import ImageStack, PlanarVolume, StackSegmentation
from tvseg.errors import BadOption, TooLarge
from tvseg.export.stacks import STACK_FORMATS, STACK_IMAGE_FORMATS
from tvseg.imaging.auxiliary import renumber_markers
from tvseg.imaging.normalisation import denormalise_planes, normalise_image
from tvseg.imaging.stacks import open_stack, read_label_stack
from tvseg.imaging.uploads import Uploads
from tvseg.jobs.options import Choice, SegmentJob, SmoothJob
from tvseg.jobs.pipeline import (
    EncodedResult,
    derive_build_params,
    derive_marker_options,
    segment_image,
    smooth_image,
)
from tvseg.segmentation.cuts import describe_unmet_options
from tvseg.segmentation.region_area import convert_area_to_pixels
from tvseg.segmentation.registry import METHODS, VOLUME_METHODS
from tvseg.smoothing.registry import VOLUME_SMOOTHERS

MAX_VOXELS = 2**31 - 1
"""Kernels index a volume, with one voxel of padding, by int32."""


def smooth(uploads: Uploads, job: SmoothJob, context: JobContext) -> EncodedResult:
    stack = smooth_stack(uploads, job, context)
    with context.time_stage("encode"):
        format_ = STACK_IMAGE_FORMATS[job.format.name]
        content = format_.write(stack, job.format.params)
    return EncodedResult(
        content, format_.media_type, format_.suffix, stack.first.report, warnings=stack.warnings
    )


def segment(uploads: Uploads, job: SegmentJob, context: JobContext) -> EncodedResult:
    result = segment_stack(uploads, job, context)
    with context.time_stage("encode"):
        format_ = STACK_FORMATS[job.format.name]
        context.reserve(format_.memory(result, job.format.params))
        content = format_.write(result, job.format.params)
    report, warnings = result.stack.first.report, result.stack.warnings
    return EncodedResult(
        content, format_.media_type, format_.suffix, report, sum(result.counts), warnings
    )


def smooth_stack(uploads: Uploads, job: SmoothJob, context: JobContext) -> ImageStack:
    """Return a stack of the smoothed pages, which are all in memory."""
    stack = _open_job_stack(uploads, job, context)
    pages: dict[int, DecodedImage] = {}
    for group in stack.groups:
        pages |= zip(group.tolist(), _smooth_group(stack, group, job, context), strict=True)
    return replace(stack, decode_page=pages.__getitem__)


def segment_stack(uploads: Uploads, job: SegmentJob, context: JobContext) -> StackSegmentation:
    is_volume = job.stack is not None and job.stack.stack == "volume"
    # A volume's markers span its slices, so that one slice need not have any.
    stack = _open_job_stack(replace(uploads, markers=None) if is_volume else uploads, job, context)
    markers = None
    if is_volume and uploads.markers is not None:
        with context.time_stage("decode"):
            markers = read_label_stack("markers", uploads.markers, stack)
    if not is_volume:
        job = _calibrate_job(stack, job, context)
    labels = np.empty((stack.page_count, *stack.first.shape), np.int32)
    counts, unmet_options = [], []
    for index, group in enumerate(stack.groups):
        if is_volume:
            result = _segment_volume(stack, group, markers, job, context)
        else:
            with context.time_stage("decode"):
                page = stack.decode_page(index)
            result = segment_image(page, job, context).labels
        labels[group] = result
        counts.append(int(result.max()))
        rows = result.reshape(-1, result.shape[-1])
        if messages := describe_unmet_options(rows, counts[-1], job.method.params):
            unmet_options.append((index, messages))
    warnings = stack.warnings
    if unmet_options:  # One message for each page would exceed the limit on a header.
        (index, messages), unit = unmet_options[0], "volume" if is_volume else "page"
        prefix = f"In {unit} {index + 1} (first of {len(unmet_options)} affected): "
        warnings += tuple(prefix + message for message in messages)
    return StackSegmentation(replace(stack, warnings=warnings), labels, counts)


def _open_job_stack(
    uploads: Uploads, job: SmoothJob | SegmentJob, context: JobContext
) -> ImageStack:
    assert job.stack
    if job.stack.stack == "volume" and uploads.depth is not None:
        raise BadOption("stack=volume takes no depth upload. Use stack=pages.")
    with context.time_stage("decode"):
        return open_stack(uploads, job.read, job.stack)


def _calibrate_job(stack: ImageStack, job: SegmentJob, context: JobContext) -> SegmentJob:
    """Return `job` with one calibration for all pages of `stack`, if its method has any."""
    calibrate = METHODS[job.method.name].calibrate
    if calibrate is None:
        return job
    build = derive_build_params(stack.first, job)
    pages = map(stack.decode_page, range(stack.page_count))
    with context.time_stage("segment"):
        images = (normalise_image(page, build.working_shape) for page in pages)
        params = calibrate(images, build.options)
    # The build has scaled the areas to the working shape, and will do so again for each page.
    params = params.model_copy(update=job.method.params.get_explicit_values())
    return replace(job, method=replace(job.method, params=params))


def _smooth_group(
    stack: ImageStack, group: Array, job: SmoothJob, context: JobContext
) -> Iterator[DecodedImage]:
    planes = None
    if stack.is_volume:
        planes = _preprocess_volume(stack, group, job.smoother, context).planes
    for z, index in enumerate(group.tolist()):
        with context.time_stage("decode"):
            page = stack.decode_page(index)
        if planes is None:
            yield smooth_image(page, job, context)
        else:
            with context.time_stage("smooth"):
                page = denormalise_planes(page, planes[:, z])
            yield page


def _segment_volume(
    stack: ImageStack, group: Array, markers: Array | None, job: SegmentJob, context: JobContext
) -> Ints:
    options = job.method.params if markers is None else derive_marker_options(job)
    if region_area := getattr(options, "region_area", None):
        pixel_count = convert_area_to_pixels(region_area, stack.first)
        options = options.model_copy(update={"region_area": str(pixel_count)})
    volume = _preprocess_volume(stack, group, job.smoother, context)
    with context.time_stage("segment"):
        if volume.valid is not None and not volume.valid.any():
            return np.zeros(volume.valid.shape, np.int32)
        if markers is not None:
            volume = replace(volume, markers=renumber_markers(markers[group], volume.valid))
        return VOLUME_METHODS[job.method.name](volume, options)


def _preprocess_volume(
    stack: ImageStack, group: Array, smoother: Choice, context: JobContext
) -> PlanarVolume:
    """Normalise the pages of `group` as the slices of a volume, and smooth it."""
    first, run_volume = stack.first, VOLUME_SMOOTHERS[smoother.name]
    assert stack.anisotropy
    shape = len(group), *first.shape
    if np.prod(np.add(shape, 2)) > MAX_VOXELS:
        raise TooLarge(f"The volume has shape {shape}, and the limit is {MAX_VOXELS:,} voxels.")
    with context.time_stage("decode"):
        planes, valid = np.empty((first.pixels.shape[2], *shape), np.float32), None
        for z, index in enumerate(group.tolist()):
            image = normalise_image(stack.decode_page(index), first.shape)
            planes[:, z] = image.planes
            if image.valid is not None:
                valid = np.ones(shape, bool) if valid is None else valid
                valid[z] = image.valid
        if valid is not None:
            _fill_masked_slices(planes, valid.any((1, 2)))
    volume = PlanarVolume(planes, stack.anisotropy, first.colour, valid)
    with context.time_stage("smooth"):
        return replace(volume, planes=run_volume(volume, smoother.params))


def _fill_masked_slices(planes: Array, has_valid_pixels: Array) -> None:
    """Copy the nearest slice with valid pixels to each slice that has none."""
    sources = np.flatnonzero(has_valid_pixels)
    for z in np.flatnonzero(~has_valid_pixels) if len(sources) else ():
        planes[:, z] = planes[:, sources[np.abs(sources - z).argmin()]]
