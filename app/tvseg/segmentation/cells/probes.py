"""Probing one level of a pyramid for the polarity and the size of its objects.

A small network scores the windows with the most contrast. It is trained to give evidence only
where the objects are from about 5 to 34 pixels across, and to estimate their diameter there.
"""

from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from tvseg.core.arrays import Planes
from tvseg.core.onnx import IMAGE_SPEC, IMAGE_TENSOR, get_session
from tvseg.segmentation.cells.network import WORKING_DIAMETERS, apply_sigmoid, prepare_inputs
from tvseg.segmentation.cells.planes import halve_planes

SIZE_MODEL = "cell_size"
REFERENCE_DIAMETER = 16
WINDOW_SIZE = 64

CONFIDENCE_EXPONENT = 4
"""A few high-confidence objects outweigh a large area of low-confidence ones."""


class ProbeOutput(IntEnum):
    """The network has these channels for each model in `WORKING_DIAMETERS`, at 1/8 resolution."""

    BRIGHT = 0
    DARK = 1
    """The logits that there are measurable objects, or membranes, of this polarity."""

    OCTAVES = 2
    """The base-2 logarithm of their diameter, relative to `REFERENCE_DIAMETER`."""


class Probe(NamedTuple):
    score: float
    """The fraction of the area that is confidently covered by objects."""

    is_dark: bool

    diameter: float
    """In pixels of the full-resolution image."""


def run_probes(model: str, mosaic: Planes, factor: int) -> list[Probe]:
    """Return a probe of each polarity for `mosaic`, which is on 0..1 and `factor` times smaller."""
    session = get_session(SIZE_MODEL, **{IMAGE_TENSOR: IMAGE_SPEC})
    (outputs,) = session.run(None, prepare_inputs(mosaic))
    by_model = outputs.reshape(len(WORKING_DIAMETERS), len(ProbeOutput), -1)
    *logits, octaves = by_model[list(WORKING_DIAMETERS).index(model)].astype(float)
    weights = apply_sigmoid(np.array(logits)) ** CONFIDENCE_EXPONENT + 1e-12
    diameters = factor * REFERENCE_DIAMETER * 2 ** (weights @ octaves / weights.sum(1))
    return list(
        map(Probe, weights.mean(1).tolist(), (False, True), diameters.tolist(), strict=True)
    )


def build_mosaic(planes: Planes, window_count: int) -> Planes:
    """Return the windows of `planes` with the most contrast, one above the other."""
    _, height, width = planes.shape
    if height * width <= window_count * WINDOW_SIZE**2:
        return planes
    rows, columns = _list_windows(height), _list_windows(width)
    coarse = halve_planes(planes).mean(0)
    detail = cv2.absdiff(cv2.blur(coarse, (3, 3)), cv2.blur(coarse, (11, 11)))
    contrast = cv2.resize(detail, (len(columns), len(rows)), interpolation=cv2.INTER_AREA)
    best = np.argsort(-contrast.ravel(), kind="stable")[:window_count]
    windows = [
        planes[:, rows[index // len(columns)], columns[index % len(columns)]] for index in best
    ]
    return np.concatenate(windows, 1)


def _list_windows(length: int) -> list[slice]:
    starts = np.linspace(0, max(length - WINDOW_SIZE, 0), -(-length // WINDOW_SIZE)).astype(int)
    return [slice(start, start + WINDOW_SIZE) for start in starts]
