"""Quantiles by sorting, which is vectorised. NumPy's own are slower, and import masked arrays."""

import numpy as np

from tvseg.core.arrays import Array


def compute_quantile(values: Array, fraction: float) -> float:
    """Return `np.quantile(values, fraction)` of at least one finite value."""
    rank, remainder = divmod(fraction * (values.size - 1), 1)
    nearest = np.sort(values, axis=None)[int(rank) : int(rank) + 2]
    return float(np.interp(remainder, range(len(nearest)), nearest))
