"""From log odds to the leaves that change side, without islands, specks and small holes."""

import numpy as np

from tvseg.core.arrays import Floats, Ints, Mask
from tvseg.core.hierarchy import compute_leaf_labels
from tvseg.selection.index import SegmentationIndex
from tvseg.selection.query import Query

MIN_COMPONENT_FRACTION = 0.03
"""Of the area of the object. A smaller part or hole is kept only if it holds a point."""


def choose_changes(query: Query, log_odds: Floats, *, prunes_fragments: bool = False) -> Mask:
    """Return whether each leaf changes side, given the `log_odds` that it is on the object.

    `prunes_fragments` also removes the parts that lose their connection to the foreground points.
    """
    index, scores = query.index, np.where(query.is_allowed, query.sign * log_odds, -np.inf)
    seed = int(scores.argmax() if query.kind == "box" else query.same_leaves[-1])
    is_changed = scores > 0
    is_changed[seed] = True
    if query.kind != "box":  # The mask changes only around the point.
        is_changed &= find_connected_leaves(index, is_changed, seed)

    is_selected = (is_changed | query.is_done) == query.is_foreground
    components = _label_components(index, is_selected)
    areas = np.bincount(components, index.areas)
    is_removable = areas < MIN_COMPONENT_FRACTION * index.areas[is_selected].sum()
    if prunes_fragments and is_selected[query.opposite_leaves].all():
        is_removable[components[is_selected]] = True
    is_touched = np.zeros_like(is_removable)
    is_border = np.logical_or(*is_changed.take(index.edges.T))
    is_touched[components.take(index.edges.compress(is_border, axis=0))] = True
    is_removable[components[[seed, *query.same_leaves, *query.opposite_leaves]]] = False
    is_removable[components[~is_selected & (index.border_lengths > 0)]] = False  # Not holes.
    is_flipped = (is_removable & is_touched)[components]
    return (is_changed ^ is_flipped) & query.is_allowed


def find_connected_leaves(index: SegmentationIndex, sides: Mask, seed: int) -> Mask:
    """Return the leaves that a path with the same value of `sides` connects to `seed`."""
    components = _label_components(index, sides)
    return components == components[seed]


def _label_components(index: SegmentationIndex, sides: Mask) -> Ints:
    is_internal = np.equal(*sides.take(index.edges.T))
    return compute_leaf_labels(index.edges.compress(is_internal, axis=0), len(sides) - 1)
