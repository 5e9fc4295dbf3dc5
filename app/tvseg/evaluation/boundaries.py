"""Boundary precision and recall of one segmentation, accumulated over its ground truths."""

from dataclasses import dataclass
from math import ceil

import cv2
import numpy as np

from tvseg.core.arrays import Array, Labels, Mask
from tvseg.evaluation.boundary_maps import find_thin_boundaries
from tvseg.evaluation.boundary_matching import BoundaryPoints, match_boundaries
from tvseg.evaluation.ground_truth import PreparedGroundTruth, remove_mask_border

WITHIN_TWO_PIXELS = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class BoundaryMatch:
    """The result for one ground truth. The masks index every `stride`-th predicted pixel."""

    matched: Mask
    scored: Mask
    stride: int
    true_count: int
    nearby_count: int
    """The ground-truth pixels within two pixels of a predicted boundary."""


class BoundaryScorer:
    """Memory does not grow with the number of ground truths: `add_match` keeps only counts."""

    def __init__(self, labels: Labels, valid: Mask | None) -> None:
        boundaries = remove_mask_border(find_thin_boundaries(labels), valid)
        self._points = BoundaryPoints.from_mask(boundaries)
        self._nearby = cv2.dilate(boundaries.astype(np.uint8), WITHIN_TWO_PIXELS)
        self._matched, self._scored = np.zeros((2, len(self._points)), bool)
        self._recall_counts = np.zeros(4, np.int64)
        self.max_stride = 1

    def match_truth(self, truth: PreparedGroundTruth) -> BoundaryMatch:
        """Thread-safe."""
        true_points = truth.boundary_points
        matched, stride = match_boundaries(self._points, true_points)
        scored = np.ones_like(matched)
        if truth.uncertain is not None:
            scored = matched | ~truth.uncertain[self._points.y[::stride], self._points.x[::stride]]
        nearby_count = int(self._nearby[true_points.y, true_points.x].sum())
        return BoundaryMatch(matched, scored, stride, len(true_points), nearby_count)

    def add_match(self, match: BoundaryMatch) -> dict[str, float]:
        """Accumulate `match`, and return the scores against its ground truth alone."""
        stride = match.stride
        self._matched[::stride] |= match.matched
        self._scored[::stride] |= match.scored
        self.max_stride = max(self.max_stride, stride)
        matched, scored = stride * match.matched.sum(), stride * match.scored.sum()
        sampled_true_count = stride * ceil(match.true_count / stride)
        recall_counts = np.array(
            [matched, sampled_true_count, match.nearby_count, match.true_count]
        )
        self._recall_counts += recall_counts
        return _compute_all_scores(np.array([matched, scored, *recall_counts]))

    def get_counts(self) -> Array:
        """Return the matched and total predicted pixels, then the matched and total true pixels.

        A predicted pixel is matched if any ground truth matched it.
        """
        stride = self.max_stride
        predicted = [stride * mask[::stride].sum() for mask in (self._matched, self._scored)]
        return np.array([*predicted, *self._recall_counts[:2]])

    def get_scores(self) -> dict[str, float]:
        return _compute_all_scores(np.append(self.get_counts(), self._recall_counts[2:]))


def compute_boundary_scores(counts: Array) -> dict[str, Array]:
    """Return precision, recall and F from (..., 4) counts, ordered as `get_counts` orders them."""
    precision = _divide_counts(counts[..., 0], counts[..., 1])
    recall = _divide_counts(counts[..., 2], counts[..., 3])
    f = 2 * precision * recall / np.maximum(precision + recall, np.finfo(float).tiny)
    return {"boundary_precision": precision, "boundary_recall": recall, "boundary_f": f}


def _compute_all_scores(counts: Array) -> dict[str, float]:
    scores = compute_boundary_scores(counts) | {"boundary_recall_2px": _divide_counts(*counts[4:])}
    return {name: float(value) for name, value in scores.items()}


def _divide_counts(count: Array, total: Array) -> Array:
    """0 / 0 is 1, so that two maps without boundaries agree."""
    return np.where(total > 0, count / np.maximum(total, 1), 1.0)
