"""Disjoint sets stored as an array of parent indices, for use inside kernels."""

from tvseg.core.arrays import Ints
from tvseg.core.jit import inline


@inline
def find(parent: Ints, node: int) -> int:
    """Return the root of the set that contains `node`, with path halving."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@inline
def union(parent: Ints, first: int, second: int) -> bool:
    """Unite two sets under the lower root. Return False if they were already one set."""
    first, second = find(parent, first), find(parent, second)
    parent[max(first, second)] = min(first, second)
    return first != second
