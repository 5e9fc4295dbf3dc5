"""`tvseg-train merge`: fit the weights of the agglomeration engine to ground truth.

One logistic regression weights the cues of the edges between leaves. A second weights the terms of
the merge cost, on the larger regions that the current weights produce. A search then tunes the
terms to the score itself. Finally, levels are calibrated against costs.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from tvseg.core.arrays import Array
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.model_files import save_model
from tvseg.evaluation.dataset import find_examples, resolve_split
from tvseg.segmentation.merging.cost import TERMS
from tvseg.segmentation.merging.weights import (
    CostModel,
    Weights,
    compute_merge_order,
    get_stored_name,
)
from tvseg.segmentation.registry import METHODS
from tvseg_train.drawings import generate_drawing
from tvseg_train.fit_cases import (
    Samples,
    TrainingCase,
    TrainingGraph,
    load_case,
    measure_case,
    sample_leaf_edges,
    sample_region_edges,
)
from tvseg_train.fit_search import OBJECT_SEARCH, SCENE_SEARCH, Search, search_terms


@dataclass(frozen=True)
class Recipe:
    regression_terms: tuple[str, ...]
    """The terms of the second regression. The search weights all."""

    search: Search

    scale: float = 1
    """Of the final costs, so that both models span the levels."""


SCENE_RECIPE = Recipe(
    (
        *("log_odds", "probability", "length", "size", "large_size", "joint_size", "perimeter"),
        *("border_contact", "min_gradient", "cooccurrence_distance", "embedding_distance"),
    ),
    SCENE_SEARCH,
)
OBJECT_RECIPE = Recipe(TERMS, OBJECT_SEARCH, scale=0.4)
DRAWING_COUNT = 49

ROUNDS = 2
INITIAL_TERMS = {"probability": 1.0, "size": 0.2, "cooccurrence_distance": 1.0}
REGION_COUNTS = 1000, 400, 150, 50, 20
"""The cuts that the second regression samples."""

LEVEL_COUNT = 21
MAX_REGION_COUNT = 3000
"""The median region count near level 0. It decreases geometrically with the level."""

MIN_COST_STEP = 1e-3
"""Makes the level costs strictly increasing."""

RIDGE = 1e-6
SOLVER_TOLERANCE = 1e-8


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data", type=Path, nargs="+", required=True, help="BSDS500, or sets with the same layout"
    )
    parser.add_argument(
        "--objects",
        type=Path,
        nargs="+",
        default=[],
        help="sets of small objects, for a second model (default: one model for all images)",
    )
    parser.add_argument(
        "--split", default="train", help="subdirectory of each set that has it (default: train)"
    )
    parser.add_argument("--method", choices=["merge", "deep"], default="merge")
    parser.add_argument("--out", type=Path, required=True, help="directory for TVSEG_MODEL_DIR")


def run(args: Namespace) -> int:
    scenes, data = load_cases(args.data, args.split, args.method)
    weights = fit_weights(scenes, args.method)
    if args.objects:
        objects, object_data = load_cases(args.objects, args.split, "merge")
        weights.objects, data = fit_object_model(objects), data + object_data
    file = f"{args.method}_weights.json"
    content = (weights.model_dump_json(indent=2, exclude_none=True) + "\n").encode()
    save_model(args.out, file, content, recipe={"fit": "logistic, then search"}, data=data)
    print(f"Wrote {args.out / file}")
    return 0


def load_cases(
    directories: Sequence[Path], split: str, method: str
) -> tuple[list[TrainingCase], list[str]]:
    """Return the cases of all data sets in `directories`, and a description of each set."""
    cases, descriptions = [], []
    for directory in directories:
        own_split = resolve_split(directory, split) or ""
        examples = find_examples(directory, own_split)
        cases += [load_case(example, method) for example in tqdm(examples, "Measuring")]
        name = Path(directory.resolve().name, own_split).as_posix()
        descriptions.append(f"The ground truth of {len(examples)} images in {name}")
    return cases, descriptions


def fit_weights(cases: Sequence[TrainingCase], method: str) -> Weights:
    """Fit the model for scenes. The default level of `method` gets the best cut, at cost 0."""
    weights = fit_model(cases, SCENE_RECIPE)
    costs = [compute_merge_order(case.features, weights)[1] for case in cases]
    weights.costs = compute_level_costs(costs, METHODS[method].params.model_fields["level"].default)
    return weights


def fit_object_model(cases: Sequence[TrainingCase]) -> CostModel:
    """Fit the model for fields of objects, to those of `cases` and to generated drawings."""
    drawings = map(generate_drawing, range(DRAWING_COUNT))
    cases = [
        *cases,
        *(measure_case(DecodedImage(pixels), [labels], "merge") for pixels, labels in drawings),
    ]
    weights = fit_model([case for case in cases if case.features.field_fraction], OBJECT_RECIPE)
    return CostModel(bias=weights.bias, cues=weights.cues, terms=weights.terms)


def fit_model(cases: Sequence[TrainingCase], recipe: Recipe) -> Weights:
    """Return weights without levels, whose best cut is at cost 0."""
    rng = np.random.default_rng(0)
    bias, *cues = fit_logistic_regression([sample_leaf_edges(case, rng) for case in cases])
    cue_weights = dict(zip(map(get_stored_name, cases[0].features.cues), cues, strict=True))
    weights = Weights(bias=bias, cues=cue_weights, terms={}, costs=[])
    graphs = [TrainingGraph.from_case(case, weights) for case in cases]
    terms = np.array([INITIAL_TERMS.get(name, 0) for name in TERMS])
    samples: list[Samples] = []
    is_regressed = np.isin(TERMS, recipe.regression_terms)
    for _ in tqdm(range(ROUNDS), "Fitting"):
        for graph in graphs:
            parts = sample_region_edges(graph, terms, REGION_COUNTS, rng)
            samples += [part._replace(inputs=part.inputs[:, is_regressed]) for part in parts]
        offset, *terms[is_regressed] = fit_logistic_regression(samples)
        terms[TERMS.index("offset")] = offset
    terms = recipe.scale * search_terms(graphs, terms, recipe.search, rng)
    names = map(get_stored_name, TERMS)
    weights.terms = {
        name: term for name, term in zip(names, terms.round(4).tolist(), strict=True) if term
    }
    return weights


def fit_logistic_regression(samples: list[Samples]) -> list[float]:
    """Return the bias, then the weights. The targets are probabilities."""
    from sklearn.linear_model import LogisticRegression

    inputs, targets, sample_weights = (
        np.concatenate(part).astype(float) for part in zip(*samples, strict=True)
    )
    targets, sample_weights = targets.clip(0, 1), sample_weights / sample_weights.sum()
    centre = inputs.mean(axis=0)  # Centring gives a constant input the weight 0.
    # scikit-learn takes binary targets, so each sample appears once in each class.
    model = LogisticRegression(alpha=RIDGE, solver="newton-cholesky", tol=SOLVER_TOLERANCE).fit(
        np.tile(inputs - centre, (2, 1)),
        np.repeat([1, 0], len(inputs)),
        np.concatenate([sample_weights * targets, sample_weights * (1 - targets)]),
    )
    weights = np.append(model.intercept_ - model.coef_ @ centre, model.coef_)
    return (weights.round(4) + 0).tolist()


def compute_level_costs(costs: list[Array], default_level: float) -> list[float]:
    """Return each level's cost: the median over images at its region count, and the extremes.

    The cost at `default_level` is 0.
    """
    costs = [image_costs for image_costs in costs if len(image_costs)]
    default_count = np.median([1 + np.count_nonzero(image_costs > 0) for image_costs in costs])
    levels, anchors = np.linspace(0, 1, LEVEL_COUNT), np.log([MAX_REGION_COUNT, default_count, 1])
    counts = np.exp(np.interp(levels[:-1], (0, default_level, 1), anchors)) - 1.5
    cut_costs = [
        np.interp(counts, np.arange(len(image_costs)), image_costs[::-1]) for image_costs in costs
    ]
    first, last = (
        min(image_costs[0] for image_costs in costs),
        max(image_costs[-1] for image_costs in costs),
    )
    knots = np.array([first, *np.median(cut_costs, axis=0)[1:], last])
    knots += MIN_COST_STEP * np.arange(LEVEL_COUNT)
    return (knots - np.interp(default_level, levels, knots)).round(4).tolist()
