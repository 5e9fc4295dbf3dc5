"""`tvseg-train maps`: fit the cost of `merge` at a fixed scale to labelled maps.

A logistic regression predicts which adjacent regions differ in the ground truth. An evolution
strategy continues from it, on the covering and on how well the mean area follows `region_area`.
Finally, the costs are calibrated against mean areas.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from tvseg.core.arrays import Array
from tvseg.core.model_files import save_model
from tvseg.errors import BadOption
from tvseg.evaluation.dataset import find_examples
from tvseg.segmentation.maps.cost import TERMS
from tvseg.segmentation.maps.weights import MODEL, MapWeights
from tvseg_train.fit import fit_logistic_regression
from tvseg_train.fit_cases import Samples
from tvseg_train.map_cases import MapCase, MergedCase

DataSet = Sequence[MapCase]

INITIAL_TERMS = {"size": 0.8, "length": -0.2, "gradient": 1.5, "band_difference": 0.3}
SIZE_WEIGHT_OFFSET = 0.3
"""The regression alone would keep every small region that has a high contrast."""

# Mean region areas, relative to that of a data set's typical ground-truth region.
SAMPLED_AREAS = 1 / 30, 1 / 10, 1 / 3, 1
SCORED_AREAS = 0.2, 0.3, 0.45, 0.7, 1, 1.4
LEAF_AREA, MAX_LEAF_AREA = 1 / 20, 150
"""The search starts from regions of this relative area, up to this many pixels, to save time."""

CHECKED_AREAS, AREA_ERROR_WEIGHT = (400, 3000), 0.04
"""At these values of `region_area`, the RMS log error of the mean area costs this much covering."""

POPULATION, STEP, PRIOR_WEIGHT = 12, 0.12, 0.005
CALIBRATED_AREAS = 25, 100, 400, 1600, 6400, 25_600
EXTRAPOLATED_AREAS, MIN_SLOPE = (1, 1e12), 0.1


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        nargs="+",
        required=True,
        help="directories of images/ and truths/, one for each kind of map; 0 is unlabelled",
    )
    parser.add_argument("--generations", type=int, default=40, help="of the search (default: 40)")
    parser.add_argument("--out", type=Path, required=True, help="directory for TVSEG_MODEL_DIR")


def run(args: Namespace) -> int:
    data_sets = [list(map(MapCase.from_example, find_examples(data))) for data in args.data]
    if not all(case.truth_areas.any() for cases in data_sets for case in cases):
        raise BadOption("A truth in --data has only the label 0, which means unlabelled.")
    content = (fit_weights(data_sets, args.generations).model_dump_json(indent=2) + "\n").encode()
    credits = [
        f"The ground truth of {len(cases)} images in {data.resolve().name}"
        for data, cases in zip(args.data, data_sets, strict=True)
    ]
    recipe = {"fit": "logistic, then evolution strategy", "generations": args.generations}
    save_model(args.out, f"{MODEL}.json", content, recipe=recipe, data=credits)
    print(f"Wrote {args.out / MODEL}.json")
    return 0


def fit_weights(data_sets: Sequence[DataSet], generations: int) -> MapWeights:
    weights = np.array([INITIAL_TERMS.get(name, 0) for name in TERMS], np.float32)
    initial = _fit_regression(data_sets, _fit_regression(data_sets, weights))
    scales = [_measure_truth_area(cases) for cases in data_sets]
    coarse_sets = [
        [
            case.agglomerate(initial).contract(min(LEAF_AREA * scale, MAX_LEAF_AREA))
            for case in cases
        ]
        for cases, scale in zip(data_sets, scales, strict=True)
    ]

    def compute_score(weights: Array) -> float:
        penalty = PRIOR_WEIGHT * np.square(weights - initial).sum()
        return float(_score_weights(coarse_sets, scales, weights) - penalty)

    weights = _maximise(compute_score, initial, generations).astype(float).round(4)
    merged = _agglomerate_all(data_sets, weights)
    areas = np.array(CALIBRATED_AREAS, float)
    costs = np.array([_find_cost(merged, area) for area in areas])
    areas, costs = areas[np.isfinite(costs)], np.maximum.accumulate(costs[np.isfinite(costs)])
    slope = max((costs[-1] - costs[0]) / np.log(areas[-1] / areas[0]), MIN_SLOPE)
    first, last = costs[[0, -1]] + slope * np.log(EXTRAPOLATED_AREAS / areas[[0, -1]])
    return MapWeights(
        terms=dict(zip(TERMS, weights.tolist(), strict=True)),
        costs=np.round([first, *costs, last], 4).tolist(),
        areas=[EXTRAPOLATED_AREAS[0], *areas, EXTRAPOLATED_AREAS[1]],
    )


def _fit_regression(data_sets: Sequence[DataSet], weights: Array) -> Array:
    """Fit to the regions that `weights` give. Each data set has an equal share and its own bias."""
    rng, samples = np.random.default_rng(0), []
    for index, cases in enumerate(_agglomerate_all(data_sets, weights)):
        scale, indicators = _measure_truth_area(data_sets[index]), np.eye(len(data_sets))[index]
        for merged in cases:
            for area in SAMPLED_AREAS:
                terms, targets, shares = merged.contract(area * scale).sample_edges(rng)
                inputs = np.hstack([terms, np.tile(indicators, (len(terms), 1))])
                samples.append(Samples(inputs, targets, shares / len(cases)))
    fitted = np.array(fit_logistic_regression(samples)[1 : 1 + len(TERMS)], np.float32)
    fitted[TERMS.index("size")] += SIZE_WEIGHT_OFFSET
    return fitted


def _score_weights(data_sets: Sequence[DataSet], scales: list[float], weights: Array) -> float:
    """Return the covering at each data set's best areas, less the error of the mean areas."""
    merged_sets, coverings, errors = _agglomerate_all(data_sets, weights), [], []
    for cases, scale in zip(merged_sets, scales, strict=True):
        cuts = [(area * scale, _find_cost(merged_sets, area * scale)) for area in SCORED_AREAS]
        scores = [
            np.mean([case.compute_covering(case.cut(*cut)) for case in cases]) for cut in cuts
        ]
        coverings.append(np.mean(sorted(scores)[-2:]))
    for area in CHECKED_AREAS:
        cost = _find_cost(merged_sets, area)
        errors += [
            np.log(merged.case.areas[1:].sum() / area / merged.cut(area, cost).max())
            for cases in merged_sets
            for merged in cases
        ]
    # A score on more images is less likely to rise by chance.
    covering = np.average(coverings, weights=np.sqrt(list(map(len, data_sets))))
    return float(covering - AREA_ERROR_WEIGHT * np.sqrt(np.mean(np.square(errors))))


