"""Statistics of each region's pixel values, per band."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tvseg.core.arrays import Array, Ints
from tvseg.core.jit import kernel
from tvseg.core.runs import Runs

BLOCK_VALUES = 1 << 15
"""Values converted to float64 at a time: one compiled kernel then serves every dtype."""

COUNT, ORIGIN, SUM, SUM_OF_SQUARES, MIN, MAX = range(6)


@dataclass(frozen=True)
class Channels:
    """The values to measure: `pixels * scale + offset`."""

    pixels: Array
    """The shape of the labels, then bands. NaN and infinities are skipped in their own band."""

    names: Sequence[str | None] = ()

    scale: Array | float = 1.0
    offset: Array | float = 0.0
    """Scalars, or one value per band."""

    nodata: float | None = None
    """A further value of `pixels` to skip."""

    @property
    def has_names(self) -> bool:
        """Whether every band has a name of its own."""
        return len(set(filter(None, self.names))) == self.pixels.shape[-1]


@dataclass(frozen=True)
class RegionIntensities:
    """Each array is (regions, bands). A statistic is NaN where a region has no value in a band."""

    mean: Array
    std: Array
    """The population standard deviation."""

    min: Array
    max: Array
    sum: Array

    count: Array
    """The number of values."""


def compute_intensities(runs: Runs, region_count: int, channels: Channels) -> RegionIntensities:
    """Measure `channels` in labels 1 to `region_count`."""
    (height, width), band_count = runs.shape, channels.pixels.shape[-1]
    pixels = channels.pixels.reshape(height, width, band_count)
    scale, offset, nodata = channels.scale, channels.offset, channels.nodata
    totals = np.zeros((region_count, band_count, 6))
    block_height = max(1, BLOCK_VALUES // (width * band_count))
    tops = range(0, height, block_height)
    first_runs = np.searchsorted(runs.starts, np.append(tops, height).astype(np.int32) * width)
    for top, first, last in zip(tops, first_runs[:-1], first_runs[1:], strict=True):
        block = pixels[top : top + block_height]
        values = block.astype(np.float64, order="C")
        if block.dtype.kind == "f":
            values[np.isinf(values)] = np.nan
        if nodata is not None:
            with np.errstate(over="ignore"):  # The dtype may be unable to hold `nodata`.
                values[block == nodata] = np.nan
        starts = runs.starts[first : last + 1]
        _accumulate_values(starts, runs.labels[first:last], values.reshape(-1, band_count), totals)
    totals[totals[..., COUNT] == 0] = np.nan
    counts, origins, sums, squares, minima, maxima = np.moveaxis(totals, 2, 0)
    with np.errstate(over="ignore", invalid="ignore"):  # Squares of values beyond 1e154.
        stored_sums = origins * counts + sums
        extremes = minima * scale + offset, maxima * scale + offset
        return RegionIntensities(
            mean=stored_sums / counts * scale + offset,
            std=np.sqrt((squares / counts - (sums / counts) ** 2).clip(0)) * np.abs(scale),
            min=np.minimum(*extremes),
            max=np.maximum(*extremes),
            sum=stored_sums * scale + counts * offset,
            count=np.nan_to_num(counts),
        )


@kernel
def _accumulate_values(starts: Ints, labels: Ints, values: Array, totals: Array) -> None:
    """Sums are taken relative to each region's first value, to avoid cancellation."""
    band_count, flat = np.uint64(values.shape[1]), values.reshape(values.size)
    for run in range(len(labels)):
        if labels[run] == 0:
            continue
        region, length = np.uint64(labels[run] - 1), starts[run + 1] - starts[run]
        for band in range(band_count):
            index = np.uint64(starts[run] - starts[0]) * band_count + band
            if totals[region, band, COUNT] == 0:
                for pixel in range(np.uint64(length)):
                    totals[region, band, ORIGIN] = first = flat[index + pixel * band_count]
                    if not np.isnan(first):
                        break
                totals[region, band, MIN] = totals[region, band, MAX] = first
            origin = totals[region, band, ORIGIN]
            low, high = totals[region, band, MIN], totals[region, band, MAX]
            missing_count, run_sum, run_squares = 0, 0.0, 0.0
            for _ in range(length):
                value = flat[index]
                index += band_count
                if np.isnan(value):
                    missing_count += 1
                    continue
                run_sum += value - origin
                run_squares += (value - origin) * (value - origin)
                low, high = value if value < low else low, value if value > high else high
            totals[region, band, MIN], totals[region, band, MAX] = low, high
            totals[region, band, COUNT] += length - missing_count
            totals[region, band, SUM] += run_sum
            totals[region, band, SUM_OF_SQUARES] += run_squares
