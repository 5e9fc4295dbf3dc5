"""Run-length encoding of a label map by rows. There are far fewer runs than pixels.

Where a condition is unpredictable, the kernels are branchless: they always store a result, and
advance the output index only if the condition holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Labels, Planes, Shape
from tvseg.core.jit import inline, kernel
from tvseg.core.threads import map_row_blocks
from tvseg.core.union_find import find

U32 = np.uint32  # An unsigned index skips Numba's wraparound check for negative indices.
MAX_PAIRS_PER_RUN = 3


@dataclass(frozen=True)
class Runs:
    shape: Shape

    starts: Ints
    """(run count + 1,): the flat index of each run's first pixel, then the pixel count."""

    labels: Ints
    """(run count,): the label of each run."""

    @staticmethod
    def from_labels(label_map: Labels) -> Runs:
        flat, (height, width) = label_map.ravel(), label_map.shape

        def encode_rows(top: int, bottom: int) -> tuple[Ints, Ints]:
            capacity = _count_changes(flat[top * width : bottom * width]) + bottom - top + 1
            starts = np.empty(capacity, np.int32)
            starts = starts[: _list_starts(label_map, top, bottom, starts)]
            labels = np.empty_like(starts)
            apply_lookup_table(starts, flat, labels)
            return starts, labels

        starts, labels = zip(*map_row_blocks(encode_rows, height, width), strict=True)
        all_starts = np.concatenate([*starts, [flat.size]], dtype=np.int32)
        return Runs((height, width), all_starts, _concatenate(labels))

    def to_labels(self) -> Labels:
        label_map = np.empty(self.shape, np.int32)

        def decode_rows(top: int, bottom: int) -> None:
            first, stop = self._find_first_runs(top, bottom)
            label_map[top:bottom] = 0
            _decode_runs(self.starts[first : stop + 1], self.labels[first:stop], label_map.ravel())

        map_row_blocks(decode_rows, *self.shape)
        return label_map

    def compact_labels(self) -> tuple[Runs, Ints]:
        """Return runs labelled from 1 without gaps, and the sorted labels that those replace."""
        labels, indices = np.unique(np.append(self.labels, np.int32(0)), return_inverse=True)
        return replace(self, labels=indices[:-1].astype(np.int32)), labels[1:]

    def label_components(self, include_corners: bool = True) -> Runs:
        """Label the components of each non-zero label, from 1 in raster order.

        They are 8-connected with `include_corners`, and 4-connected without.
        """
        labels = np.arange(len(self.labels), dtype=np.int32)
        _number_components(self.find_connections(include_corners), self.labels, labels)
        return replace(self, labels=labels)

    def find_connections(self, include_corners: bool = True) -> Ints:
        """Return (n, 2) indices of connected runs of one non-zero label, in consecutive rows."""
        return self._find_adjacent_runs(True, include_corners)

    def find_neighbours(self, include_corners: bool = True) -> Ints:
        """Return (n, 2) labels of adjacent regions, with duplicates.

        Regions are adjacent if they share a pixel side or, with `include_corners`, a corner
        between two masked pixels.
        """
        pairs = self._find_adjacent_runs(False, include_corners)
        apply_lookup_table(pairs.ravel(), self.labels, pairs.ravel())
        return pairs

    def compute_areas(self) -> Ints:
        return self.compute_sums(np.empty((0, *self.shape), np.float32))[:, 0].astype(np.int32)

    def compute_sums(self, planes: Planes) -> Array:
        """Return (max label + 1, bands + 1): each label's sum over each band, then its area."""
        sums = np.zeros((int(self.labels.max()) + 1, len(planes) + 1))
        _accumulate_sums(
            self.starts, self.labels, planes.reshape(len(planes), self.starts[-1]), sums
        )
        return sums

    def _find_adjacent_runs(self, same_label: bool, include_corners: bool) -> Ints:
        """Return (n, 2) indices of unmasked runs.

        With `same_label`, the 8-connected runs of one label; otherwise the runs of different
        labels that are adjacent as `find_neighbours` defines it.
        """

        def list_pairs(top: int, bottom: int) -> Ints:
            above, first, stop = self._find_first_runs(max(top - 1, 0), top, bottom)
            pairs = np.empty((MAX_PAIRS_PER_RUN * (stop - above), 2), np.int32)
            runs, rule = (above, first, stop), (same_label, include_corners)
            count = _list_adjacent_runs(
                self.starts, self.labels, self.shape[1], *runs, *rule, pairs
            )
            return pairs[:count]

        return _concatenate(map_row_blocks(list_pairs, *self.shape))

    def _find_first_runs(self, *rows: int) -> list[int]:
        """Return the index of the first run of each of `rows`."""
        return self.starts.searchsorted(np.array(rows, np.int32) * self.shape[1]).tolist()


