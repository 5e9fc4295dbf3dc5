"""Regions as features, which are polygons with properties: what GeoJSON and GeoPackage hold."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tvseg.core.arrays import Ints
from tvseg.core.decoded_image import DecodedImage, Segmentation
from tvseg.core.runs import Runs
from tvseg.core.tiled_image import TiledSegmentation
from tvseg.export.polygons import RegionPolygons, trace_polygons
from tvseg.export.tiled_polygons import iter_tiled_polygons
from tvseg.measurement.geometry import compute_geometry
from tvseg.measurement.image_metadata import (
    get_selected_channels,
    measure_all_bands,
    select_band_means,
)
from tvseg.measurement.intensity import compute_intensities
from tvseg.measurement.properties import Table
from tvseg.measurement.tiled import measure_tiles


@dataclass(frozen=True)
class Features:
    image: DecodedImage
    """For its metadata: it may be only a sample."""

    table: Table
    """Row `i` belongs to label `i + 1`."""

    batches: Iterable[tuple[Ints, RegionPolygons]]
    """Labels with their polygons, in pixels. It may be consumed once."""

    @classmethod
    def from_segmentation(
        cls, result: Segmentation, simplify: float, has_measurements: bool
    ) -> Features:
        image, runs = result.image, Runs.from_labels(result.labels)
        labels = np.arange(1, result.count + 1, dtype=np.int32)
        batches = [(labels, trace_polygons(runs, result.count, simplify))] if result.count else []
        if has_measurements:
            return cls(image, _add_summary(image, measure_all_bands(result)), batches)
        means = compute_intensities(runs, result.count, get_selected_channels(image)).mean
        table = {"id": labels, "area": compute_geometry(runs, result.count).areas}
        return cls(image, table | dict(zip(_name_means(image), means.T, strict=True)), batches)

    @classmethod
    def from_tiles(
        cls, result: TiledSegmentation, simplify: float, has_measurements: bool
    ) -> Features:
        image = result.image.sample
        table = _add_summary(image, measure_tiles(result).table)
        if not has_measurements:
            table = {name: table[name] for name in ("id", "area", *_name_means(image))}
        return cls(image, table, iter_tiled_polygons(result, simplify))


def _add_summary(image: DecodedImage, table: Table) -> Table:
    """Put `id`, `area` and the means of the selected bands before the columns of /measure."""
    means = dict(zip(_name_means(image), select_band_means(image, table), strict=True))
    return {"id": table.pop("label"), "area": table["area"]} | means | table


def _name_means(image: DecodedImage) -> list[str]:
    return [f"mean_{band}" for band in image.numbered_bands]
