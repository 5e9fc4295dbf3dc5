"""The region adjacency graph, with the pixel pairs of each edge."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Labels, Shape
from tvseg.core.jit import kernel


@dataclass(frozen=True)
class RegionGraph:
    edges: Ints
    """(edges, 2): each pair of adjacent regions once, the lower label first."""

    pixel_pairs: Ints
    """(pixel pairs, 2): flat indices of adjacent pixels, ordered as the labels of their edge."""

    starts: Ints
    """(edges + 1,): edge e has `pixel_pairs[starts[e] : starts[e + 1]]`."""

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    def compute_side_means(self, plane: Floats) -> Floats:
        """Return (2, edges): the mean of `plane` along each side of each edge's boundary."""
        prefix_sums = np.empty((len(self.pixel_pairs) + 1, 2))
        means = np.empty((2, len(self.edges)), np.float32)
        _average_sides(self.pixel_pairs, self.starts, plane.ravel(), prefix_sums, means)
        return means

    def compute_coarse_means(self, pixels: Floats, shape: Shape) -> Floats:
        """Return (bands, edges): the mean of `pixels`, (rows, columns, bands), along each boundary.

        `pixels` is smooth, and covers the label map of `shape` at a lower resolution.
        """
        rows, columns = (
            ((np.arange(length) + 0.5) * (coarse_length / length)).astype(np.uint32)
            for length, coarse_length in zip(shape, pixels.shape[:2], strict=True)
        )
        sums = np.zeros((len(self.edges), pixels.shape[2]), np.float32)
        _add_coarse_samples(self.pixel_pairs, self.starts, rows, columns, pixels, sums)
        return np.divide(sums.T, 2 * self.lengths.astype(np.float32), order="C")


def build_region_graph(labels: Labels) -> RegionGraph:
    """Connect regions that share a pixel side, or a corner between two masked pixels."""
    flat, node_count = labels.ravel(), int(labels.max()) + 1
    pixel_pairs = np.empty((_count_label_changes(labels) + 1, 2), np.int32)
    pixel_pairs = pixel_pairs[: _list_pixel_pairs(labels, pixel_pairs)]
    if not labels.all():
        pixel_pairs = np.concatenate([pixel_pairs, *_find_corner_pairs(labels)], dtype=np.int32)
    pixel_pairs = pixel_pairs[: _orient_pairs(pixel_pairs, flat)]
    by_higher = _sort_by_label(pixel_pairs, flat, 1, np.zeros(node_count + 1, np.int32))
    pixel_pairs = _sort_by_label(by_higher, flat, 0, np.zeros(node_count + 1, np.int32))
    starts = np.empty(len(pixel_pairs) + 1, np.int32)
    starts = starts[: _find_starts(pixel_pairs, flat, starts) + 1]
    return RegionGraph(flat.take(pixel_pairs.take(starts[:-1], axis=0)), pixel_pairs, starts)


def _find_corner_pairs(labels: Labels) -> Iterator[Array]:
    width, masked = labels.shape[1], labels == 0
    for side, here, there in ((1, np.s_[:-1], np.s_[1:]), (-1, np.s_[1:], np.s_[:-1])):
        differ = labels[:-1, here] != labels[1:, there]
        rows, columns = np.nonzero(differ & masked[:-1, there] & masked[1:, here])
        pixels = rows * width + columns + (side < 0)
        yield np.stack([pixels, pixels + width + side], axis=1)


@kernel
def _count_label_changes(labels: Labels) -> int:
    flat, width, count = labels.reshape(labels.size), labels.shape[1], 0
    right, below = flat[1:], flat[width:]
    for pixel in range(len(right)):
        count += flat[pixel] != right[pixel]
    for pixel in range(len(below)):
        count += flat[pixel] != below[pixel]
    return count


@kernel
def _list_pixel_pairs(labels: Labels, pixel_pairs: Ints) -> int:
    (height, width), flat, count = labels.shape, labels.reshape(labels.size), 0
    for y in range(height):
        for step, stop in ((1, width - 1), (width, width if y + 1 < height else 0)):
            here, there = flat[y * width :], flat[y * width + step :]
            for x in range(stop):  # Branchless compaction.
                pixel_pairs[np.uint32(count), 0] = y * width + x
                pixel_pairs[np.uint32(count), 1] = y * width + x + step
                count += here[x] != there[x]
    return count


@kernel
def _orient_pairs(pixel_pairs: Ints, flat: Ints) -> int:
    """Put the lower label first, drop pairs with a masked pixel, and return the new count."""
    count = 0
    for index in range(len(pixel_pairs)):
        first, second = pixel_pairs[index, 0], pixel_pairs[index, 1]
        swap = flat[first] > flat[second]
        pixel_pairs[count, 0], pixel_pairs[count, 1] = (
            second if swap else first,
            first if swap else second,
        )
        count += min(flat[first], flat[second]) != 0
    return count


@kernel
def _sort_by_label(pixel_pairs: Ints, flat: Ints, side: int, offsets: Ints) -> Ints:
    """Return `pixel_pairs` after a stable counting sort by the label in column `side`."""
    result = np.empty(pixel_pairs.shape, np.int32)
    for index in range(len(pixel_pairs)):
        offsets[flat[pixel_pairs[index, side]] + 1] += 1
    for label in range(1, len(offsets)):
        offsets[label] += offsets[label - 1]
    for index in range(len(pixel_pairs)):
        label = flat[pixel_pairs[index, side]]
        offset = offsets[label]
        result[offset, 0], result[offset, 1] = pixel_pairs[index, 0], pixel_pairs[index, 1]
        offsets[label] = offset + 1
    return result


@kernel
def _find_starts(pixel_pairs: Ints, flat: Ints, starts: Ints) -> int:
    edge_count, lower, higher = 0, np.int32(0), np.int32(0)
    for index in range(len(pixel_pairs)):
        first, second = flat[pixel_pairs[index, 0]], flat[pixel_pairs[index, 1]]
        starts[edge_count] = index
        edge_count += (first != lower) | (second != higher)
        lower, higher = first, second
    starts[edge_count] = len(pixel_pairs)
    return edge_count


@kernel
def _average_sides(
    pixel_pairs: Ints, starts: Ints, values: Floats, prefix_sums: Array, means: Floats
) -> None:
    """Use prefix sums: a loop over each short boundary would end in a branch miss."""
    prefix_sums[0, 0] = prefix_sums[0, 1] = first = second = 0.0
    for index in range(len(pixel_pairs)):
        first += values[np.uint32(pixel_pairs[index, 0])]
        second += values[np.uint32(pixel_pairs[index, 1])]
        prefix_sums[index + 1, 0], prefix_sums[index + 1, 1] = first, second
    for edge in range(len(starts) - 1):
        start, stop = np.uint32(starts[edge]), np.uint32(starts[edge + 1])
        for side in range(2):
            means[side, edge] = (prefix_sums[stop, side] - prefix_sums[start, side]) / (
                stop - start
            )


@kernel
def _add_coarse_samples(
    pixel_pairs: Ints, starts: Ints, rows: Array, columns: Array, pixels: Floats, sums: Floats
) -> None:
    width = np.uint32(len(columns))
    for edge in range(len(sums)):
        for index in range(np.uint32(starts[edge]), np.uint32(starts[edge + 1])):
            first, second = np.uint32(pixel_pairs[index, 0]), np.uint32(pixel_pairs[index, 1])
            y, x = rows[first // width], columns[first % width]
            v, u = rows[second // width], columns[second % width]
            for band in range(np.uint32(sums.shape[1])):
                sums[edge, band] += pixels[y, x, band] + pixels[v, u, band]
