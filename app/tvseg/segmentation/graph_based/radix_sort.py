"""A stable radix sort of keys by two digits."""

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.jit import inline

U32 = np.uint32

DIGIT_BITS = 10
DIGIT_COUNT = 1 << DIGIT_BITS


def allocate_sort_space(key_count: int) -> Array:
    """Return the scratch space of `compute_order`: cursors, then indices, for each digit."""
    return np.empty((2, DIGIT_COUNT + key_count), U32)


@inline
def compute_order(keys: Array, shift: int, space: Array) -> Array:
    """Return the indices that sort `keys` by their two digits above the lowest `shift` bits."""
    low_cursors, by_low_digit = space[0], space[0, DIGIT_COUNT:]
    high_cursors, order = space[1], space[1, DIGIT_COUNT:]
    low_shift, high_shift, mask = U32(shift), U32(shift + DIGIT_BITS), U32(DIGIT_COUNT - 1)
    for digit in range(DIGIT_COUNT):
        low_cursors[digit] = high_cursors[digit] = 0
    for index in range(len(keys)):
        key = keys[index]
        low_cursors[key >> low_shift & mask] += 1
        high_cursors[key >> high_shift & mask] += 1
    low_total = high_total = U32(0)
    for digit in range(DIGIT_COUNT):
        low_total, low_cursors[digit] = U32(low_total + low_cursors[digit]), low_total
        high_total, high_cursors[digit] = U32(high_total + high_cursors[digit]), high_total
    for index in range(len(keys)):
        _append(by_low_digit, low_cursors, keys[index] >> low_shift & mask, U32(index))
    for index in range(len(keys)):
        item = by_low_digit[index]
        _append(order, high_cursors, keys[item] >> high_shift & mask, item)
    return order[: len(keys)]


@inline
def _append(output: Array, cursors: Array, digit: U32, item: U32) -> None:
    cursor = cursors[digit]
    cursors[digit] = cursor + U32(1)
    output[cursor] = item
