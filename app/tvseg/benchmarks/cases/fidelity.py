"""Quality metrics of label maps, reported next to their timings."""

from collections.abc import Callable

import numpy as np

from tvseg.benchmarks.cases.case import Metrics, Sample
from tvseg.core.arrays import Array
from tvseg.evaluation.comparison import compare_segmentation
from tvseg.evaluation.ground_truth import PreparedGroundTruth


def score_against_ground_truth(*scores: str) -> Callable[[Sample, Array], Metrics]:
    """Return a function that counts regions, and computes `scores` if there is ground truth."""

    def compute_quality(sample: Sample, labels: Array) -> Metrics:
        metrics = {"regions": float(np.count_nonzero(np.bincount(labels.ravel())))}
        if not sample.truths:
            return metrics
        needs_boundaries = any(name.startswith("boundary") for name in scores)
        computed = compare_segmentation(
            labels.astype(np.int32), sample.truths, needs_boundaries
        ).scores
        return metrics | {name: computed[name] for name in scores}

    return compute_quality


def compute_agreement(ours: Array, baseline: Array) -> Metrics:
    """Return our covering of the baseline's regions: 1 for the same partition."""
    truth = PreparedGroundTruth(baseline.astype(np.int32))
    return {"agreement": compare_segmentation(ours, [truth], boundaries=False).scores["covering"]}
