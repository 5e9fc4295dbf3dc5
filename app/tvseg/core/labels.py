"""Operations on label maps.

A canonical label map has the labels 1..N without gaps, 0 for masked pixels, and one 8-connected
component per label.
"""

import numpy as np

from tvseg.core.arrays import Array, Ints, Labels, Planes
from tvseg.core.jit import kernel
from tvseg.core.runs import Runs, apply_lookup_table
from tvseg.core.threads import map_row_blocks
from tvseg.core.volume_labels import label_volume_components


def label_components(labels: Labels) -> Labels:
    """Label the 8-connected components of each non-zero label, from 1 in raster order.

    Those of a (slices, height, width) volume are 26-connected.
    """
    if labels.ndim == 3:
        return label_volume_components(labels)
    return Runs.from_labels(labels).label_components().to_labels()


def intersect_labels(labels: Labels, other: Labels) -> Labels:
    """Label the 8-connected components on which both maps are constant and `labels` is not 0."""
    is_start = np.zeros(labels.size + 1, bool)
    is_start[Runs.from_labels(labels).starts] = is_start[Runs.from_labels(other).starts] = True
    starts = np.flatnonzero(is_start).astype(np.int32)
    first, second = labels.take(starts[:-1]), other.take(starts[:-1])
    compact = np.unique(first.astype(np.int64) << 32 | second, return_inverse=True)[1] + 1
    runs = Runs((len(labels), labels.shape[1]), starts, (compact * (first != 0)).astype(np.int32))
    return runs.label_components().to_labels()


def renumber_labels(labels: Labels) -> Labels:
    """Renumber the positive labels from 1 in raster order, without gaps. 0 stays 0."""
    lookup_table = np.zeros(int(labels.max()) + 1, np.int32)
    _number_by_first_pixel(labels.ravel(), lookup_table)
    return map_labels(labels, lookup_table)


def map_labels(labels: Labels, lookup_table: Ints) -> Labels:
    """Return `lookup_table[labels]`."""
    result = np.empty_like(labels)

    def map_rows(top: int, bottom: int) -> None:
        apply_lookup_table(labels[top:bottom].ravel(), lookup_table, result[top:bottom].ravel())

    map_row_blocks(map_rows, *labels.shape)
    return result


def compute_areas(labels: Labels) -> Ints:
    """Return the pixel count of each label from 0 to the maximum."""
    return Runs.from_labels(labels).compute_areas()


def compute_region_sums(labels: Labels, planes: Planes) -> Array:
    """Return (max label + 1, bands + 1): each label's sum over each band, then its area."""
    return Runs.from_labels(labels).compute_sums(planes)


@kernel
def _number_by_first_pixel(labels: Ints, lookup_table: Ints) -> None:
    count = 0
    for label in labels:
        if lookup_table[label] == 0 and label != 0:
            count += 1
            lookup_table[label] = count
