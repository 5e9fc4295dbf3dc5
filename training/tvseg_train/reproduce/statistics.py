"""Paired bootstrap confidence intervals over the images of a data set."""

from dataclasses import dataclass

import numpy as np

from tvseg.core.arrays import Array
from tvseg.evaluation.regions import LOWER_IS_BETTER
from tvseg_train.reproduce.study import Scores

RESAMPLE_COUNT = 2000


@dataclass(frozen=True)
class Estimate:
    """A point estimate with its 95% confidence interval."""

    value: float
    low: float
    high: float

    @staticmethod
    def from_resamples(values: Array) -> Estimate:
        """`values` holds the statistic of the data set, then that of each resample."""
        low, high = np.percentile(values[1:], [2.5, 97.5])
        return Estimate(float(values[0]), float(low), float(high))

    def __str__(self) -> str:
        return f"{self.value:+.4f} ({self.low:+.4f}, {self.high:+.4f})"


def resample_scores(scores: Scores, score: str) -> Array:
    """Return the (1 + RESAMPLE_COUNT, settings) means of `score`. Row 0 is the data set itself.

    Lists of equal length get the same resamples, which pairs them.
    """
    count = len(scores)
    resampled = np.random.default_rng(0).multinomial(
        count, np.full(count, 1 / count), RESAMPLE_COUNT
    )
    weights = np.vstack([np.ones(count), resampled])
    if score == "covering":
        weights *= [image.weight for image in scores]
    values = np.array([image.scores[score] for image in scores])
    return weights @ values / weights.sum(1, keepdims=True)


def resample_ods(scores: Scores, score: str = "covering") -> Array:
    """Return `score` at the optimal data set scale of each row of `resample_scores`."""
    resampled = resample_scores(scores, score)
    return resampled.min(1) if score in LOWER_IS_BETTER else resampled.max(1)


def estimate_gain(scores: Scores, baseline: Scores, score: str = "covering") -> Estimate:
    return Estimate.from_resamples(resample_ods(scores, score) - resample_ods(baseline, score))


def interpolate_covering(scores: Scores, regions: float) -> Array:
    """Return each resample's covering at a mean count of `regions`, or NaN outside the sweep."""
    counts = np.log(resample_scores(scores, "regions"))
    return np.array(
        [
            np.interp(np.log(regions), np.sort(count), covering[np.argsort(count)], np.nan, np.nan)
            for count, covering in zip(counts, resample_scores(scores, "covering"), strict=True)
        ]
    )
