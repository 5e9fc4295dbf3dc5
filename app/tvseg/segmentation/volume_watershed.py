"""Watershed of a volume, over 6 neighbours."""

import cv2
import numpy as np

from tvseg.core.arrays import Array, Floats, Ints
from tvseg.core.image_stack import PlanarVolume
from tvseg.core.runs import Runs
from tvseg.core.volume_labels import list_volume_edges
from tvseg.segmentation.merging.small_regions import merge_small_runs
from tvseg.segmentation.watershed import (
    WatershedParams,
    compute_gradient_magnitude,
    flood_from_markers,
    raise_flat_floor,
)

SOBEL_GAIN = 8
"""The response of the Sobel filter to a slope of 1."""

CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def watershed_volume(volume: PlanarVolume, params: WatershedParams) -> Ints:
    """Return labels consecutive from 1. Voxels that no marker can reach are 0, as masked ones."""
    elevation = compute_volume_gradient_magnitude(volume.planes, volume.anisotropy)
    raise_flat_floor(elevation, volume.valid, params.flat_share)
    labels = flood_volume(elevation, volume.valid, volume.markers)
    if params.min_size <= 1:
        return labels
    bands, _, _, width = volume.planes.shape
    runs, planes = (
        Runs.from_labels(labels.reshape(-1, width)),
        volume.planes.reshape(bands, -1, width),
    )
    runs = merge_small_runs(runs, planes, params.min_size, edges=list_volume_edges(labels))
    return runs.to_labels().reshape(labels.shape)


def compute_volume_gradient_magnitude(planes: Floats, anisotropy: float) -> Floats:
    """Return the L2 norm of the derivatives of (bands, slices, height, width) `planes`."""
    magnitude, last = np.empty(planes.shape[1:], np.float32), planes.shape[1] - 1
    for z in range(last + 1):
        difference = planes[:, min(z + 1, last)] - planes[:, max(z - 1, 0)]
        squares = np.square(difference * np.float32(SOBEL_GAIN / (2 * anisotropy))).sum(0)
        np.sqrt(squares + compute_gradient_magnitude(planes[:, z]) ** 2, out=magnitude[z])
    return magnitude


def flood_volume(elevation: Floats, valid: Array | None, markers: Ints | None = None) -> Ints:
    """Flood the `valid` voxels from `markers`, or else from each regional minimum.

    `elevation` is non-negative. It and `markers` are overwritten where not `valid`.
    """
    if valid is not None:
        np.copyto(elevation, np.inf, where=~valid)
    markers = _label_minima(elevation) if markers is None else markers
    if valid is not None:
        np.copyto(markers, -1, where=~valid)
    labels = flood_from_markers(elevation, markers)
    return np.maximum(labels, 0, out=labels)


def _label_minima(elevation: Floats) -> Ints:
    """Label each finite plateau that has no lower neighbour, from 1."""
    from scipy.ndimage import label

    is_lowest, last = np.empty(elevation.shape, bool), len(elevation) - 1
    for z, plane in enumerate(elevation):
        adjacent = np.minimum(elevation[max(z - 1, 0)], elevation[min(z + 1, last)])
        is_lowest[z] = (plane <= np.minimum(cv2.erode(plane, CROSS), adjacent)) & (plane < np.inf)
    labels, count = label(is_lowest)
    is_minimum = np.ones(count + 1, bool)
    for axis in range(3):  # A plateau has an outlet where it continues into a descending voxel.
        levels, lowest, plateaus = (np.moveaxis(a, axis, 0) for a in (elevation, is_lowest, labels))
        is_outlet = (levels[1:] == levels[:-1]) & (lowest[1:] != lowest[:-1])
        if is_outlet.any():
            is_minimum[plateaus[1:][is_outlet] + plateaus[:-1][is_outlet]] = False
    is_minimum[0] = False
    lookup_table = np.cumsum(is_minimum, dtype=np.int32) * is_minimum
    for plane in labels:
        plane[:] = lookup_table[plane]
    return labels
