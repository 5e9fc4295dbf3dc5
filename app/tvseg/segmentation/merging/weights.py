"""The fitted weights, and their application to graph features."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from tvseg.core.arrays import Floats, Ints, Labels
from tvseg.core.hierarchy import Hierarchy, compute_leaf_labels
from tvseg.core.model_files import Model
from tvseg.core.models import load_model
from tvseg.segmentation.merging.agglomerate import agglomerate, merge_by_cost, order_merges
from tvseg.segmentation.merging.contraction import contract_graph
from tvseg.segmentation.merging.cost import AREA, TERMS
from tvseg.segmentation.merging.graph_features import GraphFeatures

STORED_NAMES = {
    # Cues.
    "boundary_contrast": "step",
    "fine_gradient": "sharp_slope",
    "gradient": "slope",
    "coarse_gradient": "broad_slope",
    "coarse_chroma_gradient": "broad_hue_slope",
    "local_mean_gradient": "clutter",
    "wide_mean_gradient": "wide_clutter",
    "min_texture_energy": "calmer_side",
    "feature_difference": "feature_step",
    "feature_angle": "feature_turn",
    "embedding_difference": "layout_difference",
    "embedding_affinity": "layout_affinity",
    "embedding_contrast": "layout_contrast",
    # Terms.
    "log_odds": "odds",
    "probability": "chance",
    "border_contact": "frame",
    "min_gradient": "calm",
    "cooccurrence_distance": "palette",
    "embedding_distance": "layout",
}
"""The key in `*_weights.json` of each cue and term whose identifier differs from it."""

MAX_OBJECT_COST = 0.3
"""A little above the default cut, which is at cost 0."""

MIN_OBJECT_CONTRAST = 5
"""In Lab units, before any gain. A default cut with less contrast only follows noise."""

EPSILON = 1e-9
MIN_LEVEL = 1e-6
"""Keeps every merge out of the cut at level 0."""


class CostModel(BaseModel):
    """Two linear models. Their keys are stored names, and a missing weight is 0."""

    bias: float
    cues: dict[str, float]
    """The weight of each cue's logarithm in the log odds that an edge is a true boundary."""

    terms: dict[str, float]
    """The weight of each term of the merge cost."""


class Weights(CostModel):
    """The file that `tvseg-train merge` writes."""

    costs: list[float]
    """The merge costs that map to evenly spaced levels from 0 to 1."""

    objects: CostModel | None = None
    """The model for a field of small objects. Without it, every image is treated as a scene."""

    def convert_to_levels(self, costs: Floats) -> Floats:
        levels = np.interp(costs, self.costs, np.linspace(0, 1, len(self.costs)))
        return np.maximum(levels, MIN_LEVEL).astype(np.float32)

    def blend_models(self, field_fraction: float) -> CostModel:
        """Interpolate from the model for scenes, at 0, to `objects`, at 1."""
        if self.objects is None or field_fraction == 0:
            return self
        if field_fraction == 1:
            return self.objects

        def blend(first: float, second: float) -> float:
            return first + field_fraction * (second - first)

        cues, terms = (
            {name: blend(first.get(name, 0), second.get(name, 0)) for name in first | second}
            for first, second in [(self.cues, self.objects.cues), (self.terms, self.objects.terms)]
        )
        return CostModel(bias=blend(self.bias, self.objects.bias), cues=cues, terms=terms)


def get_stored_name(identifier: str) -> str:
    return STORED_NAMES.get(identifier, identifier)


def load_merge_weights(method: str) -> Weights:
    return load_model(f"{method}_weights").parse(_parse_weights)


def agglomerate_leaves(leaves: Labels, features: GraphFeatures, weights: Weights) -> Hierarchy:
    """Return the hierarchy of `leaves`, whose adjacency graph has `features`."""
    merges, costs = compute_merge_order(features, weights)
    return Hierarchy(leaves, merges, weights.convert_to_levels(costs))


