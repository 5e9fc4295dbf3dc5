"""The standard simulated user of interactive segmentation (Xu and others, 2016)."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array, Mask
from tvseg.selection.geometry import Box, Point

VOID_LABEL = 255
"""Marks the pixels that are not scored, as in PASCAL VOC and GrabCut."""


def iter_objects(labels: Array) -> Iterator[tuple[Mask, Mask]]:
    """Yield the mask of each non-zero label of a ground truth, and the mask of scored pixels.

    VOID_LABEL is an object if it is the only one, or if the label before it is in use.
    """
    values = set(np.unique(labels).tolist()) - {0}
    has_void = len(values) > 1 and VOID_LABEL - 1 not in values
    is_scored = labels != VOID_LABEL if has_void else np.ones(labels.shape, bool)
    for value in sorted(values - {VOID_LABEL} if has_void else values):
        yield labels == value, is_scored


def simulate_clicks(
    select: Callable[[tuple[Point, ...]], Mask],
    truth: Mask,
    is_scored: Mask,
    rng: Generator | None = None,
) -> Iterator[float]:
    """Click the centre of the largest error, and yield the IoU, for as long as there is an error.

    `select` returns the mask for all points so far. `rng` makes the clicks imprecise.
    """
    points: tuple[Point, ...] = ()
    mask = np.zeros_like(truth)
    while point := find_next_point(mask, truth, is_scored, rng):
        points += (point,)
        mask = select(points)
        yield compute_iou(mask, truth, is_scored)


def compute_iou(mask: Mask, truth: Mask, is_scored: Mask) -> float:
    union = np.count_nonzero((mask | truth) & is_scored)
    return float(np.count_nonzero(mask & truth & is_scored) / union)


def find_next_point(
    mask: Mask, truth: Mask, is_scored: Mask, rng: Generator | None = None
) -> Point | None:
    """Return the wrong pixel that is furthest from the boundary of its kind of error.

    With `rng`, return a random one that is at least half as far.
    """
    best_point, best_distance = None, 0.0
    for is_foreground in False, True:
        errors = (mask != truth) & (truth == is_foreground) & is_scored
        if not (box := Box.from_mask(errors)).area:
            continue
        padded = np.pad(errors[box.slices], 1).view(np.uint8)
        distances = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
        if (distance := float(distances.max())) > best_distance:
            best_distance, offset = distance, distances.argmax()
            if rng:
                offset = rng.choice(np.flatnonzero(distances >= distance / 2))
            row, column = divmod(int(offset), distances.shape[1])
            best_point = Point(box.x_min + column, box.y_min + row, is_foreground)
    return best_point
