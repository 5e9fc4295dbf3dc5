"""Approximations of the logarithm and the exponential that kernels inline and vectorise."""

import numpy as np

from tvseg.core.jit import vector_inline

F32 = np.float32
MANTISSA_BITS, EXPONENT_BIAS = 23, 127
LOG_2 = F32(np.log(2))
LOG_POLYNOMIAL = F32(0.10969), F32(-0.72916), F32(2.11263), F32(-1.49316)
"""Approximates the logarithm on 1..2. Highest power first."""

MIN_DECAY_BASE = F32(0.3)
"""Keeps results, and their products, far above the subnormal range."""


@vector_inline
def approximate_log(value: F32) -> F32:
    """Return the logarithm of a positive `value`, to within 0.002."""
    bits = F32(value).view(np.int32)
    exponent = np.int32((bits >> MANTISSA_BITS) - EXPONENT_BIAS)
    mantissa = np.int32(bits - (exponent << MANTISSA_BITS)).view(F32)
    a, b, c, d = LOG_POLYNOMIAL
    return F32(exponent) * LOG_2 + ((a * mantissa + b) * mantissa + c) * mantissa + d


@vector_inline
def approximate_decay(value: F32) -> F32:
    """Return exp(-`value`) for `value` >= 0, to within 0.02, as (1 - `value` / 16) ** 16."""
    result = max(F32(1) - value * F32(1 / 16), MIN_DECAY_BASE)
    for _ in range(4):
        result *= result
    return result
