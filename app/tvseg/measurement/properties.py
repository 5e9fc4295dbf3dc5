"""The table of region properties. Column names follow `skimage.measure.regionprops_table`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from tvseg.core.arrays import Array, Ints, Shape
from tvseg.core.georeferencing import GroundScale
from tvseg.core.runs import Runs
from tvseg.measurement.convex_hull import compute_convex_areas
from tvseg.measurement.geometry import RegionGeometry, compute_geometry
from tvseg.measurement.intensity import Channels, RegionIntensities, compute_intensities
from tvseg.measurement.perimeter import compute_perimeters, count_perimeter_steps

Table = dict[str, Array]
"""Columns by name. Each has one value per region."""

INTENSITY_STATISTICS = "mean", "std", "min", "max", "sum"


@dataclass(frozen=True)
class Calibration:
    spacing: Sequence[float]
    """The size of a pixel along each axis of the label array."""

    unit: str
    """Appended to column names, as in `area_um2`."""

    ground: GroundScale | None = None
    """Replaces `spacing` on a map whose pixels differ in size."""


@dataclass(frozen=True)
class RegionStatistics:
    """What the table is derived from. A volume has only the first two."""

    geometry: RegionGeometry
    intensities: RegionIntensities

    steps: Array | None = None
    """From `count_perimeter_steps`."""

    convex_areas: Array | None = None

    ground_areas: Array | None = None
    """In square metres, if the calibration has a `ground`."""


def measure_regions(
    labels: Ints, region_count: int, channels: Channels, calibration: Calibration | None = None
) -> Table:
    """Measure a (height, width) label map or a (planes, height, width) label volume.

    Every label from 1 to `region_count` must occur. Lengths and areas are in pixels; with a
    `calibration`, further columns repeat them in its unit. Volumes have no perimeter,
    eccentricity or solidity.
    """
    is_volume = labels.ndim == 3
    runs = Runs.from_labels(labels.reshape(-1, labels.shape[-1]))
    statistics = RegionStatistics(
        compute_geometry(runs, region_count, len(labels) if is_volume else 0),
        compute_intensities(runs, region_count, channels),
    )
    if not is_volume:
        statistics = replace(
            statistics,
            steps=count_perimeter_steps(labels, region_count),
            convex_areas=compute_convex_areas(runs, region_count),
            ground_areas=compute_ground_areas(runs, region_count, calibration),
        )
    return build_table(statistics, labels.shape, channels, calibration)


def build_table(
    statistics: RegionStatistics,
    shape: tuple[int, ...],
    channels: Channels,
    calibration: Calibration | None,
) -> Table:
    """Return the columns for labels of `shape`. `channels` gives only the names."""
    geometry, steps, axis_count = statistics.geometry, statistics.steps, len(shape)
    table: Table = {"label": np.arange(1, len(geometry.areas) + 1), "area": geometry.areas}
    table |= _split_columns("bbox", geometry.boxes) | _split_columns("centroid", geometry.centroids)
    table |= (lengths := _compute_lengths(geometry, steps, np.ones((1, axis_count))))
    if calibration:
        spacing, unit = np.array([calibration.spacing], float), calibration.unit
        size_name = f"volume_{unit}3" if axis_count == 3 else f"area_{unit}2"
        if calibration.ground and statistics.ground_areas is not None:
            table[size_name], centroids = statistics.ground_areas, {}
            spacing = calibration.ground.interpolate(*geometry.centroids.T)[:, :2]
        else:
            table[size_name] = geometry.areas * prod(calibration.spacing)
            centroids = _split_columns("centroid", geometry.centroids * spacing)
        lengths = _compute_lengths(geometry, steps, spacing)
        table |= {f"{name}_{unit}": column for name, column in (centroids | lengths).items()}
    if statistics.convex_areas is not None:
        major, minor = lengths["axis_major_length"], lengths["axis_minor_length"]
        ratio = np.divide(minor, major, out=np.ones_like(major), where=major > 0)
        table["eccentricity"] = np.sqrt(1 - ratio**2)
        table["solidity"] = geometry.areas / statistics.convex_areas
    table["touches_border"] = (geometry.boxes == (0,) * axis_count + shape).any(1)
    for statistic in INTENSITY_STATISTICS:
        names = name_intensity_columns(statistic, channels)
        table |= zip(names, getattr(statistics.intensities, statistic).T, strict=True)
    return table


def compute_ground_areas(
    runs: Runs, region_count: int, calibration: Calibration | None, origin: Shape = (0, 0)
) -> Array | None:
    """Return (regions,) square metres, for `runs` whose first pixel is at `origin` of the map."""
    if not (calibration and calibration.ground):
        return None
    lengths, (rows, columns) = np.diff(runs.starts), np.divmod(runs.starts[:-1], runs.shape[1])
    centres = rows + origin[0], columns + origin[1] + (lengths - 1) / 2
    areas = lengths * calibration.ground.interpolate(*centres)[:, 2]
    return np.bincount(runs.labels, areas, region_count + 1)[1:]


def name_intensity_columns(statistic: str, channels: Channels) -> list[str]:
    """Return one name per channel: suffixed with the channel's name, or else its index from 0."""
    count = channels.pixels.shape[-1]
    if channels.has_names:
        return [f"intensity_{statistic}-{name}" for name in channels.names]
    return [f"intensity_{statistic}" + f"-{index}" * (count > 1) for index in range(count)]


def _compute_lengths(geometry: RegionGeometry, steps: Array | None, spacing: Array) -> Table:
    """The axes are those of the ellipse or ellipsoid with the region's second moments.

    `spacing` is (1 or regions, axes).
    """
    columns = {} if steps is None else {"perimeter": compute_perimeters(steps, spacing)}
    variances = np.linalg.eigvalsh(geometry.covariances * spacing[:, None] * spacing[..., None])
    axes = 2 * np.sqrt((spacing.shape[1] + 2) * variances.clip(0))
    return columns | {"axis_major_length": axes[:, -1], "axis_minor_length": axes[:, 0]}


def _split_columns(name: str, values: Array) -> Table:
    return {f"{name}-{index}": column for index, column in enumerate(values.T)}
