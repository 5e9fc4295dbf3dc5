"""Postprocessing of instances, where label 0 is the background and nothing merges."""

import numpy as np

from tvseg.core.arrays import Labels, Mask, Shape
from tvseg.core.labels import compute_areas, label_components, map_labels, renumber_labels
from tvseg.segmentation.cells.resampling import resample_labels


def postprocess_instances(
    labels: Labels, shape: Shape, valid: Mask | None, connected: bool, min_size: int
) -> Labels:
    """Resample `labels` to `shape`, apply `valid`, and remove the instances under `min_size`."""
    if labels.shape != shape:
        labels = resample_labels(labels, np.ones(labels.shape, np.float32), shape)
    if valid is not None:
        labels = labels * valid
    labels = label_components(labels) if connected else renumber_labels(labels)
    return remove_small_instances(labels, min_size)


def remove_small_instances(labels: Labels, min_size: int) -> Labels:
    """Return `labels`, which are consecutive, without the instances under `min_size` pixels."""
    if min_size <= 1:
        return labels
    is_kept = compute_areas(labels) >= min_size
    is_kept[0] = False
    return map_labels(labels, np.cumsum(is_kept, dtype=np.int32) * is_kept)
