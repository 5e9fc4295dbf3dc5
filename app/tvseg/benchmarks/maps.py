"""`tvseg benchmark maps`: from a raster file to a label file, against Orfeo Toolbox and GRASS."""

import os
import shutil
import subprocess
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import dataclass
from math import log, sqrt
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter, sleep

import numpy as np
import psutil

from tvseg.benchmarks.gis_baselines import GIS_BASELINES, GisBaseline
from tvseg.benchmarks.servers import COMMAND
from tvseg.core.arrays import Array
from tvseg.core.gdal import open_dataset
from tvseg.core.windows import list_grid_windows
from tvseg.errors import BadOption
from tvseg.evaluation.dataset import Example, find_examples
from tvseg.imaging.options import ReadParams
from tvseg.imaging.uploads import decode_uploads
from tvseg.jobs.array_api import score, segment
from tvseg.jobs.inputs import read_input_files
from tvseg.jobs.memory_limit import MB

SENTINEL_2_SIDE = 10_980
MIN_SIDE, START_UP_SIDE = 200, 16
MAX_TUNING_STEPS, COUNT_TOLERANCE = 7, 0.1
MIN_SIZE_FRACTION = 0.1
"""A baseline's minimum region size, relative to the mean region area."""

MIN_SPEED_UP, MAX_PEAK_BYTES = 10, 2000 * MB
POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float

    peak_bytes: int
    """The resident memory of all processes together."""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("scene", nargs="+", type=Path, metavar="FILE", help="a raster, or its band files")
    add("--side", type=int, default=SENTINEL_2_SIDE, help="of the mirrored scene (10980)")
    add("--crop", type=int, default=500, help="the side of the baselines' crop (500)")
    add("--data", type=Path, metavar="DIR", help="also score on this data set of GeoTIFFs")


def run(args: Namespace) -> int:
    if min(args.side, args.crop) < MIN_SIDE:
        raise BadOption(f"--side and --crop must be at least {MIN_SIDE}.")
    paths = {"image": args.scene[:1], "extra_bands": args.scene[1:]}
    pixels = decode_uploads(read_input_files(paths, "scene").to_uploads(), ReadParams()).pixels
    baselines = [each for each in GIS_BASELINES if shutil.which(each.executable)]
    for missing in set(GIS_BASELINES) - set(baselines):
        print(f"{missing.name} is not installed: apt-get install {missing.debian_package}")
    with TemporaryDirectory(prefix="tvseg-") as name:
        is_met = _compare_speed(pixels, args.side, args.crop, baselines, Path(name))
        if args.data:
            _compare_accuracy(find_examples(args.data), baselines, Path(name))
    return 0 if is_met else 1


