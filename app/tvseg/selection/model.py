"""Three linear models that turn a query into the log odds that each leaf is on the object.

The first scores each leaf. The second ranks candidate regions, which gives each leaf a probability.
The third compares each leaf with that probable object, and weights the edges of a minimum cut.
"""

import numpy as np
from pydantic import BaseModel, TypeAdapter

from tvseg.core.arrays import Array, Floats
from tvseg.core.model_files import Model
from tvseg.core.models import load_model
from tvseg.selection.candidates import NestedRegions, propose_regions
from tvseg.selection.contrast import compute_contrast_cues
from tvseg.selection.cues import compute_leaf_cues
from tvseg.selection.index import Cues
from tvseg.selection.query import Query, QueryKind
from tvseg.selection.region_cues import compute_region_cues
from tvseg.selection.total_variation import smooth_on_graph

LEAF_SMOOTHING, CAPACITY_EXPONENT = 1.2, 4
"""An edge of the first model has the capacity LEAF_SMOOTHING * radius * (1 - probability)^4."""

MIN_PROBABILITY = 0.02
MAX_RELATIVE_DEPTH = 3
FIXED_LOG_ODDS = 60
"""Of a leaf whose side a prompt determines."""


class QueryWeights(BaseModel):
    """The weight of each cue, by name, in each model."""

    leaves: dict[str, float]
    regions: dict[str, float]
    output: dict[str, float]

    edges: dict[str, float]
    """These give the logarithm of each edge's capacity per unit of length."""


type SelectWeights = dict[QueryKind, QueryWeights]
"""The file that `tvseg-train select` writes."""

WEIGHTS_ADAPTER = TypeAdapter(dict[QueryKind, QueryWeights])


def get_weights_name(method: str) -> str:
    return f"{method}_select_weights"


def load_select_weights(method: str) -> SelectWeights:
    return load_model(get_weights_name(method)).parse(_parse_weights)


def predict_log_odds(query: Query, weights: QueryWeights) -> Floats:
    """Return the log odds that each leaf is on the object."""
    leaf_log_odds = compute_leaf_log_odds(query, compute_leaf_cues(query), weights)
    families = propose_regions(query, leaf_log_odds)
    scores = combine_cues(compute_region_cues(query, families, leaf_log_odds), weights.regions)
    cues = compute_output_cues(query, leaf_log_odds, families, scores)
    log_odds = combine_cues(cues, weights.output)
    return smooth_output(query, log_odds, compute_capacities(query, weights.edges))[0]


def combine_cues(cues: Cues, weights: dict[str, float]) -> Floats:
    """Return the weighted sum of `cues`. A cue that does not apply to a query is absent."""
    total = np.zeros(len(next(iter(cues.values()))), np.float32)
    for name, weight in weights.items():
        total += weight * cues.get(name, 0)
    return total


def compute_leaf_log_odds(query: Query, cues: Cues, weights: QueryWeights) -> Floats:
    """Return the log odds that each leaf changes side, according to the first model."""
    index = query.index
    capacities = index.lengths * np.logical_and(*query.is_allowed.take(index.edges.T))
    capacities *= (1 - index.edge_cues["probability"]) ** CAPACITY_EXPONENT
    capacities *= LEAF_SMOOTHING * query.radius
    log_odds = combine_cues(cues, weights.leaves)
    return smooth_on_graph(log_odds, index.areas + 1, index.edges, capacities)[0]


def compute_output_cues(
    query: Query, log_odds: Floats, families: list[NestedRegions], scores: Array
) -> Cues:
    """Return the cues of the third model. `scores` ranks the regions of all `families`."""
    marginals = _compute_marginals(families, scores, len(log_odds))
    odds = (marginals + MIN_PROBABILITY) / (1 - marginals + MIN_PROBABILITY)
    membership = np.where(query.is_selected, 1 - marginals * ~query.is_done, marginals)
    cues = compute_contrast_cues(query.index, membership) | {
        "bias": np.ones_like(marginals),
        "marginal": query.sign * np.log(odds * (1 + 1 / MIN_PROBABILITY)),  # 0 outside all regions.
    }
    if query.kind == "correction" and query.previous is not None:
        # The user corrects the largest error, so leaves far from the boundary are probably right.
        depths = np.minimum(query.boundary_distances / query.radius, MAX_RELATIVE_DEPTH)
        sides = np.sign(query.previous) * (1 - marginals)
        cues |= {"side": sides, "depth": sides * depths, "previous": sides * abs(query.previous)}
        cues["leaf"] = query.sign * np.maximum(log_odds + 1, 0) * query.is_allowed
        cues["proximity"] = query.sign * query.proximities
    return cues


def compute_capacities(query: Query, weights: dict[str, float]) -> Floats:
    return query.index.lengths * np.exp(combine_cues(query.index.edge_cues, weights))


def smooth_output(query: Query, log_odds: Floats, capacities: Floats) -> tuple[Floats, Array]:
    """Apply `smooth_on_graph` to `log_odds`, except where the prompts determine them."""
    signs = find_fixed_signs(query)
    log_odds = np.where(signs, FIXED_LOG_ODDS * signs, log_odds)
    return smooth_on_graph(log_odds, query.index.areas + 1, query.index.edges, capacities)


def find_fixed_signs(query: Query) -> Floats:
    """Return 1 or -1 for each leaf that must be on or off the object, and 0 for the others."""
    signs = -query.sign * (~query.is_allowed & ~query.is_done).astype(np.float32)
    signs[query.opposite_leaves] = -query.sign
    signs[query.same_leaves] = query.sign
    return signs


def _compute_marginals(families: list[NestedRegions], scores: Array, leaf_count: int) -> Floats:
    """Return the probability of the regions that hold each leaf, by the softmax of `scores`."""
    probabilities = np.exp(scores.astype(float) - scores.max())
    probabilities = (probabilities / probabilities.sum()).round(9)  # No subnormal floats.
    marginals = np.zeros(leaf_count, np.float32)
    for regions in families:
        own, probabilities = np.split(probabilities, [len(regions.sizes)])
        tails = own[::-1].cumsum()[::-1].repeat(np.diff(regions.sizes, prepend=0))
        marginals[regions.order[: len(tails)]] += tails
    return np.minimum(marginals, 1)


def _parse_weights(model: Model) -> SelectWeights:
    return WEIGHTS_ADAPTER.validate_json(model.content)
