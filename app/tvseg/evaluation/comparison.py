"""All scores of one segmentation against its ground truths."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import batched
from statistics import fmean

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.threads import parallel_map
from tvseg.evaluation.boundaries import BoundaryScorer
from tvseg.evaluation.contingency import compact_labels
from tvseg.evaluation.ground_truth import PreparedGroundTruth
from tvseg.evaluation.instances import compute_instance_scores, count_instance_matches
from tvseg.evaluation.regions import compute_region_scores

BATCH_PIXELS = 2_000_000


@dataclass
class Comparison:
    scores: dict[str, float] = field(default_factory=dict)
    per_truth: list[dict[str, float]] = field(default_factory=list)

    pixel_counts: list[int] = field(default_factory=list)
    """The scored pixels of each ground truth."""

    covered_areas: list[Array] = field(default_factory=list)
    """`RegionScores.covered_areas` of each ground truth, if requested."""

    instance_counts: Array | int = 0
    """The sum of `count_instance_matches` over the ground truths."""

    boundary_counts: Array | None = None
    """See `BoundaryScorer.get_counts`."""

    boundary_stride: int = 1


def get_batch_size(pixel_count: int) -> int:
    """Return how many ground truths of `pixel_count` pixels are in memory at a time."""
    return max(1, BATCH_PIXELS // pixel_count)


def compare_segmentation(
    labels: Array,
    truths: Iterable[PreparedGroundTruth],
    boundaries: bool = True,
    keep_covered_areas: bool = False,
) -> Comparison:
    """Score (height, width) `labels` against at least one ground truth of that shape.

    The `truths` must share one `valid` mask. They are consumed in batches, and not retained.
    """
    labels, result, scorer = compact_labels(labels), Comparison(), None
    for batch in batched(truths, get_batch_size(labels.size), strict=False):
        batch_scores = [_add_region_scores(result, labels, t, keep_covered_areas) for t in batch]
        if boundaries:
            scorer = scorer or BoundaryScorer(labels, batch[0].valid)
            matches = parallel_map(scorer.match_truth, batch)
            for scores, match in zip(batch_scores, matches, strict=True):
                scores |= scorer.add_match(match)
        del batch  # Free it before the next is decoded.
    for name in result.per_truth[0]:
        weights = result.pixel_counts if name == "covering" else None
        result.scores[name] = fmean([scores[name] for scores in result.per_truth], weights)
    result.scores |= compute_instance_scores(np.asarray(result.instance_counts))
    if scorer:
        result.scores |= scorer.get_scores()
        result.boundary_counts, result.boundary_stride = scorer.get_counts(), scorer.max_stride
    return result


def _add_region_scores(
    result: Comparison, labels: Array, truth: PreparedGroundTruth, keep_covered_areas: bool
) -> dict[str, float]:
    """Append the scores against `truth` to `result`, and return them."""
    table = truth.compute_contingency_table(labels)
    regions, instance_counts = compute_region_scores(table), count_instance_matches(table)
    result.per_truth.append(regions.scores | compute_instance_scores(instance_counts))
    result.pixel_counts.append(regions.pixel_count)
    result.instance_counts = result.instance_counts + instance_counts
    if keep_covered_areas:
        result.covered_areas.append(regions.covered_areas)
    return result.per_truth[-1]
