"""Edge weights as integer keys, which sort like the weights.

A key is the bits of the float32 `weight + WEIGHT_OFFSET`, with the lowest bit cleared. Its top bits
are its stage, which thus covers a quarter of an octave. Stage 0 holds only the weight 0.
"""

import numpy as np

from tvseg.core.jit import inline

F32 = np.float32
U32 = np.uint32

STAGE_COUNT = 100
STAGE_SHIFT = 21
FIRST_STAGE = (int(F32(2**-14).view(U32)) >> STAGE_SHIFT) - 1
ZERO_KEY = ((FIRST_STAGE + 1) << STAGE_SHIFT) - 2
ABSENT_KEY = (FIRST_STAGE + STAGE_COUNT) << STAGE_SHIFT
WEIGHT_OFFSET = U32(ZERO_KEY).view(F32)


@inline
def encode_weight(weight: F32) -> U32:
    """Return the key of `weight`, which is clipped at about 1,800; `ABSENT_KEY` for NaN."""
    bits = F32(weight + WEIGHT_OFFSET).view(U32)
    return U32(min(bits, U32(ABSENT_KEY - 2 if weight == weight else ABSENT_KEY)) & ~U32(1))


@inline
def compute_threshold(key: U32, slack: F32) -> U32:
    """Return `key` with `slack` added to its weight. It is odd, so it always exceeds `key`."""
    return U32(F32(U32(key).view(F32) + slack).view(U32) | U32(1))


@inline
def get_stage(key: U32) -> U32:
    return U32((key >> U32(STAGE_SHIFT)) - U32(FIRST_STAGE))


@inline
def get_lowest_key(stage: int) -> U32:
    return U32((FIRST_STAGE + stage) << STAGE_SHIFT)
