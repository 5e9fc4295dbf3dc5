"""The adjacency list of each region."""

from itertools import pairwise

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.runs import Runs


def find_edges(runs: Runs) -> Array:
    """Return `first << 32 | second`, sorted, for each ordered pair of labels that share a side."""
    first, second = runs.find_neighbours(include_corners=False).astype(np.int64).T
    edges = np.sort(np.concatenate([first << 32 | second, second << 32 | first]))
    return edges[np.diff(edges, prepend=0) > 0]


def list_neighbours(edges: Array, labels: Array) -> list[list[int]]:
    """Return the sorted neighbours of each of the consecutive `labels`."""
    if not len(labels):
        return []
    offsets = np.searchsorted(edges, np.arange(labels[0], labels[-1] + 2, dtype=np.int64) << 32)
    neighbours = (edges[offsets[0] : offsets[-1]] & 0xFFFFFFFF).tolist()
    return [neighbours[start:stop] for start, stop in pairwise((offsets - offsets[0]).tolist())]