def _maximise(compute_score: Callable[[Array], float], start: Array, generations: int) -> Array:
    """Move to the weighted mean of the better half of mirrored samples, with a shrinking step."""
    rng, centres = np.random.default_rng(0), [start]
    shares = np.log((POPULATION + 1) / 2) - np.log(np.arange(POPULATION // 2) + 1)
    for step in tqdm(np.linspace(STEP, STEP / 2, generations), "Fitting"):
        offsets = step * rng.standard_normal((POPULATION // 2, len(start)))
        candidates = centres[-1] + np.concatenate([offsets, -offsets])
        best = np.argsort([-compute_score(candidate) for candidate in candidates])[: len(shares)]
        centres.append(np.average(candidates[best], axis=0, weights=shares))
    return np.asarray(np.mean(centres[-1 - generations // 4 :], axis=0))


def _agglomerate_all(data_sets: Sequence[DataSet], weights: Array) -> list[list[MergedCase]]:
    return [[case.agglomerate(weights.astype(np.float32)) for case in cases] for cases in data_sets]


def _find_cost(merged_sets: list[list[MergedCase]], region_area: float) -> float:
    """Return the mean, over the data sets, of the median cost that gives `region_area`."""
    costs = (np.array([case.find_cost(region_area) for case in cases]) for cases in merged_sets)
    medians = [np.nanmedian(each) for each in costs if np.isfinite(each).any()]
    return float(np.mean(medians)) if medians else np.nan


def _measure_truth_area(cases: DataSet) -> float:
    """Return the geometric mean, over the labelled pixels, of their region's area."""
    areas = np.concatenate([case.truth_areas for case in cases])
    return float(np.exp(np.average(np.log(areas.clip(1)), weights=areas)))
