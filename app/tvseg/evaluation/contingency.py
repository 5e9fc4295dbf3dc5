"""The contingency table of two label maps, in time linear in the pixel count."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tvseg.core.arrays import Array, Ints
from tvseg.core.jit import kernel


@dataclass(frozen=True)
class ContingencyTable:
    """One entry for each pair of a predicted and a ground-truth region that intersect."""

    predicted_labels: Ints
    true_labels: Ints

    overlaps: Ints
    """The area of the intersection."""

    @cached_property
    def predicted_areas(self) -> Array:
        """The area of each predicted region, by label."""
        return np.bincount(self.predicted_labels, self.overlaps)

    @cached_property
    def true_areas(self) -> Array:
        """The area of each ground-truth region, by label."""
        return np.bincount(self.true_labels, self.overlaps)


def compute_contingency_table(labels: Ints, truth: Ints) -> ContingencyTable:
    """Count the label pairs of two arrays of one shape, as `compact_labels` returns them."""
    if labels.shape != truth.shape:
        raise ValueError(f"The shapes differ: labels {labels.shape}, truth {truth.shape}")
    labels, truth = labels.ravel(), truth.ravel()
    bounds = np.empty(len(labels) + 1, np.int32)
    run_count = _list_runs(labels, truth, bounds)  # There are far fewer runs than pixels.
    starts = bounds[:run_count]
    lengths = bounds[1 : run_count + 1] - starts
    labels, truth = labels.take(starts), truth.take(starts)
    last_run = np.full(int(labels.max()) + 1, -1, np.int32)
    entry_index = np.full(int(truth.max()) + 1, -1, np.int32)
    table = np.empty((3, run_count), np.int32)
    count = _sum_runs(labels, truth, lengths, last_run, np.empty_like(labels), entry_index, table)
    return ContingencyTable(*table[:, :count])


def compact_labels(labels: Array) -> Ints:
    """Return the same regions as int32 labels from 0 to at most `labels.size`. 0 stays 0."""
    if np.can_cast(labels.dtype, np.int32):
        labels = np.require(labels, np.int32, ["C", "W"])
        if labels.view(np.uint32).max() <= labels.size:  # Negative labels become large.
            return labels
    flat = labels.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))  # Sort runs, not pixels.
    ranks = np.unique(flat[starts], return_inverse=True)[1].astype(np.int32) + 1
    ranks[flat[starts] == 0] = 0
    return ranks.repeat(np.diff(starts, append=len(flat))).reshape(labels.shape)


@kernel
def _list_runs(labels: Ints, truth: Ints, bounds: Ints) -> int:
    run_count, previous_pair = 0, -1
    for pixel in range(len(labels)):
        pair = np.int64(labels[pixel]) << 32 | truth[pixel]
        bounds[np.uint64(run_count)] = pixel
        run_count += pair != previous_pair  # Branchless.
        previous_pair = pair
    bounds[run_count] = len(labels)
    return run_count


@kernel
def _sum_runs(
    labels: Ints,
    truth: Ints,
    lengths: Ints,
    last_run: Ints,
    previous_run: Ints,
    entry_index: Ints,
    table: Ints,
) -> int:
    """Link the runs of each label into a list and traverse it, which needs no sort or hash."""
    for run in range(len(labels)):
        previous_run[run] = last_run[labels[run]]
        last_run[labels[run]] = run
    entry_count = 0
    for label in range(len(last_run)):
        first_entry, run = entry_count, last_run[label]
        while run >= 0:
            true_label = truth[run]
            if entry_index[true_label] < first_entry:
                entry_index[true_label] = entry_count
                table[0, entry_count], table[1, entry_count] = label, true_label
                table[2, entry_count] = 0
                entry_count += 1
            table[2, entry_index[true_label]] += lengths[run]
            run = previous_run[run]
    return entry_count
