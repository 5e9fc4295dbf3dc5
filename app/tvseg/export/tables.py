"""The table of region properties, as JSON or CSV.

/segment adds summary fields to the table of /measure: `id`, the box, the centroid, the means of
the selected bands, and the neighbours.
"""

import csv
from collections.abc import Iterator, Sequence
from io import StringIO
from itertools import groupby
from typing import IO, Any

import numpy as np
import orjson
from pydantic import Field

from tvseg.core.arrays import Array
from tvseg.core.decoded_image import DecodedImage, Segmentation
from tvseg.core.params import Params
from tvseg.core.runs import Runs
from tvseg.core.tiled_image import TiledSegmentation
from tvseg.export.label_maps import embed_labels
from tvseg.measurement.image_metadata import (
    Measurements,
    get_calibration,
    measure_all_bands,
    select_band_means,
)
from tvseg.measurement.neighbours import find_edges, list_neighbours
from tvseg.measurement.properties import Table
from tvseg.measurement.tiled import measure_tiles

BOX_COLUMNS = "min_row", "min_col", "max_row", "max_col"
SUMMARY_KEYS = "id", "area", "bbox", "centroid", "mean", "neighbours"
LINE_END = b"\r\n"
ROWS_PER_BATCH = 10_000


class JsonParams(Params):
    include_labels: bool = Field(
        False, description="Also return the label map as a base64 PNG, and the stage timings."
    )


def write_json(result: Segmentation, params: JsonParams) -> bytes:
    table = measure_all_bands(result)
    body = build_document(result.image, table) | {"regions": summarise_regions(result, table)}
    if params.include_labels:
        body |= embed_labels(result) | {"timings_ms": result.timings_ms}
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)


def write_csv(result: Segmentation, _: Params) -> bytes:
    return join_lines(*format_region_rows(result))


def stream_csv(result: TiledSegmentation, _: Params, file: IO[bytes]) -> None:
    measurements = measure_tiles(result, has_edges=True)
    for start in range(0, max(result.count, 1), ROWS_PER_BATCH):
        rows = np.s_[start : start + ROWS_PER_BATCH]
        table = {name: column[rows] for name, column in measurements.table.items()}
        names, lines = _format_table(result.image.sample, table, measurements.edges)
        file.write(LINE_END.join([*lines, b""]) if start else join_lines(names, lines))


def summarise_regions(result: Segmentation, table: Table) -> list[dict[str, Any]]:
    """Return the summary fields of each region. `table` is that of `measure_all_bands`."""
    boxes, centroids, means = map(np.column_stack, _select_summary(result.image, table))
    columns = [array.tolist() for array in (table["label"], table["area"], boxes, centroids, means)]
    neighbours = list_neighbours(
        find_edges(Runs.from_labels(result.labels)), np.arange(1, result.count + 1)
    )
    rows = zip(*columns, neighbours, strict=True)
    return [dict(zip(SUMMARY_KEYS, row, strict=True)) for row in rows]


def format_region_rows(result: Segmentation) -> tuple[list[str], Iterator[bytes]]:
    """Return the column names, and the CSV line of each region."""
    edges = find_edges(Runs.from_labels(result.labels))
    return _format_table(result.image, measure_all_bands(result), edges)


def _format_table(
    image: DecodedImage, table: Table, edges: Array
) -> tuple[list[str], Iterator[bytes]]:
    boxes, centroids, means = _select_summary(image, table)
    mean_names = [f"mean_{band}" for band in image.numbered_bands]
    summary_names = "id", "area", *BOX_COLUMNS, "centroid_row", "centroid_col", *mean_names
    summary = _format_rows([table["label"], table.pop("area"), *boxes, *centroids, *means])
    neighbours = list_neighbours(edges, table["label"])
    neighbour_cells = (orjson.dumps(labels)[1:-1].replace(b",", b" ") for labels in neighbours)
    rows = zip(summary, neighbour_cells, _format_rows(list(table.values())), strict=True)
    return [*summary_names, "neighbours", *table], map(b",".join, rows)


def write_measurements_json(result: Measurements, _: Params) -> bytes:
    body = build_document(result.image, result.table, result.is_volume)
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)


def write_measurements_csv(result: Measurements, _: Params) -> bytes:
    return join_lines(list(result.table), _format_rows(list(result.table.values())))


def _select_summary(image: DecodedImage, table: Table) -> list[list[Array]]:
    """Return the columns of the box, of the centroid, and of the selected bands' means."""
    return [
        [table[f"bbox-{index}"] for index in range(4)],
        [table[f"centroid-{index}"] for index in range(2)],
        select_band_means(image, table),
    ]


def build_document(image: DecodedImage, table: Table, is_volume: bool = False) -> dict[str, Any]:
    body: dict[str, Any] = {"width": image.shape[1], "height": image.shape[0]}
    body |= {"bands": image.numbered_bands, "region_count": len(table["label"])}
    if calibration := get_calibration(image, is_volume):
        body |= {"spacing": calibration.spacing, "spacing_unit": calibration.unit}
    if any(band.unit for band in image.metadata.bands):
        body["band_units"] = [band.unit or "" for band in image.metadata.bands]
    return body | {"measurements": {name: np.ascontiguousarray(table[name]) for name in table}}


def _format_rows(columns: Sequence[Array]) -> Iterator[bytes]:
    """Yield each row as CSV. Adjacent columns of one dtype are formatted by one call to orjson."""
    blocks = []
    for _, group in groupby(columns, lambda column: column.dtype):
        text = orjson.dumps(np.column_stack(list(group)), option=orjson.OPT_SERIALIZE_NUMPY)
        blocks.append(text[2:-2].replace(b"null", b"").split(b"],[") if len(columns[0]) else [])
    return map(b",".join, zip(*blocks, strict=True))


def join_lines(names: Sequence[str], rows: Iterator[bytes]) -> bytes:
    """A channel name from the file is quoted, and its prefix keeps it from being a formula."""
    csv.writer(header := StringIO()).writerow(names)
    return header.getvalue().encode() + LINE_END.join([*rows, b""])
