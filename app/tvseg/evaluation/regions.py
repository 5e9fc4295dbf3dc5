"""Region scores against one ground truth, computed from the contingency table.

Covering, Rand index and VOI: Arbeláez et al. 2011. GCE and LCE: Martin et al. 2001.
ASA: Liu et al. 2011. Under-segmentation error: Neubert and Protzel 2012.
Adapted Rand error: Arganda-Carreras et al. 2015.
"""

from dataclasses import dataclass

import numpy as np

from tvseg.core.arrays import Array, Ints
from tvseg.evaluation.contingency import ContingencyTable

LOWER_IS_BETTER = frozenset({"voi", "gce", "lce", "undersegmentation_error", "adapted_rand_error"})


@dataclass(frozen=True)
class RegionScores:
    scores: dict[str, float]
    pixel_count: int

    covered_areas: Array
    """Each ground-truth region's area times its best intersection over union, by label."""


def compute_region_scores(table: ContingencyTable) -> RegionScores:
    overlap = table.overlaps.astype(np.float64)
    predicted, true = (
        table.predicted_areas[table.predicted_labels],
        table.true_areas[table.true_labels],
    )
    total = overlap.sum()
    weight = overlap / total
    covered_areas = _max_by_label(table.true_labels, true * overlap / (predicted + true - overlap))
    predicted_error, true_error = 1 - overlap / predicted, 1 - overlap / true
    disagreeing_pairs = (overlap * (predicted + true - 2 * overlap)).sum()
    scores = {
        "covering": covered_areas.sum() / total,
        "rand_index": 1 - disagreeing_pairs / max(total * (total - 1), 1),
        "voi": (weight * np.log2(predicted * true / (overlap * overlap))).sum(),
        "gce": min((weight * predicted_error).sum(), (weight * true_error).sum()),
        "lce": (weight * np.minimum(predicted_error, true_error)).sum(),
        "asa": _max_by_label(table.predicted_labels, overlap).sum() / total,
        "undersegmentation_error": np.minimum(overlap, predicted - overlap).sum() / total,
        "adapted_rand_error": _compute_adapted_rand_error(table),
    }
    return RegionScores({k: float(value) for k, value in scores.items()}, int(total), covered_areas)


def _compute_adapted_rand_error(table: ContingencyTable) -> float:
    """Return 1 minus the F-score of pixel pairs, over the pixels whose true label is not 0."""
    overlap = table.overlaps * (table.true_labels != 0).astype(np.float64)
    common, predicted, true = (
        (areas * (areas - 1)).sum()
        for areas in (overlap, np.bincount(table.predicted_labels, overlap), table.true_areas[1:])
    )
    return 1 - 2 * common / (predicted + true) if predicted + true else 0


def _max_by_label(labels: Ints, values: Array) -> Array:
    maxima = np.zeros(int(labels.max()) + 1)
    np.maximum.at(maxima, labels, values)
    return maxima
