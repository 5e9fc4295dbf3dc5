"""`membranes`: cells that fill the image, separated by bright or dark membranes."""

from collections.abc import Iterable

import cv2
import numpy as np

from tvseg.core.arrays import Labels, Planes, Shape
from tvseg.core.labels import renumber_labels
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.cells.agglomeration import merge_fragments
from tvseg.segmentation.cells.calibration import calibrate
from tvseg.segmentation.cells.network import apply_sigmoid
from tvseg.segmentation.cells.params import CellParams
from tvseg.segmentation.cells.peaks import label_peaks
from tvseg.segmentation.cells.planes import select_planes
from tvseg.segmentation.cells.prediction import predict_maps
from tvseg.segmentation.cells.probes import SIZE_MODEL
from tvseg.segmentation.cells.resampling import resample_labels
from tvseg.segmentation.method import AGGLOMERATION_MODELS, Method

MODEL = "membranes"
MIN_PROMINENCE, MIN_ELEVATION = 0.07, 0.7
"""A fragment's peak rises this far above the saddle to its neighbours, and this high."""

CENTRE_WEIGHT, CENTRE_SIGMA = 0.5, 0.8
"""The centre map puts a boundary across each gap in a membrane."""

MIN_MEMBRANE_STRENGTH = 0.5
"""Two fragments are one cell if the mean probability of a membrane between them is lower."""


def calibrate_membranes(images: Iterable[PlanarImage], params: CellParams) -> CellParams:
    greys = map(_convert_to_grey, images)
    return params.with_calibration(calibrate(MODEL, greys, params.polarity, params.diameter))


def segment_membranes(image: PlanarImage, params: CellParams) -> Labels:
    grey = _convert_to_grey(image)
    calibration = params.calibration or calibrate(MODEL, [grey], params.polarity, params.diameter)
    return label_cells(predict_maps(MODEL, grey, calibration), image.shape)


def label_cells(maps: Planes, shape: Shape) -> Labels:
    """Return a partition of `shape` with one positive label for each cell in `maps`."""
    interior, centre = apply_sigmoid(maps)
    centre = cv2.GaussianBlur(centre, (5, 5), CENTRE_SIGMA)
    elevation = interior + np.float32(CENTRE_WEIGHT) * (centre - interior)
    fragments = label_peaks(elevation, None, MIN_PROMINENCE, MIN_ELEVATION)
    fragments = renumber_labels(np.maximum(fragments, 1))  # Without any peak, there is one region.
    labels = merge_fragments(fragments, 1 - interior, MIN_MEMBRANE_STRENGTH)
    return resample_labels(labels, elevation + 1, shape)


def _convert_to_grey(image: PlanarImage) -> PlanarImage:
    return PlanarImage(select_planes(image).mean(0, keepdims=True))


MEMBRANES = Method(
    "Cells that fill the image, separated by bright or dark membranes.",
    CellParams,
    segment_membranes,
    smoother="none",
    calibrate=calibrate_membranes,
    bytes_per_pixel=170,
    bytes_per_tile_pixel=400,
    microseconds_per_pixel=0.2,
    models=(MODEL, SIZE_MODEL, *AGGLOMERATION_MODELS),
)
