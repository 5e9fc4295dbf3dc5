"""Scores of a data set over a grid of settings, pooled as in the BSDS500 benchmark."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tvseg.core.arrays import Array
from tvseg.evaluation.boundaries import compute_boundary_scores
from tvseg.evaluation.comparison import Comparison
from tvseg.evaluation.instances import compute_instance_scores
from tvseg.evaluation.regions import LOWER_IS_BETTER

SUMMARY_SCORES = "covering", "rand_index", "voi", "boundary_f"


@dataclass(frozen=True)
class ImageScores:
    scores: dict[str, Array]
    """Each score, with one value per setting."""

    weight: int
    """The scored pixels of all ground truths: the image's weight in the pooled covering."""

    best_covering: float
    """The covering if each ground-truth region takes its best setting."""

    boundary_counts: Array | None
    """(settings, 4)."""

    instance_counts: Array | None = None
    """(settings, IoU thresholds, 3)."""

    @staticmethod
    def from_comparisons(comparisons: Sequence[Comparison]) -> ImageScores:
        """Combine one comparison per setting, each made with `keep_covered_areas`."""
        names, weight = comparisons[0].scores, sum(comparisons[0].pixel_counts)
        scores = {name: np.array([each.scores[name] for each in comparisons]) for name in names}
        by_truth = zip(*(each.covered_areas for each in comparisons), strict=True)
        covered_area = sum(np.max(areas, axis=0).sum() for areas in by_truth)
        counts = [each.boundary_counts for each in comparisons if each.boundary_counts is not None]
        return ImageScores(
            scores,
            weight,
            covered_area / weight,
            np.array(counts) if counts else None,
            np.array([each.instance_counts for each in comparisons]),
        )


def pool_scores(images: Sequence[ImageScores]) -> dict[str, Array]:
    """Return each score of the whole data set, with one value per setting."""
    scores = {
        name: _average_images(name, _stack_scores(name, images), images)
        for name in images[0].scores
    }
    if images[0].boundary_counts is not None:
        scores |= compute_boundary_scores(_stack_boundary_counts(images).sum(0))
    if images[0].instance_counts is not None:
        totals = np.array([image.instance_counts for image in images]).sum(0)
        rows = [compute_instance_scores(counts) for counts in totals]
        scores |= {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return scores


def summarise_scores(images: Sequence[ImageScores]) -> dict[str, dict[str, Any]]:
    """Return `ods`, its `setting` index and `ois` for SUMMARY_SCORES, and `best` for covering."""
    curves = pool_scores(images)
    summary: dict[str, dict[str, Any]] = {}
    for name in (name for name in SUMMARY_SCORES if name in curves):
        find_best = np.argmin if name in LOWER_IS_BETTER else np.argmax
        values, setting = _stack_scores(name, images), int(find_best(curves[name]))
        best_per_image = np.arange(len(images)), find_best(values, axis=1)
        if name == "boundary_f":
            counts = _stack_boundary_counts(images)[best_per_image].sum(0)
            ois = compute_boundary_scores(counts)[name]
        else:
            ois = _average_images(name, values[best_per_image], images)
        summary[name] = {"ods": float(curves[name][setting]), "setting": setting, "ois": float(ois)}
    best_coverings = np.array([image.best_covering for image in images])
    summary["covering"]["best"] = float(_average_images("covering", best_coverings, images))
    return summary


def _stack_scores(name: str, images: Sequence[ImageScores]) -> Array:
    return np.array([image.scores[name] for image in images])


def _stack_boundary_counts(images: Sequence[ImageScores]) -> Array:
    return np.array([image.boundary_counts for image in images])


def _average_images(name: str, values: Array, images: Sequence[ImageScores]) -> Array:
    weights = [image.weight for image in images] if name == "covering" else None
    return np.average(values, axis=0, weights=weights)
