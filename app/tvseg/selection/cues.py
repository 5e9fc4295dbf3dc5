"""Cues that a leaf should change side. The fitted weights depend on every constant here."""

import numpy as np

from tvseg.core.arrays import Array, Floats
from tvseg.selection.contrast import compute_contrast_cues
from tvseg.selection.index import Cues, SegmentationIndex
from tvseg.selection.query import Query

# Added to distances, so that their logarithms ignore smaller values.
GEODESIC_FLOOR, PIXEL_FLOOR = 0.01, 8

MAX_PATH_COST = 30
MAX_EXPONENT = 30
EPSILON = 1e-6


def compute_leaf_cues(query: Query) -> Cues:
    """Return one value per leaf for each cue that applies to `query`."""
    index = query.index
    cues = {"bias": np.ones_like(index.areas), "level": query.levels}
    if query.kind == "box":
        return cues | _compute_box_cues(query)
    cues["geodesic"] = _compute_geodesic(index, query.same_leaves[-1:])
    cues["distance"] = np.log((query.distances + PIXEL_FLOOR) / (query.radius + PIXEL_FLOOR))
    if query.previous is not None:
        contrasts = compute_contrast_cues(index, (query.previous > 0).astype(np.float32))
        cues["previous"] = query.sign * query.previous
        cues["descriptor_contrast"] = query.sign * contrasts["descriptor_contrast"]
    if query.kind == "correction":
        return cues | _compute_correction_cues(query)
    return cues | {
        "border_level": index.compute_merge_levels(np.flatnonzero(index.border_lengths)),
        "similarity": _compute_similarity(query),
        "radius": np.full_like(index.areas, np.log(query.radius)),
    }


def _compute_correction_cues(query: Query) -> Cues:
    """The error that a point corrects usually spans from it to the boundary of the mask."""
    index, seeds = query.index, query.opposite_leaves
    cues = {
        "side": np.full_like(index.areas, query.sign),
        "proximity": query.proximities,
        "boundary_distance": np.log1p(query.boundary_distances / query.radius),
    }
    if len(seeds):
        first, second = (axis - axis[seeds, None] for axis in index.centroids.T)
        distances = np.sqrt((np.square(first) + np.square(second)).min(axis=0))
        cues["opposite_distance"] = np.log(
            (distances + PIXEL_FLOOR) / (query.distances + PIXEL_FLOOR)
        )
    if query.is_foreground or not len(seeds):
        seeds = np.append(seeds, np.flatnonzero(index.border_lengths))
    return cues | {"opposite_geodesic": _compute_geodesic(index, seeds)}


def _compute_box_cues(query: Query) -> Cues:
    index, (low, high) = query.index, query.position
    offsets = (2 * index.centroids - low - high) / (high - low)
    squared_radii = np.square(offsets).sum(axis=1).clip(0, 2)
    contrasts = compute_contrast_cues(index, query.is_allowed * (1 - squared_radii / 2))
    return contrasts | {"geodesic": _compute_geodesic(index, query.seeds)}


def _compute_geodesic(index: SegmentationIndex, seeds: Array) -> Floats:
    costs = index.compute_geodesic_distances(seeds)
    return np.log(np.minimum(costs, MAX_PATH_COST) + GEODESIC_FLOOR)


def _compute_similarity(query: Query) -> Floats:
    """Return the cosine between each leaf's embedding and the mean one around the point."""
    embeddings, exponents = query.index.embeddings, (query.distances / query.radius) ** 2
    weights = query.index.areas * np.exp(-np.minimum(exponents, MAX_EXPONENT))
    mean = np.einsum("i,ij->j", weights, embeddings)
    return np.einsum("ij,j->i", embeddings, mean / (np.linalg.norm(mean) + EPSILON))