def compute_merge_order(features: GraphFeatures, weights: Weights) -> tuple[Ints, Floats]:
    """Return the merges, (n, 2) leaf labels, and the running maximum of their costs."""
    merges, costs = _agglomerate_features(features, weights)
    if not (weights.objects and features.field_fraction):
        return merges, costs
    if _compute_object_contrast(features, merges[costs <= 0]) < MIN_OBJECT_CONTRAST:
        return _agglomerate_features(replace(features, field_fraction=0), weights)
    return group_objects(features, weights, merges, costs)


def _agglomerate_features(features: GraphFeatures, weights: Weights) -> tuple[Ints, Floats]:
    term_weights = get_term_weights(weights.blend_models(features.field_fraction))
    edge_sums = compute_cost_inputs(features, weights)
    merges, costs = agglomerate(features.edges, edge_sums, features.regions, term_weights)
    return merges, np.maximum.accumulate(costs)


def _compute_object_contrast(features: GraphFeatures, merges: Ints) -> float:
    """Return the mean distance in colour from a region after `merges` to the whole image."""
    scalars, colour = features.regions.scalars[1:], features.regions.colour[1:]
    labels = compute_leaf_labels(merges, len(scalars))[1:] - 1
    areas = np.bincount(labels, scalars[:, AREA])
    sums = np.column_stack([np.bincount(labels, plane) for plane in colour.T])
    deviations = sums / areas.clip(EPSILON)[:, None] - sums.sum(axis=0) / areas.sum()
    return float(np.linalg.norm(deviations, axis=1).mean()) / features.gain


def group_objects(
    features: GraphFeatures, weights: Weights, merges: Ints, costs: Floats
) -> tuple[Ints, Floats]:
    """Redo the merges above MAX_OBJECT_COST as in a scene, where similar objects form a texture."""
    count = np.count_nonzero(costs <= MAX_OBJECT_COST)
    labels = compute_leaf_labels(merges[:count], len(features.regions.scalars) - 1)
    scene = replace(features, field_fraction=0)
    graph = contract_graph(labels, scene.edges, compute_cost_inputs(scene, weights), scene.regions)
    order, scene_costs = order_merges(
        merge_by_cost, graph.edges, graph.edge_sums, graph.regions, get_term_weights(weights)
    )
    raised_costs = MAX_OBJECT_COST + np.logaddexp(0, np.maximum.accumulate(scene_costs))
    return (
        np.concatenate([merges[:count], features.edges[graph.first_edges[order]]]),
        np.concatenate([costs[:count], raised_costs]),
    )


def get_term_weights(model: CostModel) -> Floats:
    """Return the weight of each of TERMS."""
    return np.array([model.terms.get(get_stored_name(name), 0) for name in TERMS], np.float32)


def compute_cost_inputs(features: GraphFeatures, weights: Weights) -> Floats:
    """Return (edges, 5): the columns of `compute_edge_sums`, then LIGHTNESS and LOG_CONTRAST."""
    means = features.lightness, np.log(features.cues["boundary_contrast"])
    sums = (features.lengths * mean for mean in means)
    return np.column_stack([compute_edge_sums(features, weights), *sums])


def compute_edge_sums(features: GraphFeatures, weights: Weights) -> Floats:
    """Return (edges, 3): the columns LENGTH, LOG_ODDS and PROBABILITY."""
    cues = {get_stored_name(name): cue for name, cue in features.cues.items()}
    model = weights.blend_models(features.field_fraction)
    log_odds = model.bias - features.low_contrast_penalty
    for name, weight in model.cues.items():
        log_odds += weight * np.log(cues[name])
    # The sigmoid. Importing scipy.special would slow the start of every command.
    probability, lengths = (1 + np.tanh(log_odds / 2)) / 2, features.lengths
    return np.stack([lengths, lengths * log_odds, lengths * probability], axis=1)


def _parse_weights(model: Model) -> Weights:
    return Weights.model_validate_json(model.content)
