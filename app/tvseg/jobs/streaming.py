"""A job on a raster that is never in memory as a whole.

read a window > segment or smooth it > store it > stitch > write the format from the store
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from io import BytesIO
from typing import Any

import numpy as np

from tvseg.core.arrays import Array, Ints
from tvseg.core.context import JobContext
from tvseg.core.decoded_image import DecodedImage, Segmentation
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.tile_store import TileStore
from tvseg.core.tiled_image import TiledImage, TiledSegmentation
from tvseg.core.tiles import Window
from tvseg.core.windows import get_window_shape, iter_overlaps
from tvseg.export.format import Format
from tvseg.export.registry import FORMATS, IMAGE_FORMATS
from tvseg.imaging.raster_source import WindowedRaster
from tvseg.jobs import tile_records
from tvseg.jobs.checkpoint import open_checkpoint
from tvseg.jobs.cross_fade import Strips, fade_in_core
from tvseg.jobs.model_inventory import get_job_models
from tvseg.jobs.options import SegmentJob, SmoothJob
from tvseg.jobs.pipeline import EncodedResult
from tvseg.jobs.tile_plan import TilePlan, plan_tiles
from tvseg.jobs.tile_records import CORE_RECORD, SEAM_RECORD, TileTask, get_record_key
from tvseg.jobs.tiled_pipeline import stitch_tiles
from tvseg.segmentation.cuts import describe_unmet_count
from tvseg.segmentation.registry import METHODS

OUTPUT_NAME = "output.part"
MAX_REMOTE_TILES = 64

MAX_CACHED_CORES = 12
"""A tile with a margin touches nine, and the next tile six of the same."""


def segment(source: WindowedRaster, job: SegmentJob, context: JobContext) -> EncodedResult:
    format_ = FORMATS[job.format.name]
    with context.time_stage("decode"):
        _check_export(source.sample, format_, job.format.params)
        plan = plan_tiles(source, job)
    task = tile_records.encode_segmented_tile
    with _process_tiles("segment", task, source, job, plan, context) as store:
        indices = range(len(plan.tiles))
        with context.time_stage("segment"):
            records = (store[get_record_key(index, SEAM_RECORD)] for index in indices)
            stitching = stitch_tiles(plan, map(tile_records.decode_seam, records))

        @lru_cache(MAX_CACHED_CORES)
        def read_core(index: int) -> Array:
            record = store[get_record_key(index, CORE_RECORD)]
            return tile_records.decode_labels(record, stitching.get_lookup_table(index))

        result = TiledSegmentation(
            TiledImage(source.shape, source.sample, source.read, context.tile_runner),
            [tile.output_window for tile in plan.tiles],
            partial(_assemble_window, source, plan, read_core),
            stitching.count,
            _find_tile_ranges(map(stitching.get_lookup_table, indices), stitching.count),
            METHODS[job.method.name].output == "partition",
        )
        output = _write_output(result, format_, job.format.params, context)
    warnings = describe_unmet_count(stitching.count, job.method.params)
    return replace(output, report=source.sample.report, regions=stitching.count, warnings=warnings)


def smooth(source: WindowedRaster, job: SmoothJob, context: JobContext) -> EncodedResult:
    with context.time_stage("decode"):
        plan, band_count, has_alpha = plan_tiles(source, job), source.band_count, source.has_alpha
    task = tile_records.encode_smoothed_tile
    with _process_tiles("smooth", task, source, job, plan, context) as store:
        column_count = sum(tile.output_window[0].start == 0 for tile in plan.tiles)

        def read_strips(row: int, column: int) -> Strips:
            key = get_record_key(row * column_count + column, SEAM_RECORD)
            return tile_records.decode_strips(store[key])

        def read_core(index: int) -> Array:
            core = tile_records.decode_samples(store[get_record_key(index, CORE_RECORD)], has_alpha)
            fade_in_core(core, *divmod(index, column_count), read_strips)
            return core

        def read_image(window: Window) -> DecodedImage:
            samples = _assemble_window(source, plan, read_core, window)
            alpha = samples[..., -1] if has_alpha else None
            return replace(source.sample, pixels=samples[..., :band_count], alpha=alpha)

        sample = read_image(np.s_[0:1, 0:1])
        image = TiledImage(source.shape, sample, read_image, context.tile_runner)
        output = _write_output(image, IMAGE_FORMATS[job.format.name], job.format.params, context)
    return replace(output, report=source.sample.report)


@contextmanager
def _process_tiles(
    stage: str,
    task: TileTask,
    source: WindowedRaster,
    job: SegmentJob | SmoothJob,
    plan: TilePlan,
    context: JobContext,
) -> Iterator[TileStore]:
    """Yield a store with the records of every tile. Only those not in the checkpoint are run."""
    runner, models = context.tile_runner, get_job_models(job)
    # The format does not affect the tiles, so a rerun may choose another.
    config = stage, [value for name, value in vars(job).items() if "format" not in name], models

    # Each thread waits for one remote tile, so two for each worker keep it busy.
    thread_count = min(2 * runner.worker_count, MAX_REMOTE_TILES) or runner.thread_count

    def process_tile(index: int) -> None:
        if get_record_key(index, SEAM_RECORD) in store:
            return
        image = replace(source.read(plan.tiles[index].input_window), source_pixels=None)
        if runner.executor:
            arguments = task, models, replace(plan, tiles=[plan.tiles[index]]), image
            records = runner.executor.submit(tile_records.run_remote_task, *arguments).result()
        else:
            records = task(plan, index, image)
        for record, content in enumerate(records):
            store[get_record_key(index, record)] = content

    with open_checkpoint(runner.directory, source.uploads, config) as store:
        with context.time_stage(stage):
            list(
                replace(runner, thread_count=thread_count).map(
                    stage, process_tile, range(len(plan.tiles))
                )
            )
        yield store


def _assemble_window(
    source: WindowedRaster, plan: TilePlan, read_core: Callable[[int], Array], window: Window
) -> Array:
    """Return `window` of the image whose tile `index` is `read_core(index)`."""
    core_shape, result = get_window_shape(plan.tiles[0].output_window), None
    column_count = -(-source.shape[1] // core_shape[1])
    for (row, column), in_core, in_window in iter_overlaps(window, core_shape):
        part = read_core(row * column_count + column)[in_core]
        if result is None:
            result = np.empty(get_window_shape(window) + part.shape[2:], part.dtype)
        result[in_window] = part
    assert result is not None
    return result


def _find_tile_ranges(lookup_tables: Iterator[Ints], count: int) -> Ints:
    ranges = np.full((count + 1, 2), -1, np.int32)
    for index, labels in enumerate(lookup_tables):
        ranges[labels[ranges[labels, 0] < 0], 0] = index
        ranges[labels, 1] = index
    return ranges


def _check_export(sample: DecodedImage, format_: Format[Segmentation], params: Any) -> None:
    """Export one pixel, so that an option that the file rules out fails before the long work."""
    source_pixels = None if sample.source_pixels is None else sample.source_pixels[:1, :1]
    image = replace(sample, pixels=sample.pixels[:1, :1], source_pixels=source_pixels, valid=None)
    labels = np.ones((1, 1), np.int32)
    format_.write(Segmentation(image, labels, 1, Hierarchy(labels)), params)


def _write_output(
    result: TiledSegmentation | TiledImage, format_: Format[Any], params: Any, context: JobContext
) -> EncodedResult:
    assert format_.stream
    with context.time_stage("encode"):
        if not (directory := context.tile_runner.directory):
            format_.stream(result, params, buffer := BytesIO())
            return EncodedResult(buffer.getvalue(), format_.media_type, format_.suffix)
        with (path := directory / OUTPUT_NAME).open("wb") as file:
            format_.stream(result, params, file)
        return EncodedResult(b"", format_.media_type, format_.suffix, path=path)
