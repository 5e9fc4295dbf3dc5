"""Fitting the three models of one kind of query, one after the other."""

import numpy as np
from scipy.optimize import minimize

from tvseg.core.arrays import Array
from tvseg.selection.candidates import NestedRegions, propose_regions
from tvseg.selection.cues import compute_leaf_cues
from tvseg.selection.index import Cues
from tvseg.selection.model import (
    QueryWeights,
    combine_cues,
    compute_leaf_log_odds,
    compute_output_cues,
)
from tvseg.selection.region_cues import compute_region_cues
from tvseg_train.fit import fit_logistic_regression
from tvseg_train.fit_cases import Samples
from tvseg_train.selection.output_fit import fit_output_model, stack_cues
from tvseg_train.selection.queries import ERROR_FLOOR, LabelledQuery

LEAVES_PER_QUERY, MAX_QUERY_WEIGHT, AREA_FLOOR = 120, 30, 20
TEMPERATURE = 0.1
"""A candidate's target probability falls by e for this fraction of the best candidate's gain."""

RIDGE, REWARD_WEIGHT = 1e-4, 5


def fit_query_weights(examples: list[LabelledQuery], weights: QueryWeights) -> QueryWeights:
    """Fit the cues that `weights` names. The last model starts from its values."""
    weights, rng = weights.model_copy(), np.random.default_rng(0)
    leaf_cues = [compute_leaf_cues(each.query) for each in examples]
    weights.leaves = fit_leaf_model(examples, leaf_cues, list(weights.leaves), rng)
    proposals, region_cues, gains = [], [], []
    for example, cues in zip(examples, leaf_cues, strict=True):
        log_odds = compute_leaf_log_odds(example.query, cues, weights)
        families = propose_regions(example.query, log_odds)
        proposals.append((example.query, log_odds, families))
        region_cues.append(compute_region_cues(example.query, families, log_odds))
        gains.append(compute_gains(example, families))
    weights.regions = fit_region_model(region_cues, gains, list(weights.regions))
    output_cues = (
        compute_output_cues(*proposal, combine_cues(cues, weights.regions))
        for proposal, cues in zip(proposals, region_cues, strict=True)
    )
    weights.output, weights.edges = fit_output_model(examples, output_cues, weights, rng)
    return weights


def sample_leaves(example: LabelledQuery, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return some leaves that may change side, the fraction of each that should, and weights."""
    query, index = example.query, example.query.index
    targets = example.fractions if query.is_foreground else 1 - example.fractions
    areas = index.areas * query.is_allowed + 1e-9
    object_area = (example.fractions * index.areas).sum() + AREA_FLOOR
    error_area = (targets * areas).sum() + AREA_FLOOR
    offsets = index.centroids - np.atleast_2d(query.position).mean(axis=0)
    squared_distances = (offsets**2).sum(axis=1, dtype=float) / error_area
    relevance = 1 / (1 + squared_distances / 2) if query.kind == "correction" else 1
    masses = areas * relevance / max(error_area, np.sqrt(error_area * object_area))
    density = masses * (targets + 1 / (1 + squared_distances))  # Importance sampling.
    density /= density.sum()
    leaves = rng.choice(len(areas), LEAVES_PER_QUERY, p=density)
    weights = masses[leaves] / density[leaves]
    return leaves, targets[leaves], weights * min(1, MAX_QUERY_WEIGHT / weights.mean())


def fit_leaf_model(
    queries: list[LabelledQuery], cues: list[Cues], names: list[str], rng: np.random.Generator
) -> dict[str, float]:
    names = [name for name in names if name != "bias"]
    samples: list[Samples] = []
    for example, own_cues in zip(queries, cues, strict=True):
        leaves, targets, weights = sample_leaves(example, rng)
        samples.append(Samples(stack_cues(own_cues, names)[leaves], targets, weights))
    return dict(zip(["bias", *names], fit_logistic_regression(samples), strict=True))


def compute_gains(example: LabelledQuery, families: list[NestedRegions]) -> Array:
    """Return how much each candidate region would lower the logarithm of the error."""
    terms, changes = example.compute_error_terms()
    new_terms = terms + np.concatenate([each.compute_sums(changes) for each in families])
    return np.log((np.divide(*terms) + ERROR_FLOOR) / (np.divide(*new_terms.T) + ERROR_FLOOR))


def fit_region_model(cues: list[Cues], gains: list[Array], names: list[str]) -> dict[str, float]:
    """Fit a softmax over the candidates of each query, for its cross-entropy and expected gain."""
    inputs = np.concatenate([stack_cues(each, names) for each in cues]).astype(float)
    scale = inputs.std(axis=0) + 1e-6
    inputs = (inputs - inputs.mean(axis=0)) / scale
    counts = np.array([len(each) for each in gains])
    starts = counts.cumsum() - counts
    best_gains = np.array([max(each.max(), 1e-3) for each in gains])
    query_weights = np.sqrt(best_gains) / np.sqrt(best_gains).sum()

    def compute_log_softmax(scores: Array) -> Array:
        scores = scores - np.maximum.reduceat(scores, starts).repeat(counts)
        return scores - np.log(np.add.reduceat(np.exp(scores), starts)).repeat(counts)

    weights = query_weights.repeat(counts)
    rewards = np.maximum(np.concatenate(gains) / best_gains.repeat(counts), -1)
    targets = np.exp(compute_log_softmax(rewards / TEMPERATURE))

    def compute_loss(values: Array) -> tuple[float, Array]:
        log_softmax = compute_log_softmax(inputs @ values)
        softmax = np.exp(log_softmax)
        expected = np.add.reduceat(softmax * rewards, starts).repeat(counts)
        losses = -targets * log_softmax - REWARD_WEIGHT * softmax * rewards
        slopes = softmax - targets - REWARD_WEIGHT * softmax * (rewards - expected)
        loss = weights @ losses + RIDGE * values @ values
        return loss, (weights * slopes) @ inputs + 2 * RIDGE * values

    values = minimize(compute_loss, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
    return dict(zip(names, (values / scale).round(4).tolist(), strict=True))
