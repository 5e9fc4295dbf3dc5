"""Cues from an image's own codebook and the co-occurrence of its codewords.

Codewords that are often adjacent, like a zebra's black and white, belong to one surface, and a
rare pair indicates a boundary (after Isola et al., 2014).
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from tvseg.core.arrays import Array, Floats
from tvseg.core.jit import vector_kernel
from tvseg.segmentation.merging.approximations import approximate_decay
from tvseg.segmentation.merging.diffusion import DiffusionOperators
from tvseg.segmentation.merging.products import (
    compute_edge_distances,
    compute_edge_products,
    multiply_matrices,
    pad_columns,
)

F32 = np.float32

TEMPERATURE_SCALES, TEMPERATURE_OFFSET = (0.6, 0.6, 0.6, 1.5), 2
"""The softmax temperature of each assignment is linear in the mean squared quantisation error."""

MAX_DISTANCE = F32(1e30)
CENTRE_INERTIA = F32(1e-4)
"""Keeps a centre in place if almost no region is assigned to it."""

NEAR_STEPS, SURROUND_STEPS, FAR_STEPS = 3, 6, 6
"""Diffusion steps."""

PSEUDOCOUNT = np.float32(1e-3)
AFFINITY_FLOOR, CONTRAST_FLOOR = 0.01, 0.02


@dataclass(frozen=True)
class CodebookCues:
    affinity: Floats
    """(edges,): how often the codewords of the two regions co-occur in this image."""

    contrast: Floats
    """(edges,): the Hellinger distance between the neighbourhoods of the two regions."""

    cooccurrence: Floats
    """(regions, codewords): the distribution of codewords that co-occur with a region's own."""

    def to_dict(self, prefix: str) -> dict[str, Floats]:
        return {
            f"{prefix}_affinity": self.affinity + AFFINITY_FLOOR,
            f"{prefix}_contrast": self.contrast + CONTRAST_FLOOR,
        }


def compute_codebook_cues(
    features: Floats, codeword_count: int, operators: DiffusionOperators
) -> CodebookCues:
    """Quantise `features`, (regions, dimensions) in units comparable with Lab, and compare them."""
    memberships = compute_memberships(features, operators.areas, codeword_count)
    near = operators.edge_aware.diffuse(memberships, NEAR_STEPS)
    surround = operators.isotropic.diffuse(memberships, SURROUND_STEPS)
    joint: Array = multiply_matrices((near * operators.areas[:, None]).T, surround)
    joint += joint.T + PSEUDOCOUNT
    similarity: Array = joint / np.sqrt(np.outer(joint.diagonal(), joint.diagonal()))
    far = operators.edge_aware.diffuse(near, FAR_STEPS - NEAR_STEPS)
    return CodebookCues(
        compute_edge_products(multiply_matrices(near, similarity), near, operators.edges),
        compute_edge_distances(np.sqrt(far), operators.edges),
        multiply_matrices(memberships, np.divide(joint, joint.sum(axis=1, keepdims=True))),
    )


def compute_memberships(features: Floats, areas: Floats, codeword_count: int) -> Floats:
    """Return (regions, codeword_count): the soft assignment of each region to k-means centres.

    The centres start from a fixed pattern with the covariance of `features`, and every step is
    continuous. So the result does not depend on the order of the regions, and a small change to
    the image changes it little.
    """
    weights = np.sqrt(areas)
    weights[0] = 0  # Row 0 is for masked pixels.
    weights /= weights.sum()
    points = np.ascontiguousarray(features.T)
    points = points - np.einsum("ij,j->i", points, weights)[:, None]
    moments = pad_columns(np.column_stack([(points * weights).T, weights]))
    variances, axes = np.linalg.eigh(multiply_matrices(points, moments)[:, : len(points)])
    pattern = _get_initial_pattern(codeword_count, len(points))
    centres = multiply_matrices(pattern, multiply_matrices(axes * np.sqrt(abs(variances)), axes.T))
    memberships = np.empty((codeword_count, len(features)), F32)
    scratch = np.empty(len(features), F32)
    for index, scale in enumerate(TEMPERATURE_SCALES):
        if index:
            sums = multiply_matrices(memberships, moments)[:, : len(points) + 1]
            centres = (sums[:, :-1] + CENTRE_INERTIA * centres) / (sums[:, -1:] + CENTRE_INERTIA)
        _assign_softly(points, weights, np.ascontiguousarray(centres), scale, scratch, memberships)
    return np.ascontiguousarray(memberships.T)


@cache
def _get_initial_pattern(codeword_count: int, dimensions: int) -> Floats:
    half = np.random.default_rng(0).standard_normal((codeword_count // 2, dimensions))
    return np.vstack([half, -half], dtype=F32)


@vector_kernel
def _assign_softly(
    points: Floats, weights: Floats, centres: Floats, scale: float, scratch: Floats, result: Floats
) -> None:
    """Store the softmax over `centres` of the negative squared distances to `points`, (d, n)."""
    count = len(weights)
    for index in range(count):
        scratch[index] = MAX_DISTANCE
    for codeword in range(len(centres)):
        row = result[codeword]
        for index in range(count):
            row[index] = 0
        for dimension in range(len(points)):
            values, centre = points[dimension], centres[codeword, dimension]
            for index in range(count):
                row[index] += (values[index] - centre) * (values[index] - centre)
        for index in range(count):
            scratch[index] = min(scratch[index], row[index])
    error = F32(0)
    for index in range(count):
        error += weights[index] * scratch[index]
    rate = F32(1 / (scale * error + TEMPERATURE_OFFSET))
    totals = np.zeros(count, F32)
    for codeword in range(len(centres)):
        row = result[codeword]
        for index in range(count):
            row[index] = approximate_decay((row[index] - scratch[index]) * rate)
            totals[index] += row[index]
    for index in range(count):
        scratch[index] = F32(1) / totals[index]
    for codeword in range(len(centres)):
        row = result[codeword]
        for index in range(count):
            row[index] *= scratch[index]
