"""`instances` in a volume: the 2-D network on each slice, then a watershed in three dimensions.

The network's centre map separates objects within a slice. The distance to the background, in
physical units, separates those that touch along Z, and joins the sections of each object.
"""

from math import ceil

import cv2
import numpy as np

from tvseg.core.arrays import Array, Floats, Ints
from tvseg.core.image_stack import PlanarVolume
from tvseg.core.labels import renumber_labels
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.cells.calibration import Calibration, calibrate
from tvseg.segmentation.cells.network import Output, apply_sigmoid
from tvseg.segmentation.cells.peaks import label_peaks
from tvseg.segmentation.cells.planes import select_planes
from tvseg.segmentation.cells.prediction import predict_maps
from tvseg.segmentation.cells.resampling import resample_labels
from tvseg.segmentation.instances import MODEL, InstancesParams, label_instances
from tvseg.segmentation.postprocessing.instances import remove_small_instances

FOCUS_RANGE, MIN_FOCUS = 0.5, 0.5
"""A section is out-of-focus light if it has under MIN_FOCUS of the contrast that its pixels have
in a slice within FOCUS_RANGE radii."""

CENTRE_WEIGHT = 0.3
MIN_PROMINENCE, MIN_PEAK = 0.04, 0.3
MAX_DISTANCE = 2.5
"""In radii of a typical object. Larger distances are clipped."""


def segment_volume_instances(volume: PlanarVolume, params: InstancesParams) -> Ints:
    """Return labels consecutive from 1, on a background of 0."""
    slices = [
        PlanarImage(volume.planes[:, z], volume.colour) for z in range(volume.planes.shape[1])
    ]
    calibration, shape = calibrate(MODEL, slices, params.polarity, params.diameter), slices[0].shape
    sections, centre, brightness = _predict_sections(slices, calibration)
    scale = sections.shape[2] / shape[1]
    radius, z_step = max(1, calibration.diameter / 2 * scale), volume.anisotropy * scale
    mask = _find_focused_sections(sections, brightness, ceil(FOCUS_RANGE * radius / z_step))
    del sections, brightness

    elevation = compute_distances(mask, z_step, MAX_DISTANCE * radius)
    for plane, centre_plane in zip(elevation, centre, strict=True):
        # The square root makes a given prominence a similar fraction of small and large objects.
        plane[:] = np.sqrt(plane / (MAX_DISTANCE * radius))
        plane *= 1 - CENTRE_WEIGHT + np.float32(CENTRE_WEIGHT / 255) * centre_plane
    labels = label_peaks(elevation, mask, MIN_PROMINENCE, MIN_PEAK)
    del elevation

    result, weights = np.empty((len(slices), *shape), np.int32), np.ones(mask.shape[1:], np.float32)
    for z, plane in enumerate(labels):
        result[z] = resample_labels(plane, weights, shape)
    del labels
    if volume.valid is not None:
        result *= volume.valid
    rows = renumber_labels(result.reshape(-1, shape[1]))
    return remove_small_instances(rows, params.min_size).reshape(result.shape)


def compute_distances(mask: Array, z_step: float, max_distance: float) -> Floats:
    """Return the Euclidean distance of each voxel from the background, up to `max_distance`.

    Distances are in pixel widths, and slices are `z_step` apart.
    """
    squares, distances = np.empty(mask.shape, np.float32), np.empty(mask.shape, np.float32)
    for z, plane in enumerate(mask):
        in_plane = cv2.distanceTransform(plane.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        squares[z] = np.minimum(in_plane, max_distance) ** 2
    for z, plane in enumerate(distances):
        plane[:] = squares[z]
        for other in sorted(range(len(mask)), key=lambda other: abs(other - z))[1:]:
            if (offset := np.float32(((other - z) * z_step) ** 2)) >= plane.max():
                break
            np.minimum(plane, squares[other] + offset, out=plane)
    return np.sqrt(distances, out=distances)


def _predict_sections(slices: list[PlanarImage], calibration: Calibration) -> list[Array]:
    """Return three volumes: 2-D instances, the centre map as uint8, and the normalised image.

    They have the network's resolution, or that of `slices` if it is lower.
    """
    volumes: list[Array] = []
    for z, image in enumerate(slices):
        maps = predict_maps(MODEL, image, calibration)
        height, width = min(maps.shape[1:], image.shape)
        full_grey = calibration.normalise(select_planes(image)).mean(0)
        centre, grey = (
            cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)
            for plane in (apply_sigmoid(maps[Output.CENTRE]), full_grey)
        )
        planes = label_instances(maps, (height, width)), np.uint8(255 * centre), grey
        volumes = volumes or [np.empty((len(slices), height, width), p.dtype) for p in planes]
        for volume, plane in zip(volumes, planes, strict=True):
            volume[z] = plane
    return volumes


def _find_focused_sections(sections: Ints, brightness: Floats, slice_range: int) -> Array:
    """Return the mask of the `sections` that are not the blur of an object in another slice.

    The network cannot tell these apart, since it is trained to find dim objects too.
    """
    mask = np.zeros(sections.shape, bool)
    for z, plane in enumerate(sections):
        pixels = np.flatnonzero(plane)
        labels, outside = plane.ravel()[pixels], brightness[z][plane == 0]
        background = np.median(outside[:: len(outside) // 10_000 | 1]) if len(outside) else 0
        contrasts = {
            other: np.bincount(labels, brightness[other].ravel()[pixels] - background)
            for other in range(max(0, z - slice_range), min(len(mask), z + slice_range + 1))
        }
        is_focused = contrasts[z] >= MIN_FOCUS * np.max(list(contrasts.values()), 0)
        mask[z].ravel()[pixels] = is_focused[labels]
    return mask