def _concatenate(parts: Sequence[Ints]) -> Ints:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


@kernel
def apply_lookup_table(indices: Ints, lookup_table: Ints, result: Ints) -> None:
    """Store `lookup_table[indices]` in `result`, which may be `indices`, with no int64 copy."""
    for index in range(len(indices)):
        result[index] = lookup_table[U32(indices[index])]


@kernel
def _count_changes(flat: Ints) -> int:
    shifted, count = flat[1:], 0
    for pixel in range(len(shifted)):
        count += flat[pixel] != shifted[pixel]
    return count


@kernel
def _list_starts(labels: Labels, top: int, bottom: int, starts: Ints) -> int:
    width, count = labels.shape[1], 0
    for y in range(top, bottom):
        previous = labels[y, 0] - 1
        for x in range(width):
            starts[U32(count)] = y * width + x
            count += labels[y, x] != previous
            previous = labels[y, x]
    return count


@kernel
def _decode_runs(starts: Ints, labels: Ints, flat: Ints) -> None:
    """Store the label difference at each run start, then take the prefix sum."""
    current = 0
    for run in range(len(labels)):
        flat[U32(starts[run])], current = labels[run] - current, labels[run]
    current, pixels = 0, flat[starts[0] : starts[-1]]
    for pixel in range(len(pixels)):
        current += pixels[pixel]
        pixels[pixel] = current


@inline
def _append_if(pairs: Ints, count: int, first: int, second: int, condition: bool) -> int:
    pairs[U32(count), 0], pairs[U32(count), 1] = first, second
    return count + condition


@kernel
def _list_adjacent_runs(
    starts: Ints,
    labels: Ints,
    width: int,
    above: int,
    run: int,
    stop: int,
    same_label: bool,
    include_corners: bool,
    pairs: Ints,
) -> int:
    """Fill `pairs` for `Runs._find_adjacent_runs`, and return their count.

    The rows have the runs `run:stop`, and the row above them starts with the run `above`.
    """
    count = 0
    for row_end in range(starts[run] + width, starts[stop] + 1, width):
        left = run
        while row_end == width and starts[run] < width:  # The first row has none above it.
            run += 1
        while starts[U32(run)] < row_end:  # Sweep two consecutive rows together.
            upper, lower = labels[U32(above)], labels[U32(run)]
            upper_end, lower_end = starts[U32(above + 1)] + width, starts[U32(run + 1)]
            condition = ((upper == lower) == same_label) & (upper != 0) & (lower != 0)
            count = _append_if(pairs, count, above, run, condition)
            corner = (upper_end == lower_end) & (lower_end < row_end) & include_corners
            upper_next, lower_next = labels[U32(above + 1)], labels[U32(run + corner)]
            if same_label:
                count = _append_if(pairs, count, above, run + 1, corner & (upper == lower_next))
                count = _append_if(pairs, count, above + 1, run, corner & (upper_next == lower))
            elif corner & (((upper | lower_next) == 0) | ((upper_next | lower) == 0)):
                is_descending = upper != 0
                count = _append_if(
                    pairs, count, above + 1 - is_descending, run + is_descending, True
                )
            above += upper_end <= lower_end
            run += lower_end <= upper_end
        for index in range(left, left if same_label else run - 1):
            condition = (labels[U32(index)] != 0) & (labels[U32(index + 1)] != 0)
            count = _append_if(pairs, count, index, index + 1, condition)
    return count


@kernel
def _number_components(pairs: Ints, labels: Ints, parent: Ints) -> None:
    """Overwrite `parent` with component labels. A parent is labelled before its children."""
    for index in range(len(pairs)):
        above, below = U32(pairs[index, 0]), U32(pairs[index, 1])
        first, second = find(parent, parent[above]), find(parent, parent[below])
        parent[U32(max(first, second))] = parent[above] = parent[below] = min(first, second)
    count = 0
    for run in range(len(parent)):
        root = parent[run] == run
        count += root & (labels[run] != 0)
        parent[run] = (count if root else parent[U32(parent[run])]) * (labels[run] != 0)


@kernel
def _accumulate_sums(starts: Ints, labels: Ints, values: Floats, sums: Array) -> None:
    bands = len(values)
    for band in range(0, bands, 3):  # Three bands per pass: each run end is a branch miss.
        second, third = min(band + 1, bands - 1), min(band + 2, bands - 1)
        for run in range(len(labels)):
            label = U32(labels[run])
            a, b, c = sums[label, band], sums[label, second], sums[label, third]
            for pixel in range(U32(starts[run]), U32(starts[run + 1])):
                a += values[band, pixel]
                b += values[second, pixel]
                c += values[third, pixel]
            sums[label, band], sums[label, second], sums[label, third] = a, b, c
    for run in range(len(labels)):
        sums[U32(labels[run]), bands] += starts[run + 1] - starts[run]