def _compare_speed(
    pixels: Array, side: int, crop_side: int, baselines: list[GisBaseline], directory: Path
) -> bool:
    """Our time includes the start of the command. That of a baseline does not."""
    image, output = directory / "image.tif", directory / "labels.tif"
    print("| Program | Side | Pixels a region | s | CPU s | Peak MB | CPU s a megapixel | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for each_side in MIN_SIDE, round(side / sqrt(10)), side:  # The first compiles the kernels.
        write_mirrored_raster(pixels, each_side, image)
        usage = measure_command([*COMMAND, "segment", str(image), "-o", str(output), "--overwrite"])
        area = each_side**2 / _count_regions(output)
        if each_side != MIN_SIDE:
            _print_speed_row("tvseg", each_side, area, usage, usage.cpu_seconds, 1)
    our_rate, is_met = usage.cpu_seconds / side**2, usage.peak_bytes < MAX_PEAK_BYTES
    for baseline in baselines:
        write_mirrored_raster(pixels, crop_side, image)
        command, usage = _tune_baseline(baseline, image, output, area)
        own_area = crop_side**2 / _count_regions(output)
        write_mirrored_raster(pixels, START_UP_SIDE, image)
        cpu_seconds = usage.cpu_seconds - measure_command(command).cpu_seconds
        ratio = cpu_seconds / crop_side**2 / our_rate
        _print_speed_row(baseline.name, crop_side, own_area, usage, cpu_seconds, ratio)
        is_met &= ratio >= MIN_SPEED_UP
    return is_met


def _compare_accuracy(
    examples: list[Example], baselines: list[GisBaseline], directory: Path
) -> None:
    """Each baseline is tuned, on each image, to the region count of our default."""
    rows: dict[str, list[tuple[int, float]]] = {}
    for example in examples:
        ours = segment(example.image)
        label_maps = {"tvseg": ours}
        for baseline in baselines:
            output = directory / "labels.tif"
            _tune_baseline(baseline, example.image, output, ours.size / ours.max())
            label_maps[baseline.name] = _read_labels(output)
        for name, labels in label_maps.items():
            scores = score(labels, example.truths, ignore_label=0, boundaries=False)
            rows.setdefault(name, []).append((len(np.unique(labels)), scores["covering"]))
    print("\n| Program | Regions an image | Covering |\n|---|--:|--:|")
    for name, results in rows.items():
        count, covering = map(mean, zip(*results, strict=True))
        print(f"| {name} | {count:.0f} | {covering:.3f} |")


def _tune_baseline(
    baseline: GisBaseline, image: Path, output: Path, area: float
) -> tuple[list[str], Usage]:
    """Bisect the threshold until the regions average `area` pixels. Return the last run."""
    low, high = baseline.threshold_range
    for _ in range(MAX_TUNING_STEPS):
        threshold, min_size = sqrt(low * high), max(1, round(MIN_SIZE_FRACTION * area))
        usage = measure_command(
            command := baseline.build_command(image, output, threshold, min_size)
        )
        labels = _read_labels(output)
        error = log(labels.size / len(np.unique(labels)) / area)
        if abs(error) < COUNT_TOLERANCE:
            break
        low, high = (low, threshold) if error > 0 else (threshold, high)
    return command, usage


def write_mirrored_raster(pixels: Array, side: int, path: Path) -> None:
    """Repeat (height, width, bands) `pixels`, mirrored, as a tiled and deflated GeoTIFF."""
    from rasterio import Affine
    from rasterio.windows import Window

    profile = {"count": pixels.shape[2], "dtype": pixels.dtype, "width": side, "height": side}
    profile |= {"crs": "EPSG:32618", "transform": Affine(10, 0, 400_000, 0, -10, 4_200_000)}
    profile |= {"tiled": True, "blockxsize": 512, "blockysize": 512, "photometric": "minisblack"}
    rows, columns = (np.pad(np.arange(size), (0, side), "symmetric") for size in pixels.shape[:2])
    with open_dataset(str(path), "w", "GTiff", compress="deflate", zlevel=1, **profile) as dataset:
        for window in list_grid_windows((512, 512), (side, side)):
            block = pixels[rows[window[0]]][:, columns[window[1]]]
            dataset.write(np.moveaxis(block, 2, 0), window=Window.from_slices(*window))


def measure_command(command: list[str]) -> Usage:
    start_time, start_cpu, peak_bytes = perf_counter(), sum(os.times()[2:4]), 0
    with (
        TemporaryFile() as log_file,
        psutil.Popen(command, stdout=log_file, stderr=log_file) as process,
    ):
        while process.poll() is None:
            with suppress(psutil.Error):
                family = process, *process.children(recursive=True)
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
            sleep(POLL_SECONDS)
        if process.returncode:
            log_file.seek(0)
            raise subprocess.SubprocessError(f"{command[0]} failed: {log_file.read()[-2000:]!r}")
    return Usage(perf_counter() - start_time, sum(os.times()[2:4]) - start_cpu, peak_bytes)


def _read_labels(path: Path) -> Array:
    with open_dataset(str(path), "r", "GTiff") as dataset:
        return dataset.read(1)


def _count_regions(path: Path) -> int:
    return int(np.count_nonzero(np.bincount(_read_labels(path).ravel())))


def _print_speed_row(
    name: str, side: int, area: float, usage: Usage, cpu_seconds: float, ratio: float
) -> None:
    cells = f"{side:,} | {area:.0f} | {usage.seconds:.1f} | {usage.cpu_seconds:.1f}"
    rates = f"{usage.peak_bytes / MB:.0f} | {cpu_seconds / side**2 * 1e6:.3g} | {ratio:.0f}"
    print(f"| {name} | {cells} | {rates} |", flush=True)
