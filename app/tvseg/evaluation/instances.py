"""Detection scores of instances (Caicedo et al. 2019). Label 0 is background in both maps."""

import numpy as np

from tvseg.core.arrays import Array
from tvseg.evaluation.contingency import ContingencyTable

IOU_THRESHOLDS = np.arange(50, 100, 5) / 100


def count_instance_matches(table: ContingencyTable) -> Array:
    """Return (thresholds, 3): true positives, false positives and false negatives."""
    union = (
        table.predicted_areas[table.predicted_labels]
        + table.true_areas[table.true_labels]
        - table.overlaps
    )
    iou = table.overlaps / union
    is_match = (iou >= IOU_THRESHOLDS[0]) & (table.predicted_labels != 0) & (table.true_labels != 0)
    true_positives = (iou[is_match] >= IOU_THRESHOLDS[:, None]).sum(1)
    # Matches are unique, except that two exact halves of an instance both have an IoU of 0.5.
    for labels in table.predicted_labels[is_match], table.true_labels[is_match]:
        true_positives[0] -= np.count_nonzero(np.bincount(labels) > 1)
    predicted_count = np.count_nonzero(table.predicted_areas[1:])
    true_count = np.count_nonzero(table.true_areas[1:])
    errors = predicted_count - true_positives, true_count - true_positives
    return np.column_stack([true_positives, *errors])


def compute_instance_curves(counts: Array) -> tuple[Array, Array]:
    """Return F1 and TP / (TP + FP + FN) at each threshold. Both are 1 without any instance."""
    totals = counts.sum(1)
    precision = np.where(totals > 0, counts[:, 0] / totals.clip(1), 1)
    return 2 * precision / (1 + precision), precision


def compute_instance_scores(counts: Array) -> dict[str, float]:
    f1, precision = compute_instance_curves(counts)
    return {"instance_f1": float(f1[0]), "average_precision": float(precision.mean())}
