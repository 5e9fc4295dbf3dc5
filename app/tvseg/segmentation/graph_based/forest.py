"""Regions as disjoint sets of nodes, each with a size and a threshold at its root."""

from typing import NamedTuple

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.jit import inline

U32 = np.uint32
U64 = np.uint64

RECORD = np.dtype([("size", U32), ("threshold", U32)], align=True)
SHARED = U32(1 << 31)
"""The sign bit of a threshold marks a shared region: one that depends on more than one tile."""


class Forest(NamedTuple):
    parent: Array

    records: Array
    """One `RECORD` for each node, and a spare one that absorbs the stores of branchless code."""


def create_forest(node_count: int, threshold: int) -> Forest:
    """Return `node_count` regions of size 1."""
    records = np.full(node_count + 1, np.array((1, threshold), RECORD).view(U64))
    return Forest(np.arange(node_count, dtype=U32), records.view(RECORD))


@inline
def find_root(parent: Array, node: U32) -> U32:
    """Trees are shallow, so two unconditional steps usually reach the root."""
    root = parent[parent[node]]
    while parent[root] != root:
        root = parent[root]
    return root


@inline
def find_ancestor(parent: Array, node: U32) -> U32:
    """Return a distant ancestor of `node`, usually its root. It needs no branch."""
    return U32(parent[parent[parent[node]]])


@inline
def union_by_size(forest: Forest, first: U32, second: U32) -> tuple[U32, U32]:
    """Unite two roots. Return the record of their union, and its size. Equal roots stay as they
    are, and give the spare record: a test for them would be an unpredictable branch."""
    parent, records = forest
    first_size, second_size = records[first]["size"], records[second]["size"]
    parent[first] = parent[second] = root = first if first_size >= second_size else second
    record = root if first != second else U32(len(parent))
    size = records[record]["size"] = U32(first_size + second_size)
    return record, size
