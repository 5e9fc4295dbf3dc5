"""Edges between regions, in two parallel arrays."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.jit import inline

U32 = np.uint32
U64 = np.uint64

HASH_BITS = 10
HASH_MULTIPLIER = U64(2**64 / ((1 + 5**0.5) / 2)) | U64(1)


class EdgeList(NamedTuple):
    keys: Array

    pairs: Array
    """A node of each of the two regions, by `pack_pair`."""

    def take(self, indices: Array) -> EdgeList:
        return EdgeList(self.keys[indices], self.pairs[indices])

    def copy_first(self, count: int) -> EdgeList:
        return EdgeList(self.keys[:count].copy(), self.pairs[:count].copy())


def allocate_edges(count: int) -> EdgeList:
    return EdgeList(np.empty(count, U32), np.empty(count, U64))


def concatenate_edges(parts: Iterable[EdgeList]) -> EdgeList:
    return EdgeList(*map(np.concatenate, zip(*parts, strict=True)))


def allocate_pair_cache() -> Array:
    """Return the direct-mapped cache of `is_new_pair`."""
    return np.zeros(1 << HASH_BITS, U64)


@inline
def pack_pair(first: U32, second: U32) -> U64:
    return U64(first) << U64(32) | U64(second)


@inline
def unpack_pair(pair: U64) -> tuple[U32, U32]:
    return U32(pair >> U64(32)), U32(pair)


@inline
def is_new_pair(cache: Array, first: U32, second: U32) -> bool:
    """Return False if the nodes are equal, or were the arguments of a recent call."""
    pair = pack_pair(min(first, second), max(first, second))
    slot = pair * HASH_MULTIPLIER >> U64(64 - HASH_BITS)
    previous, cache[slot] = cache[slot], pair
    return bool((previous != pair) & (first != second))


@inline
def append_edge_if(edges: EdgeList, count: U64, key: U32, pair: U64, condition: bool) -> U64:
    """Return the new count. It always stores the edge, and so needs no branch."""
    edges.keys[count], edges.pairs[count] = key, pair
    return count + U64(condition)
