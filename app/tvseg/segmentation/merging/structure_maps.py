"""The predictions of `cae_structure` for any image, as inputs of the leaves and the cues."""

from dataclasses import dataclass

import cv2
import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Planes, Shape
from tvseg.core.blur import blur_planes
from tvseg.core.jit import kernel
from tvseg.core.onnx import IMAGE_SPEC, IMAGE_TENSOR, get_session
from tvseg.core.runs import Runs
from tvseg.segmentation.merging.structure_network import NETWORK, predict_structure
from tvseg.segmentation.merging.tone import compute_gain, compute_gamma

MIN_HALVED_PIXEL_COUNT = 25_000
"""The network sees an image at half resolution, unless it has fewer pixels than this."""

MAX_BAND_COUNT = 6
"""The network runs once per three bands, so adjacent bands are averaged down to this count."""

MIN_DEVIATION = 0.08
"""An image with a lower standard deviation is amplified to it."""

MIN_VALUE = -0.25
"""Lower outliers would compress the contrast of the rest."""

TARGET_BRIGHTNESS, MIN_GAMMA = 0.4, 0.6
LOGIT_SIGMA = 0.9
"""Removes the shallow minima that the network's last layer leaves."""


@dataclass(frozen=True)
class StructureMaps:
    """Both maps have the resolution at which the network saw the image."""

    logits: Floats
    """(height, width): the log odds of an object boundary."""

    embedding: Planes
    """The pixels of one object have similar values."""

    shape: Shape
    """Of the image."""

    window: tuple[slice, ...]
    """The part of the image that the maps cover: all but a row or column of an odd count."""

    @staticmethod
    def from_planes(planes: Planes) -> StructureMaps:
        """`planes` is an image on about 0..1."""
        # The network is not symmetric, so it always sees the brighter side at the same end.
        steps = [_get_direction(planes[0], axis) for axis in range(2)]
        flip = np.s_[:, :: steps[0], :: steps[1]]
        block_size = 1 if planes[0].size < MIN_HALVED_PIXEL_COUNT else 2
        shape = planes.shape[1], planes.shape[2]
        window = tuple(_get_whole_blocks(shape[axis], steps[axis], block_size) for axis in range(2))
        small = _normalise_planes(_reduce_planes(planes[:, *window], block_size))
        session = get_session(NETWORK, **{IMAGE_TENSOR: IMAGE_SPEC})
        prediction = np.ascontiguousarray(predict_structure(session, small[flip])[flip])
        logits = blur_planes(prediction[:1], LOGIT_SIGMA)[0]
        return StructureMaps(logits, prediction[1:], shape, window)

    def upsample(self, plane: Floats) -> Floats:
        """Return `plane`, which is like `logits`, at the image's pixels. A crop only shifts it."""
        (rows, columns), (height, width) = self.window, self.shape
        resized = cv2.resize(plane, (columns.stop - columns.start, rows.stop - rows.start))
        borders = rows.start, height - rows.stop, columns.start, width - columns.stop
        return np.asarray(cv2.copyMakeBorder(resized, *borders, cv2.BORDER_REPLICATE))

    def compute_embedding_means(self, runs: Runs) -> Floats:
        """Return (labels, dimensions): the embedding of each region, from its runs' midpoints."""
        sums = np.zeros((int(runs.labels.max()) + 1, len(self.embedding) + 1), np.float32)
        _add_midpoint_samples(runs.starts, runs.labels, *runs.shape, self.embedding, sums)
        return np.divide(sums[:, :-1], np.maximum(sums[:, -1:], 1))


def _get_direction(plane: Floats, axis: int) -> int:
    """Return 1 if `plane` rises on the whole along `axis`, and otherwise -1."""
    profile: Array = cv2.reduce(plane, 1 - axis, cv2.REDUCE_SUM).ravel()
    return 1 if (profile - profile[::-1]) @ np.arange(len(profile)) >= 0 else -1


def _get_whole_blocks(length: int, step: int, block_size: int) -> slice:
    """Return the range of whole blocks. They start from the end if `step` is -1."""
    remainder = length % block_size if length > block_size else 0
    return slice(0, length - remainder) if step > 0 else slice(remainder, length)


def _reduce_planes(planes: Planes, block_size: int) -> Planes:
    """Return the means of square blocks, in at most MAX_BAND_COUNT bands."""
    size = [max(length // block_size, 1) for length in planes.shape[:0:-1]]
    small = np.stack([cv2.resize(plane, size) for plane in planes])
    if len(small) <= MAX_BAND_COUNT:
        return small
    return np.stack([group.mean(axis=0) for group in np.array_split(small, MAX_BAND_COUNT)])


def _normalise_planes(planes: Planes) -> Planes:
    """Raise the contrast of a faint image, and the brightness of a dark one."""
    planes.clip(MIN_VALUE, out=planes)
    planes -= min(float(planes.min()), 0)
    means, deviations = np.array([cv2.meanStdDev(plane) for plane in planes]).reshape(-1, 2).T
    mean, deviation = float(means.mean()), float(np.sqrt(np.mean(deviations**2)))
    if (gain := compute_gain(deviation, MIN_DEVIATION)) > 1:
        offsets = means.astype(np.float32)[:, None, None]
        planes = np.maximum(gain * (planes - offsets) + offsets, 0)
    gamma = compute_gamma(mean, TARGET_BRIGHTNESS, MIN_GAMMA)
    return planes if gamma == 1 else planes**gamma


@kernel
def _add_midpoint_samples(
    starts: Ints, labels: Ints, height: int, width: int, planes: Planes, sums: Floats
) -> None:
    """Add each run's length to the last column of `sums`, and its weighted sample to the others."""
    row_scale, column_scale, y = planes.shape[1] / height, planes.shape[2] / width, 0
    for run in range(len(labels)):
        y += starts[run] == (y + 1) * width
        length, label = np.float32(starts[run + 1] - starts[run]), np.uint32(labels[run])
        row = np.uint32((y + 0.5) * row_scale)
        column = np.uint32((starts[run] - y * width + length / 2) * column_scale)
        for band in range(len(planes)):
            sums[label, band] += length * planes[band, row, column]
        sums[label, len(planes)] += length
