"""The job of /measure: the region properties of an image under an existing label map."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from tvseg.core.arrays import Array, Labels
from tvseg.core.context import JobContext
from tvseg.core.image_stack import stack_valid_masks
from tvseg.core.labels import label_components
from tvseg.core.params import Params
from tvseg.core.runs import Runs
from tvseg.errors import BadOption
from tvseg.evaluation.contingency import compact_labels
from tvseg.export.memory import estimate_measurement_bytes
from tvseg.export.registry import MEASUREMENT_FORMATS
from tvseg.imaging.auxiliary import Alignment
from tvseg.imaging.label_maps import read_label_map
from tvseg.imaging.options import ReadParams
from tvseg.imaging.raster import Source
from tvseg.imaging.stacks import open_stack, read_label_stack
from tvseg.imaging.uploads import Uploads, decode_uploads
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.options import Choice, Job, Options, OptionsParser
from tvseg.jobs.pipeline import EncodedResult
from tvseg.measurement.image_metadata import Measurements, get_calibration, get_selected_channels
from tvseg.measurement.properties import measure_regions
from tvseg.measurement.stacks import concatenate_tables, measure_group

BINARY_MASK_VALUES = 1, 255, 65535
REJECTED_OPTIONS = "max_side", "depth_weight"


class MeasureParams(Params):
    components: bool | None = Field(
        None,
        description="Measure each connected component of a label as its own region, numbered in "
        "raster order. By default, only if the only label is 1, 255 or 65535.",
    )


@dataclass(frozen=True)
class MeasureJob(Job):
    format: Choice
    params: MeasureParams


def parse_measure_job(options: Options) -> MeasureJob:
    with OptionsParser(options) as parser:
        return MeasureJob(
            parser.parse_params(ReadParams, REJECTED_OPTIONS),
            parser.choose("format", MEASUREMENT_FORMATS, "csv"),
            parser.parse_params(MeasureParams),
            stack=parser.parse_stack_params(),
        )


def measure(files: InputFiles, job: MeasureJob, context: JobContext) -> EncodedResult:
    if (labels := files.get_content("labels")) is None:
        raise BadOption("Send the label map as 'labels'. /segment makes one, or the same table.")
    result = measure_labels(files.to_uploads(), labels, job, context)
    with context.time_stage("encode"):
        format_ = MEASUREMENT_FORMATS[job.format.name]
        content = format_.write(result, job.format.params)
    region_count = len(result.table["label"])
    return EncodedResult(
        content,
        format_.media_type,
        format_.suffix,
        result.image.report,
        region_count,
        result.warnings,
    )


def measure_labels(
    uploads: Uploads, source: Source, job: MeasureJob, context: JobContext
) -> Measurements:
    """Measure each non-zero label of `source`, over the valid pixels of the image."""
    if job.stack:
        return _measure_stack(uploads, source, job, context)
    with context.time_stage("decode"):
        image = decode_uploads(uploads, job.read)
        label_map = read_label_map(source, Alignment.from_image(image, job.read.axes))
    with context.time_stage("measure"):
        runs, label_values = _renumber_regions(
            label_map.labels, image.valid, _needs_components(label_map.labels, job.params)
        )
        channels, count = get_selected_channels(image), len(label_values)
        context.reserve(estimate_measurement_bytes(count, len(runs.labels), channels))
        table = measure_regions(runs.to_labels(), count, channels, get_calibration(image))
    return Measurements(image, table | {"label": label_values})


def _measure_stack(
    uploads: Uploads, source: Source, job: MeasureJob, context: JobContext
) -> Measurements:
    assert job.stack
    with context.time_stage("decode"):
        stack = open_stack(uploads, job.read, job.stack)
        stored = read_label_stack("labels", source, stack)
    # Decided once for all pages, since a page of a label stack may have only the label 1.
    components, tables, total_count = _needs_components(stored, job.params), [], 0
    for group in stack.groups:
        with context.time_stage("decode"):
            pages = stack.decode_pages(group)
        with context.time_stage("measure"):
            runs, label_values = _renumber_regions(
                stored[group], stack_valid_masks(pages), components
            )
            total_count += len(label_values)
            channels = get_selected_channels(stack.first)
            context.reserve(estimate_measurement_bytes(total_count, len(runs.labels), channels))
            labels = runs.to_labels().reshape(len(group), *stack.first.shape)
            table = measure_group(stack, pages, labels, get_selected_channels)
        tables.append(table | {"label": label_values})
    return concatenate_tables(stack, tables)


def _needs_components(stored: Array, params: MeasureParams) -> bool:
    if params.components is not None:
        return params.components
    peak = stored.max()
    return peak in BINARY_MASK_VALUES and np.count_nonzero(stored) == np.sum(stored == peak)


def _renumber_regions(stored: Array, valid: Array | None, components: bool) -> tuple[Runs, Array]:
    """Return runs labelled 1 to n on the `valid` pixels, and the stored value of each label.

    The runs of a volume are those of its slices, stacked vertically.
    """
    labels: Labels = compact_labels(stored)
    if components:
        stored = labels = label_components(labels[0] if labels.shape[:-2] == (1,) else labels)
    runs = Runs.from_labels(
        (labels if valid is None else labels * valid).reshape(-1, labels.shape[-1])
    )
    values = np.zeros(runs.labels.max() + 1, stored.dtype)
    values[runs.labels] = stored.take(runs.starts[:-1])
    values[0] = 0
    lookup_table = np.cumsum(values != 0, dtype=np.int32)
    return replace(runs, labels=lookup_table[runs.labels]), values[values != 0]
