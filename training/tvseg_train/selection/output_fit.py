"""Fitting the last model by gradient descent on the IoU, through its total-variation smoothing."""

from collections.abc import Iterable
from itertools import batched
from math import ceil

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag
from scipy.special import expit

from tvseg.core.arrays import Array, Floats, Ints
from tvseg.core.jit import vector_kernel
from tvseg.selection.components import find_connected_leaves
from tvseg.selection.index import Cues
from tvseg.selection.model import QueryWeights, find_fixed_signs, smooth_output
from tvseg.selection.total_variation import compute_step_sizes
from tvseg_train.selection.queries import ERROR_FLOOR, LabelledQuery

EPOCH_COUNT, BATCH_SIZE, LEARNING_RATE, BETAS = 3, 8, 0.1, (0.8, 0.98)
MAX_GRADIENT_NORM, RIDGE, VARIANCE_FLOOR = 2, 1e-4, 0.003
SAMPLES_PER_QUERY = 40
MAX_LOG_ODDS = 14

CONNECTION_MARGIN = 2
"""A leaf can change side if a path from the point stays within these log odds of changing."""


def stack_cues(cues: Cues, names: list[str]) -> Array:
    absent = np.zeros_like(next(iter(cues.values())))
    return np.stack([cues.get(name, absent) for name in names], axis=1, dtype=np.float32)


def fit_output_model(
    examples: list[LabelledQuery], cues: Iterable[Cues], initial: QueryWeights, rng: Generator
) -> tuple[dict[str, float], dict[str, float]]:
    """Return `output` and `edges`, by Adam (Kingma and Ba, 2015) on whitened cues."""
    names, edge_names = list(initial.output), list(initial.edges)
    inputs = [stack_cues(each, names) for each in cues]
    edge_inputs = [stack_cues(each.query.index.edge_cues, edge_names) for each in examples]
    whitening = block_diag(_compute_whitening(inputs, rng), _compute_whitening(edge_inputs, rng))
    values = np.array([*initial.output.values(), *initial.edges.values()])
    order = np.concatenate([rng.permutation(len(examples)) for _ in range(EPOCH_COUNT)])
    mean, square = np.zeros((2, len(values)))
    for step, batch in enumerate(batched(order, BATCH_SIZE, strict=False), 1):
        gradients = whitening @ np.transpose(
            [compute_gradient(examples[i], inputs[i], edge_inputs[i], values) for i in batch]
        )
        gradients /= np.maximum(1, np.linalg.norm(gradients, axis=0) / MAX_GRADIENT_NORM)
        gradient = gradients.mean(axis=1) + RIDGE * whitening @ values
        mean += (1 - BETAS[0]) * (gradient - mean)
        square += (1 - BETAS[1]) * (gradient**2 - square)
        direction = mean / (1 - BETAS[0] ** step) / np.sqrt(square / (1 - BETAS[1] ** step) + 1e-12)
        progress = (step - 1) / ceil(len(order) / BATCH_SIZE)
        values -= LEARNING_RATE * (1 - progress) * whitening @ direction
    output, edges = (part.tolist() for part in np.split(values.round(4), [len(names)]))
    return dict(zip(names, output, strict=True)), dict(zip(edge_names, edges, strict=True))


def _compute_whitening(inputs: list[Array], rng: Generator) -> Array:
    samples = np.concatenate([rng.choice(each, SAMPLES_PER_QUERY) for each in inputs if len(each)])
    variances, axes = np.linalg.eigh(samples.T.astype(float) @ samples / len(samples))
    return axes / np.sqrt(variances + VARIANCE_FLOOR) @ axes.T


def compute_gradient(
    example: LabelledQuery, inputs: Floats, edge_inputs: Floats, values: Array
) -> Array:
    """Return the derivatives of log(1 - soft IoU + ERROR_FLOOR) by the weights `values`."""
    query, index = example.query, example.query.index
    weights, edge_weights = np.split(values.astype(np.float32), [inputs.shape[1]])
    capacities = index.lengths * np.exp(edge_inputs @ edge_weights)
    log_odds, saturations = smooth_output(query, inputs @ weights, capacities)
    probabilities = expit(log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS))
    if query.kind != "box":
        is_possible = query.is_allowed & (query.sign * log_odds > -CONNECTION_MARGIN)
        is_possible &= find_connected_leaves(index, is_possible, query.same_leaves[-1])
        probabilities = np.where(is_possible | query.is_done, probabilities, query.is_selected)
    inside = index.areas * example.fractions
    outside = index.areas - inside
    union = inside.sum() + outside @ probabilities + 1
    iou = inside @ probabilities / union
    slopes = (iou * outside - inside) / (union * (1 - iou + ERROR_FLOOR))
    slopes *= probabilities * (1 - probabilities)
    slopes, capacity_slopes = backpropagate(slopes, index.areas + 1, index.edges, saturations)
    slopes[find_fixed_signs(query) != 0] = 0
    return np.append(slopes @ inputs, (capacity_slopes * capacities) @ edge_inputs)


def backpropagate(
    slopes: Floats, masses: Floats, edges: Ints, saturations: Array
) -> tuple[Floats, Floats]:
    """Given derivatives by the result of `smooth_on_graph`, return those by its values and
    its capacities."""
    slopes, steps = slopes.copy(), compute_step_sizes(masses, edges)
    flow_slopes, capacity_slopes = np.zeros((2, len(edges)), np.float32)
    _reverse_sweeps(
        slopes, np.reciprocal(masses), edges, steps, saturations, flow_slopes, capacity_slopes
    )
    return slopes, capacity_slopes


@vector_kernel
def _reverse_sweeps(
    slopes: Floats,
    inverse_masses: Floats,
    edges: Ints,
    steps: Floats,
    saturations: Array,
    flow_slopes: Floats,
    capacity_slopes: Floats,
) -> None:
    for sweep in range(len(saturations) - 1, -1, -1):
        for edge in range(len(edges) - 1, -1, -1):
            first, second = np.uint32(edges[edge, 0]), np.uint32(edges[edge, 1])
            change = slopes[second] * inverse_masses[second] - slopes[first] * inverse_masses[first]
            total, saturation = flow_slopes[edge] + change, np.float32(saturations[sweep, edge])
            unsaturated = total * (np.float32(1) - saturation * saturation)
            capacity_slopes[edge] += saturation * total
            flow_slopes[edge] = unsaturated - change
            slopes[first] += unsaturated * steps[edge]
            slopes[second] -= unsaturated * steps[edge]
