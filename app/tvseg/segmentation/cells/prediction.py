"""The network's maps for a calibrated image."""

from dataclasses import replace

from tvseg.core.arrays import Planes
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.cells.calibration import Calibration
from tvseg.segmentation.cells.network import TILING, WORKING_DIAMETERS, run_network
from tvseg.segmentation.cells.planes import halve_planes, resize_planes, select_planes

MAX_SCALE = 2


def predict_maps(model: str, image: PlanarImage, calibration: Calibration) -> Planes:
    """Return the channels of `Output`, which cover `image` at the resolution of `model`.

    Nothing is estimated from the image, so an empty one stays empty.
    """
    scale = _compute_scale(model, calibration)
    height, width = (max(1, round(side * scale)) for side in image.shape)
    planes = select_planes(image)
    while planes.shape[1] > 2 * height or planes.shape[2] > 2 * width:
        planes = halve_planes(planes)
    return run_network(model, calibration.normalise(resize_planes(planes, (height, width))))


def align_calibration(model: str, calibration: Calibration) -> tuple[Calibration, int]:
    """Round the diameter so that a whole number of pixels, the period, is one network stride.

    Windows that start and end at multiples of the period then get the same maps as the whole.
    """
    period = TILING.stride / _compute_scale(model, calibration)
    halving_factor = 1 << max(0, int(period / TILING.stride).bit_length() - 1)
    rounded = round(period / halving_factor) * halving_factor
    diameter = WORKING_DIAMETERS[model] * rounded / TILING.stride
    return replace(calibration, diameter=diameter), rounded


def _compute_scale(model: str, calibration: Calibration) -> float:
    return min(WORKING_DIAMETERS[model] / calibration.diameter, MAX_SCALE)
