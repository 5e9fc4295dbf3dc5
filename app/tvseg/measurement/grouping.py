"""Grouping runs by label."""

import numpy as np

from tvseg.core.arrays import Array, Ints


def sort_by_label(labels: Ints, region_count: int) -> tuple[Array, Array]:
    """Return the indices that sort `labels` stably, and each label's offset into them.

    Label `n`, from 0, has the indices from `offsets[n]` to `offsets[n + 1]`.
    """
    # Sorting packed (label, index) keys is several times faster than a stable argsort.
    keys = np.sort(labels.astype(np.int64) << 32 | np.arange(len(labels)))
    return keys & 0xFFFFFFFF, np.searchsorted(keys, np.arange(region_count + 2) << 32)
