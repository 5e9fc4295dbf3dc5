"""`instances`: separate objects on a background, which has label 0."""

from collections.abc import Iterable

import numpy as np
from pydantic import Field, field_validator

from tvseg.core.arrays import Array, Floats, Labels, Planes, Shape
from tvseg.core.labels import label_components
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.cells.calibration import calibrate
from tvseg.segmentation.cells.network import Output, apply_sigmoid
from tvseg.segmentation.cells.params import CellParams
from tvseg.segmentation.cells.prediction import predict_maps
from tvseg.segmentation.cells.probes import SIZE_MODEL
from tvseg.segmentation.cells.resampling import resample_labels
from tvseg.segmentation.cells.voting import label_by_votes
from tvseg.segmentation.method import Method

MODEL = "instances"
MIN_FOREGROUND, MIN_MEAN_FOREGROUND = 0.5, 0.75
"""The probabilities that a pixel needs, and that the pixels of an object need on average."""

MIN_VOTE_WEIGHT = 0.01


class InstancesParams(CellParams):
    regions: int | None = Field(None, description="Not supported: the objects set the count.")

    @field_validator("regions")
    @classmethod
    def reject_regions(cls, regions: int | None) -> None:
        if regions is not None:
            raise ValueError("method=instances counts the objects itself. Use region_area")


def calibrate_instances(images: Iterable[PlanarImage], params: CellParams) -> CellParams:
    return params.with_calibration(calibrate(MODEL, images, params.polarity, params.diameter))


def segment_instances(image: PlanarImage, params: InstancesParams) -> Labels:
    calibration = params.calibration or calibrate(MODEL, [image], params.polarity, params.diameter)
    return label_instances(predict_maps(MODEL, image, calibration), image.shape)


def label_instances(maps: Planes, shape: Shape) -> Labels:
    """Return a label map of `shape` with one positive label for each object in `maps`."""
    foreground = apply_sigmoid(maps[Output.FOREGROUND])
    labels = label_by_votes(maps, foreground * (foreground > MIN_FOREGROUND))
    # With these weights, a boundary follows the level MIN_FOREGROUND of the interpolated map.
    confidence: Array = np.abs(foreground - MIN_FOREGROUND) + MIN_VOTE_WEIGHT
    return resample_labels(_remove_low_confidence(labels, foreground), confidence, shape)


def _remove_low_confidence(labels: Labels, foreground: Floats) -> Labels:
    """Remove the objects with a low mean `foreground`, and the stray pixels of the others."""
    components = label_components(labels)
    pixels = np.flatnonzero(labels)
    objects, parts = labels.take(pixels), components.take(pixels)
    areas = np.bincount(parts)
    is_confident = np.bincount(parts, foreground.take(pixels)) > MIN_MEAN_FOREGROUND * areas
    is_main_part = 2 * areas[parts] > np.bincount(objects)[objects]
    components.put(pixels[~(is_confident[parts] & is_main_part)], 0)
    return components


INSTANCES = Method(
    "Separate objects on a background, such as nuclei, colonies or seeds. The background is 0.",
    InstancesParams,
    segment_instances,
    smoother="none",
    output="instances",
    calibrate=calibrate_instances,
    bytes_per_pixel=170,
    bytes_per_tile_pixel=250,
    microseconds_per_pixel=0.2,
    models=(MODEL, SIZE_MODEL),
)
