"""The writers of the formats that can hold a whole stack."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from tvseg.core.decoded_image import Segmentation
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.image_stack import ImageStack, StackSegmentation
from tvseg.core.nodata import get_dtype_max
from tvseg.core.params import Params
from tvseg.export import images, memory, tables
from tvseg.export.format import Format
from tvseg.export.hyperstack import encode_hyperstack
from tvseg.export.label_maps import encode_npy, is_zero_masked
from tvseg.export.registry import FORMATS, IMAGE_FORMATS
from tvseg.measurement.image_metadata import Measurements, get_all_channels, measure_all_bands
from tvseg.measurement.stacks import concatenate_tables, measure_group


def write_labels_tiff(result: StackSegmentation, _: Params) -> bytes:
    metadata = result.stack.first.metadata
    geometry = replace(
        metadata.get_geometry(),
        page_axes=metadata.page_axes,
        frame_interval=metadata.frame_interval,
    )
    nodata = 0 if metadata.georeference and all(map(is_zero_masked, _iter_pages(result))) else None
    return encode_hyperstack(result.labels.view(np.uint32)[..., None], geometry, nodata)


def write_labels_npy(result: StackSegmentation, _: Params) -> bytes:
    shape = *result.stack.page_axes.values(), *result.stack.first.shape
    return encode_npy(result.labels.reshape(shape))


def write_json(result: StackSegmentation, params: Params) -> bytes:
    stack = result.stack
    if stack.is_volume:
        return tables.write_measurements_json(_measure_volumes(result), params)
    page_tables, regions = [], []
    for index, page in enumerate(_iter_pages(result)):
        page_tables.append(measure_all_bands(page))
        position = stack.get_group_position(index)
        regions += [position | row for row in tables.summarise_regions(page, page_tables[-1])]
    body = tables.build_document(stack.first, concatenate_tables(stack, page_tables).table)
    return orjson.dumps(body | {"regions": regions}, option=orjson.OPT_SERIALIZE_NUMPY)


def write_csv(result: StackSegmentation, params: Params) -> bytes:
    if result.stack.is_volume:
        return tables.write_measurements_csv(_measure_volumes(result), params)
    lines: list[bytes] = []
    for index, page in enumerate(_iter_pages(result)):
        position = result.stack.get_group_position(index)
        prefix = b"".join(b"%d," % value for value in position.values())
        names, rows = tables.format_region_rows(page)
        lines += (prefix + row for row in rows)
    return tables.join_lines([*position, *names], iter(lines))


def write_smoothed_tiff(stack: ImageStack, _: Params) -> bytes:
    pages = stack.decode_pages(range(stack.page_count))
    first, has_alpha = stack.first, any(page.alpha is not None for page in pages)
    samples = [images.append_alpha(page.pixels, page.alpha, page.nodata) for page in pages]
    if has_alpha:  # Some frames of an animation may be opaque.
        dtype = first.pixels.dtype
        opaque = np.full((*first.shape, 1), get_dtype_max(dtype), dtype)
        samples = [
            np.dstack([each, opaque]) if page.alpha is None else each
            for page, each in zip(pages, samples, strict=True)
        ]
    return encode_hyperstack(samples, first.metadata, first.nodata, first.colour, has_alpha)


def estimate_table_bytes(result: StackSegmentation, _: Params) -> float:
    """The rows of all groups accumulate, and the other allocations are those of one group."""
    stack, labels = result.stack, result.labels
    run_counts = np.array([np.count_nonzero(np.diff(page)) + len(page) for page in labels])
    run_count, channels = int(run_counts[stack.groups].sum(1).max()), get_all_channels(stack.first)
    byte_count = memory.estimate_measurement_bytes(sum(result.counts), run_count, channels)
    return byte_count + (0 if stack.is_volume else 1000 * sum(result.counts) + 220 * run_count)


def _iter_pages(result: StackSegmentation) -> Iterator[Segmentation]:
    for index, (labels, count) in enumerate(zip(result.labels, result.counts, strict=True)):
        yield Segmentation(result.stack.decode_page(index), labels, count, Hierarchy(labels))


def _measure_volumes(result: StackSegmentation) -> Measurements:
    stack = result.stack
    volume_tables = [
        measure_group(stack, stack.decode_pages(group), result.labels[group], get_all_channels)
        for group in stack.groups
    ]
    return concatenate_tables(stack, volume_tables)


def _adapt_format[Result](
    format_: Format[Any],
    write: Callable[[Result, Any], bytes],
    memory: Callable[[Result, Any], float] = lambda result, params: 0,
) -> Format[Result]:
    return replace(format_, write=write, memory=memory)


STACK_FORMATS: dict[str, Format[StackSegmentation]] = {
    "tiff": _adapt_format(FORMATS["tiff"], write_labels_tiff),
    "npy": _adapt_format(FORMATS["npy"], write_labels_npy),
    "csv": _adapt_format(FORMATS["csv"], write_csv, estimate_table_bytes),
    "json": _adapt_format(FORMATS["json"], write_json, estimate_table_bytes),
}
STACK_IMAGE_FORMATS: dict[str, Format[ImageStack]] = {
    "tiff": _adapt_format(IMAGE_FORMATS["tiff"], write_smoothed_tiff)
}
