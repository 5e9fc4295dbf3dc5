"""What a tile contributes to the stitch, besides its labels."""

from dataclasses import dataclass, field, replace

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Labels, Mask
from tvseg.core.hierarchy import compute_leaf_labels
from tvseg.core.labels import compute_areas, label_components, map_labels
from tvseg.core.tiles import Window
from tvseg.segmentation.maps.features import MapFeatures
from tvseg.segmentation.maps.graph import MapGraph
from tvseg.segmentation.stitching.reduction import Agglomerator

MIN_INSTANCE_FRACTION = 0.25
"""Two tiles may disagree on the boundary of an object, which leaves a part under this fraction."""


def _make_empty() -> Array:
    return np.empty(0, np.int32)


@dataclass(frozen=True)
class TileGraph:
    """Only integers and arrays, so that it can be stored without pickle.

    The arrays named `border` hold the tile's top row, bottom row, left column and right column.
    """

    label_count: int
    border_labels: Ints

    border_links: Mask
    """Whether the pixel's leaf or object continues in the adjacent pixel of the next tile."""

    areas: Ints = field(default_factory=_make_empty)
    min_areas: Ints = field(default_factory=_make_empty)
    """For instances, by label from 1: one whose parts have less area in total is removed."""

    merges: Ints = field(default_factory=_make_empty)
    levels: Floats = field(default_factory=_make_empty)

    # The pending `MapGraph`, if the method agglomerates.
    border_nodes: Ints = field(default_factory=_make_empty)
    border_cues: Floats = field(default_factory=_make_empty)
    region_sums: Floats = field(default_factory=_make_empty)
    ends: Ints = field(default_factory=_make_empty)
    edge_sums: Floats = field(default_factory=_make_empty)
    contacts: Ints = field(default_factory=_make_empty)

    def repeat_border(self, length: int) -> TileGraph:
        """Return the graph of a larger tile, whose `length` border pixels all equal the first."""
        arrays = {name: each for name, each in vars(self).items() if name.startswith("border")}
        return replace(self, **{name: each[:1].repeat(length, 0) for name, each in arrays.items()})


def crop_labels(labels: Labels, core: Window) -> tuple[Labels, TileGraph]:
    """Return the connected components of `labels` within `core`, and their links to the halo."""
    cropped = labels[core]
    components = label_components(np.ascontiguousarray(cropped))
    rows, columns = core
    outside = [
        labels[rows.start - 1, columns] if rows.start else np.zeros_like(cropped[0]),
        labels[rows.stop, columns] if rows.stop < len(labels) else np.zeros_like(cropped[0]),
        labels[rows, columns.start - 1] if columns.start else np.zeros_like(cropped[:, 0]),
        labels[rows, columns.stop] if columns.stop < labels.shape[1] else cropped[:, 0] * 0,
    ]
    links = _get_border(cropped) == np.concatenate(outside)
    return components, TileGraph(int(components.max()), _get_border(components), links)


def crop_instances(labels: Labels, core: Window, min_size: int) -> tuple[Labels, TileGraph]:
    """Apply `crop_labels`, and record the area that each object must keep after the stitch."""
    components, tile_graph = crop_labels(labels, core)
    objects = np.zeros(tile_graph.label_count + 1, np.int32)
    objects[components] = labels[core]
    min_areas = (MIN_INSTANCE_FRACTION * compute_areas(labels)[objects[1:]]).astype(np.int32)
    areas = compute_areas(components)[1:]
    return components, replace(tile_graph, areas=areas, min_areas=min_areas.clip(min_size))


def agglomerate_tile(
    features: MapFeatures,
    valid: Mask | None,
    core: Window,
    agglomerator: Agglomerator,
    leaf_level: float,
) -> tuple[Labels, TileGraph]:
    """Segment the `core` of `features`. The labels include the final merges up to `leaf_level`."""
    all_leaves = features.oversegment(valid)
    leaves, tile_graph = crop_labels(all_leaves, core)
    planes, contrasts, cues = (
        np.ascontiguousarray(stack[:, *core])
        for stack in (features.planes, features.contrasts, features.cues)
    )
    graph = MapGraph.from_leaves(leaves, MapFeatures(planes, contrasts, cues))
    has_halo = [
        has_pixels
        for axis, length in zip(core, all_leaves.shape, strict=True)
        for has_pixels in (axis.start > 0, axis.stop < length)
    ]
    is_open = np.repeat(has_halo, np.repeat(leaves.shape[::-1], 2))
    reduction = agglomerator.reduce(graph, tile_graph.border_labels[is_open])
    is_applied = reduction.levels <= leaf_level
    lookup_table = compute_leaf_labels(reduction.merges[is_applied], tile_graph.label_count)
    return map_labels(leaves, lookup_table), TileGraph(
        int(lookup_table.max()),
        lookup_table[tile_graph.border_labels],
        tile_graph.border_links,
        merges=lookup_table[reduction.merges[~is_applied]],
        levels=reduction.levels[~is_applied],
        border_nodes=reduction.lookup_table[tile_graph.border_labels],
        border_cues=_get_border(cues.transpose(1, 2, 0)),
        region_sums=reduction.graph.region_sums,
        ends=reduction.graph.ends,
        edge_sums=reduction.graph.edge_sums,
        contacts=lookup_table[reduction.graph.contacts],
    )


def _get_border(pixels: Array) -> Array:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
