"""Estimating the contrast, the polarity and the object size of an image."""

from collections.abc import Iterable
from dataclasses import dataclass
from heapq import nlargest
from typing import Literal

import numpy as np

from tvseg.core.arrays import Planes
from tvseg.core.planar_image import PlanarImage
from tvseg.core.quantiles import compute_quantile
from tvseg.segmentation.cells.planes import halve_planes, select_planes
from tvseg.segmentation.cells.probes import Probe, build_mosaic, run_probes

Polarity = Literal["auto", "bright", "dark"]

FACTORS = 1, 2, 4, 8
"""The levels of the pyramid are downsampled by these."""

MIN_LEVEL_SIDE = 20
"""A smaller level is mostly border, in which the network finds false objects."""

CONCLUSIVE_SCORE, CONCLUSIVE_DIAMETERS = 0.1, (14, 36)
"""With this score at half resolution, and a diameter in this range, no other level is probed."""

MIN_SCORE, DEFAULT_DIAMETER = 0.0003, 24
"""A probe with less has seen no object, and its diameter could make one of the illumination."""

COLOUR_DIAMETER_FACTOR = 1.2
"""The estimate is too low in stained tissue, where small, dense nuclei give the most evidence."""

MIN_RELATIVE_SCORE, MAX_DIAMETER_RATIO = 0.55, 1.5
"""Levels that score nearly the best, with diameters within this ratio, see the same objects."""

MAX_IMAGE_COUNT = 5
PIXELS_PER_WINDOW, MIN_WINDOWS, MAX_WINDOWS = 120_000, 2, 16
RANGE_QUANTILES, RANGE_SAMPLE_SIZE = (0.001, 0.999), 20_000
MAX_OVERSHOOT = 3
"""The range widens until no pixel exceeds it by this factor, so that rare objects keep contrast."""

MIN_RANGE = 0.02
"""A smaller range, 5 grey levels of 255, is not stretched to full contrast."""


@dataclass(frozen=True)
class Calibration:
    """What is estimated from the whole image. The pages of a stack can share it."""

    background: float
    """The value that the network gets as 0. It exceeds `foreground` for dark objects."""

    foreground: float

    diameter: float
    """Of a typical object, in pixels."""

    def normalise(self, planes: Planes) -> Planes:
        """Return `planes` on 0..1, with bright objects or membranes."""
        normalised = planes - np.float32(self.background)
        normalised /= np.float32(self.foreground - self.background)
        return normalised.clip(0, 1, out=normalised)


def calibrate(
    model: str,
    images: Iterable[PlanarImage],
    polarity: Polarity = "auto",
    diameter: float | None = None,
) -> Calibration:
    """Estimate one calibration of `images` for `model`, except a given `polarity` or `diameter`."""
    selected = nlargest(MAX_IMAGE_COUNT, images, key=_measure_contrast)
    height, width = shape = np.min([image.shape for image in selected], 0).tolist()
    stacked = np.concatenate([image.planes[:, :height, :width] for image in selected], 1)
    planes = select_planes(PlanarImage(stacked, selected[0].colour))
    half = halve_planes(planes)
    low, high = _estimate_range(half)
    if diameter and polarity != "auto":
        best = Probe(1, polarity == "dark", diameter)
    else:
        best = _probe_pyramid(
            model, [planes, half], Calibration(low, high, 0), polarity, min(shape)
        )
    background, foreground = (high, low) if best.is_dark else (low, high)
    estimate = best.diameter * (COLOUR_DIAMETER_FACTOR if len(planes) > 1 else 1)
    return Calibration(background, foreground, diameter or estimate)


def _probe_pyramid(
    model: str, pyramid: list[Planes], contrast: Calibration, polarity: Polarity, min_side: int
) -> Probe:
    """Return the best probe of `polarity`. `pyramid` starts with its first two levels."""
    window_count = min(max(pyramid[0][0].size // PIXELS_PER_WINDOW, MIN_WINDOWS), MAX_WINDOWS)

    def probe_level(index: int) -> list[Probe]:
        mosaic = contrast.normalise(build_mosaic(pyramid[index], window_count))
        probes = run_probes(model, mosaic, FACTORS[index])
        return [each for each in probes if polarity != ("bright" if each.is_dark else "dark")]

    probes = probe_level(1)
    best, (low, high) = max(probes), CONCLUSIVE_DIAMETERS
    if best.score >= CONCLUSIVE_SCORE and low < best.diameter < high:
        return best
    probes = probe_level(0) + probes
    for index in range(2, len(FACTORS)):
        if min_side >= MIN_LEVEL_SIDE * FACTORS[index]:
            pyramid.append(halve_planes(pyramid[-1]))
            probes += probe_level(index)
    return _combine_probes(probes)


def _combine_probes(probes: list[Probe]) -> Probe:
    """Return the finest of `probes` that is nearly the best: coarser levels merge neighbours.

    Its diameter is averaged with those that agree, as each level is biased towards its own scale.
    """
    best = max(probes)
    if best.score < MIN_SCORE:
        return best._replace(diameter=DEFAULT_DIAMETER)
    min_score = MIN_RELATIVE_SCORE * best.score
    strong = [each for each in probes if each.is_dark == best.is_dark and each.score >= min_score]
    agreeing = [each for each in strong if each.diameter <= MAX_DIAMETER_RATIO * strong[0].diameter]
    scores, _, diameters = zip(*agreeing, strict=True)
    return best._replace(diameter=float(np.average(diameters, weights=scores)))


def _measure_contrast(image: PlanarImage) -> float:
    return float(image.planes[:, ::4, ::4].std((1, 2)).sum())


def _estimate_range(planes: Planes) -> tuple[float, float]:
    values = planes.ravel()
    sample = values[:: len(values) // RANGE_SAMPLE_SIZE | 1]
    low, high = (compute_quantile(sample, fraction) for fraction in RANGE_QUANTILES)
    high = max(high, low + (float(values.max()) - low) / MAX_OVERSHOOT)
    low = min(low, high - (high - float(values.min())) / MAX_OVERSHOOT)
    margin = max(MIN_RANGE - (high - low), 0) / 2
    return low - margin, high + margin
