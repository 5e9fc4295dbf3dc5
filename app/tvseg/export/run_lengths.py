"""Runs grouped by region, for formats that store one run-length mask per region."""

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.runs import Runs
from tvseg.measurement.grouping import sort_by_label


def group_runs_by_label(runs: Runs, region_count: int) -> tuple[Array, Array, Array]:
    """Return the flat start and stop of each run, sorted by label, and each label's offset.

    Label `n` has the runs from `offsets[n]` to `offsets[n + 1]`. A run that continues on the next
    row is concatenated with its continuation.
    """
    first_runs = np.flatnonzero(np.diff(runs.labels, prepend=-1))
    bounds = np.append(runs.starts[first_runs], runs.starts[-1]).astype(np.int64)
    order, offsets = sort_by_label(runs.labels[first_runs], region_count)
    return bounds[order], bounds[order + 1], offsets
