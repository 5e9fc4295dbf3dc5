"""Aligning region boundaries with image edges by weighted voting, with the topology preserved."""

import cv2
import numpy as np

from tvseg.core.arrays import Array, Ints, Labels
from tvseg.core.jit import inline, kernel
from tvseg.core.threads import MIN_PIXELS_PER_THREAD, parallel_map

U64 = np.uint64
Label = np.int32
GUIDE_BANDS = 3
VOTER_OFFSETS = np.array(
    [(y, x) for y in range(-2, 3) for x in range(-2, 3) if 0 < y * y + x * x <= 4]
)
BLOCK_ROWS = 64
NEIGHBOUR_OFFSETS = np.array([(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)])
HALF_WEIGHT_DISTANCE = 24
MAX_VOTE_WEIGHT = 4096
VOTE_WEIGHTS = (
    MAX_VOTE_WEIGHT / (1 + (np.arange(255 * GUIDE_BANDS + 1) / HALF_WEIGHT_DISTANCE) ** 2)
).astype(np.int32)
"""The weight of a vote, by the L1 colour distance between the voter and the boundary pixel."""


def convert_to_guide(pixels: Array) -> Array:
    """Convert uint8 (height, width, bands) to GUIDE_BANDS, so that the kernel's loop unrolls."""
    bands = pixels.shape[2]
    if bands == GUIDE_BANDS:
        return pixels
    if bands == 1:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    groups = np.array_split(
        pixels if bands > GUIDE_BANDS else pixels[..., [0, 1, 1]], GUIDE_BANDS, axis=2
    )
    return np.stack([group.mean(axis=2, dtype=np.float32).astype(np.uint8) for group in groups], 2)


def refine_boundaries(labels: Labels, guide: Array, regions: Labels | None = None) -> None:
    """Relabel the boundary pixels of `labels` in place, by votes of similar pixels in `guide`.

    With `regions`, a coarser label map, only the pixels on its boundaries are visited.
    """
    visited = labels if regions is None else regions
    height, width = labels.shape

    def refine_blocks(tops: range) -> None:
        is_boundary, columns = np.empty(width, np.bool_), np.empty(width + 1, np.int32)
        for top in tops:
            _refine_rows(
                labels, visited, guide, top, min(top + BLOCK_ROWS, height), is_boundary, columns
            )

    for start_row in (0, BLOCK_ROWS):  # The blocks of one pass are independent.
        tops = range(start_row, height, 2 * BLOCK_ROWS)
        group = -(-MIN_PIXELS_PER_THREAD // (BLOCK_ROWS * width))
        parallel_map(
            refine_blocks, [tops[start : start + group] for start in range(0, len(tops), group)]
        )


@kernel
def _refine_rows(
    labels: Labels,
    regions: Labels,
    guide: Array,
    top: int,
    bottom: int,
    is_boundary: Array,
    columns: Ints,
) -> None:
    height, width = labels.shape
    flat, colours = labels.reshape(labels.size), guide.reshape(labels.size, GUIDE_BANDS)
    for y in range(top, bottom):
        above, row, below = regions[max(y - 1, 0)], regions[y], regions[min(y + 1, height - 1)]
        for x in range(width):
            is_boundary[x] = (row[x] != above[x]) | (row[x] != below[x])
        for x in range(width - 1):
            is_boundary[x] |= row[x] != row[x + 1]
        for x in range(width - 1):
            is_boundary[x + 1] |= row[x] != row[x + 1]
        count = 0
        for x in range(width):  # Branchless compaction.
            columns[U64(count)] = x
            count += is_boundary[x]
        above, row, below = labels[max(y - 1, 0)], labels[y], labels[min(y + 1, height - 1)]
        for x in columns[:count]:
            own, first, second = row[x], np.int32(0), np.int32(0)
            for label in (above[x], below[x], row[max(x - 1, 0)], row[min(x + 1, width - 1)]):
                is_candidate = (label != own) & (label != 0) & (label != first)
                first, second = (
                    (label if is_candidate else first),
                    (first if is_candidate else second),
                )
            if first and own:
                selected = _select_label(flat, colours, width, y * width + x, first, second)
                if selected != own and _is_simple_point(labels, y, x):
                    row[x] = selected


@inline
def _select_label(
    labels: Ints, guide: Array, width: int, pixel: int, first: Label, second: Label
) -> Label:
    """Return the label with most votes: the pixel's own, `first`, or `second` (0 if absent)."""
    own, own_votes, first_votes, second_votes = labels[U64(pixel)], 0, 0, 0
    for index in range(len(VOTER_OFFSETS)):
        # At the image border this wraps to another row, whose labels are rarely candidates.
        offset = pixel + VOTER_OFFSETS[index, 0] * width + VOTER_OFFSETS[index, 1]
        voter, difference = U64(min(max(offset, 0), len(labels) - 1)), np.int64(0)
        for band in range(GUIDE_BANDS):
            difference += abs(np.int64(guide[voter, band]) - np.int64(guide[U64(pixel), band]))
        label, vote = labels[voter], VOTE_WEIGHTS[U64(difference)]
        own_votes += vote * (label == own)
        first_votes += vote * (label == first)
        second_votes += vote * (label == second)
    if second and second_votes > first_votes:
        first, first_votes = second, second_votes
    return first if first_votes > own_votes else own


@inline
def _is_simple_point(labels: Labels, y: int, x: int) -> bool:
    """Return whether the 8 neighbours form at most three arcs, one with the pixel's own label.

    Those arcs remain adjacent without the centre pixel, so relabelling it disconnects no union of
    regions, and every cut of a hierarchy remains connected.
    """
    transition_count, own_count, previous = 0, 0, np.int32(0)
    for index in range(-1, len(NEIGHBOUR_OFFSETS)):
        row, column = y + NEIGHBOUR_OFFSETS[index, 0], x + NEIGHBOUR_OFFSETS[index, 1]
        inside = 0 <= row < labels.shape[0] and 0 <= column < labels.shape[1]
        label = labels[row, column] if inside else np.int32(0)
        transition_count += (label != previous) & (index >= 0)
        own_count += label == labels[y, x]
        previous = label
    return transition_count <= 3 and own_count > 0
