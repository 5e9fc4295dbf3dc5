"""Joining the graphs of all tiles, one row of tiles at a time, into merges between their labels.

A label is global here: its value in the tile plus the label counts of all earlier tiles.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Mask, Shape
from tvseg.core.hierarchy import compute_leaf_labels
from tvseg.segmentation.maps.graph import MapGraph
from tvseg.segmentation.stitching.reduction import Agglomerator
from tvseg.segmentation.stitching.tile_graph import TileGraph

MIN_LINK_FRACTION = 0.5
"""Two objects are one if they are linked along this fraction of the shorter of their sides."""

Merges = tuple[Ints, Floats]
"""(n, 2) global labels, and the level of each pair."""


class Side(NamedTuple):
    """The pixels along one side of a tile, or of a row of tiles."""

    labels: Ints
    links: Mask
    nodes: Ints
    cues: Floats


@dataclass(frozen=True)
class OffsetTile:
    """A tile whose labels become global when `label_offset` is added."""

    graph: TileGraph
    shape: Shape
    label_offset: int

    def get_sides(self, node_offset: int = 0) -> list[Side]:
        """Return the top, bottom, left and right sides."""
        graph, (height, width) = self.graph, self.shape
        labels = np.where(graph.border_labels, graph.border_labels + self.label_offset, 0)
        arrays = labels, graph.border_links, graph.border_nodes + node_offset, graph.border_cues
        parts = (np.split(array, np.cumsum([width, width, height])) for array in arrays)
        return [Side(*side) for side in zip(*parts, strict=True)]


def link_overlaps(rows: Iterable[Sequence[OffsetTile]]) -> Iterator[Merges]:
    """Yield the pairs of labels that either of their tiles saw as one object, at level 0."""
    above = None
    for row in rows:
        first, second, above = _pair_sides([tile.get_sides() for tile in row], above)
        pairs = np.stack([first.labels, second.labels], axis=1)
        labels, lengths = np.unique(pairs, return_counts=True)
        is_linked = (first.links | second.links) & pairs.all(axis=1)
        links, counts = np.unique(pairs[is_linked], axis=0, return_counts=True)
        shorter_lengths = lengths[np.searchsorted(labels, links)].min(axis=1)
        links = links[counts >= MIN_LINK_FRACTION * shorter_lengths]
        yield links, np.zeros(len(links), np.float32)


def agglomerate_rows(
    rows: Iterable[Sequence[OffsetTile]], row_count: int, agglomerator: Agglomerator
) -> Iterator[Merges]:
    """Yield all merges. Only the graph that is pending at the last row's bottom is held."""
    parts: list[MapGraph] = []
    above = None
    for row_index, row in enumerate(rows):
        sides = []
        for tile in row:
            graph, offset = tile.graph, tile.label_offset
            node_offset = sum(len(part.region_sums) for part in parts)
            ends, contacts = graph.ends + node_offset, graph.contacts + offset
            parts.append(MapGraph(graph.region_sums, ends, graph.edge_sums, contacts))
            sides.append(tile.get_sides(node_offset))
            yield graph.merges + offset, graph.levels
        first, second, above = _pair_sides(sides, above)
        links, lookup_table, joined = _join_graphs(parts, first, second)
        yield links, np.zeros(len(links), np.float32)
        nodes = lookup_table[above.nodes]
        is_open = (above.labels > 0) & (row_index + 1 < row_count)
        reduction = agglomerator.reduce(joined, nodes[is_open])
        yield reduction.merges, reduction.levels
        parts, above = [reduction.graph], above._replace(nodes=reduction.lookup_table[nodes])


def _pair_sides(row: Sequence[Sequence[Side]], above: Side | None) -> tuple[Side, Side, Side]:
    """Return both sides of all seams within `row` and above it, then the bottom of `row`."""
    tops, bottoms, lefts, rights = (list(sides) for sides in zip(*row, strict=True))
    empty = Side(*(array[:0] for array in tops[0]))
    first = _concatenate_sides([*rights[:-1], above or empty])
    second = _concatenate_sides([*lefts[1:], *(tops if above else [empty])])
    return first, second, _concatenate_sides(bottoms)


def _concatenate_sides(sides: Sequence[Side]) -> Side:
    return Side(*map(np.concatenate, zip(*sides, strict=True)))


def _join_graphs(parts: list[MapGraph], first: Side, second: Side) -> tuple[Ints, Ints, MapGraph]:
    """Connect `parts` by the pixel pairs of a seam, and reunite the leaves that it split.

    Return the labels of those leaves, the lookup table to the new nodes, and the new graph.
    """
    is_valid = (first.labels > 0) & (second.labels > 0)
    ends = np.stack([first.nodes, second.nodes], axis=1)[is_valid]
    contacts = np.stack([first.labels, second.labels], axis=1)[is_valid]
    cues: Array = (first.cues + second.cues)[is_valid] / 2
    seam = MapGraph(parts[0].region_sums[:0], ends, np.insert(cues, 0, 1, axis=1), contacts)
    graph, is_linked = MapGraph.from_parts([*parts, seam]), (first.links & second.links)[is_valid]
    lookup_table = compute_leaf_labels(ends[is_linked], len(graph.region_sums) - 1)
    return np.unique(contacts[is_linked], axis=0), lookup_table, graph.contract(lookup_table)
