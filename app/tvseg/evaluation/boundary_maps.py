"""One-pixel-wide boundaries of a label map, identical to the `Boundaries` of BSDS500."""

from functools import cache

import numpy as np

from tvseg.core.arrays import Array, Ints, Labels, Mask
from tvseg.core.jit import kernel

NEIGHBOURS = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)])
"""(dy, dx), anticlockwise from the east."""

SUBITERATION_COUNT = 2


def find_thin_boundaries(labels: Labels) -> Mask:
    return thin_mask(find_boundaries(labels))


def find_boundaries(labels: Array) -> Mask:
    """Return the pixels that differ from their right, lower or lower right neighbour."""
    boundaries = np.zeros(labels.shape, np.bool_)
    np.not_equal(labels[:-1], labels[1:], out=boundaries[:-1])
    boundaries[:, :-1] |= labels[:, :-1] != labels[:, 1:]
    boundaries[:-1, :-1] |= labels[:-1, :-1] != labels[1:, 1:]
    return boundaries


def thin_mask(mask: Mask) -> Mask:
    """Apply Guo and Hall's thinning (1989), as MATLAB's `bwmorph(mask, "thin", inf)` does."""
    padded = np.pad(mask, 1)
    queue = np.flatnonzero(padded).astype(np.int32)
    offsets = (NEIGHBOURS @ (padded.shape[1], 1)).astype(np.int32)
    pixels = padded.ravel().view(np.uint8)
    visits_left = pixels * np.uint8(SUBITERATION_COUNT)
    _thin_pixels(pixels, offsets, _get_deletion_table(), queue, visits_left, np.empty_like(queue))
    return padded[1:-1, 1:-1]


@cache
def _get_deletion_table() -> Array:
    """Return (2, 256): whether each subiteration deletes a pixel, by its neighbours' bits."""
    x = (np.arange(256) >> np.arange(9)[:, None] % 8 & 1).astype(np.bool_)
    side, corner, next_side = x[0:8:2], x[1:8:2], x[2:9:2]
    has_one_crossing = (~side & (corner | next_side)).sum(0) == 1
    neighbour_count = np.minimum((side | corner).sum(0), (corner | next_side).sum(0))
    is_simple = has_one_crossing & (neighbour_count >= 2) & (neighbour_count <= 3)
    is_protected = [(x[1] | x[2] | ~x[7]) & x[0], (x[5] | x[6] | ~x[3]) & x[4]]
    return is_simple & ~np.array(is_protected)


@kernel
def _thin_pixels(
    pixels: Array, offsets: Ints, is_deleted: Array, queue: Ints, visits_left: Array, deleted: Ints
) -> None:
    """A pixel is visited again only in the two subiterations after a neighbour is deleted."""
    queue_size, subiteration = len(queue), 0
    while queue_size:
        next_size = deleted_count = 0
        for index in range(queue_size):
            pixel, neighbourhood = queue[index], 0
            for bit in range(8):
                neighbourhood |= pixels[np.uint32(pixel + offsets[bit])] << bit
            visits_left[pixel] -= 1
            if is_deleted[subiteration, neighbourhood]:
                deleted[deleted_count] = pixel
                deleted_count += 1
            elif visits_left[pixel]:
                queue[next_size] = pixel
                next_size += 1
        for index in range(deleted_count):
            pixels[deleted[index]] = 0
        for index in range(deleted_count):
            for offset in offsets:
                pixel = deleted[index] + offset
                if pixels[pixel]:
                    if not visits_left[pixel]:
                        queue[next_size] = pixel
                        next_size += 1
                    visits_left[pixel] = SUBITERATION_COUNT
        queue_size, subiteration = next_size, 1 - subiteration
