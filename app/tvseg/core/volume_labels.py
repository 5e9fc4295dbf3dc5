"""Operations on (slices, height, width) label volumes."""

from collections.abc import Iterator

import numpy as np

from tvseg.core.arrays import Array, Ints
from tvseg.core.jit import kernel
from tvseg.core.union_find import union


def label_volume_components(labels: Ints) -> Ints:
    """Label the 26-connected components of each non-zero label, from 1 in raster order."""
    padded = np.pad(labels, 1)
    offsets = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ padded.strides // padded.itemsize
    components = np.arange(padded.size, dtype=np.int32)
    _number_components(padded.ravel(), offsets[offsets < 0], components)
    return components.reshape(padded.shape)[1:-1, 1:-1, 1:-1].copy()


def iter_boundary_faces(labels: Ints) -> Iterator[tuple[Array, Array]]:
    """Yield the flat indices of the voxels on both sides of each face between two regions.

    The faces come one slice and one axis at a time, which bounds the memory.
    """
    (_, height, width), flat = labels.shape, labels.ravel()
    for start in range(0, flat.size, height * width):
        for step, length in (1, width), (width, height), (height * width, len(labels)):
            after = flat[start + step : start + step + height * width]
            before = flat[start : start + len(after)]
            indices = start + np.flatnonzero((before != after) & (before > 0) & (after > 0))
            indices = indices[indices // step % length < length - 1]
            yield indices, indices + step


def list_volume_edges(labels: Ints) -> Ints:
    """Return the (n, 2) labels of the regions that share a face, with duplicates."""
    flat = labels.ravel()
    keys = [
        np.unique(flat[first].astype(np.int64) << 32 | flat[second])
        for first, second in iter_boundary_faces(labels)
    ]
    return np.concatenate(keys).view(np.int32).reshape(-1, 2)


@kernel
def _number_components(labels: Ints, earlier_offsets: Array, parent: Ints) -> None:
    """Overwrite `parent` with component labels. A parent is labelled before its children."""
    for voxel in range(len(labels)):
        if labels[voxel] != 0:
            for offset in earlier_offsets:
                other = voxel + offset
                if labels[other] == labels[voxel] and parent[other] != parent[voxel]:
                    union(parent, voxel, other)
    count = 0
    for voxel in range(len(labels)):
        if labels[voxel] == 0:
            parent[voxel] = 0
        elif parent[voxel] == voxel:
            count += 1
            parent[voxel] = count
        else:
            parent[voxel] = parent[parent[voxel]]
