"""DINOv2 patch features, projected onto the principal components of the image's own patches."""

from collections.abc import Callable
from math import sqrt

import cv2
import numpy as np

from tvseg.core.arrays import Floats
from tvseg.core.onnx import IMAGE_SPEC, IMAGE_TENSOR, get_session
from tvseg.core.planar_image import PlanarImage
from tvseg.core.simd import WIDTH
from tvseg.segmentation.merging.feature_cues import EMBEDDING_SIZE
from tvseg.segmentation.merging.products import multiply_matrices
from tvseg.segmentation.merging.tone import compute_gamma

PATCH_SIZE = 14
PATCH_COUNT = 280
TARGET_BRIGHTNESS, MIN_GAMMA = 0.45, 0.45
"""The network separates the parts of a dark image better after a gamma correction."""

COMPONENT_COUNT = 32
LEADING_COUNT = 4
"""The principal components that are part of the embedding, beside the diffusion map."""

LEADING_WEIGHT, DIFFUSION_MAP_WEIGHT = 0.7, 0.4
DEVIATION_FLOOR = 0.05
DIFFUSION_TIME = 3
PCA_ITERATIONS, DIFFUSION_MAP_ITERATIONS = 2, 10

EPSILON = np.float32(1e-6)


def compute_patch_features(image: PlanarImage, patch_count: int = PATCH_COUNT) -> Floats:
    """Return (rows, columns, EMBEDDING_SIZE + COMPONENT_COUNT), one vector per patch."""
    return project_patch_tokens(compute_patch_tokens(image, patch_count))


def compute_patch_tokens(image: PlanarImage, patch_count: int = PATCH_COUNT) -> Floats:
    """Return (rows, columns, channels): the network's output for about `patch_count` patches."""
    rgb = _prepare_network_input(image, patch_count)
    session = get_session("deep", **{IMAGE_TENSOR: IMAGE_SPEC})
    (tokens,) = session.run(None, {IMAGE_TENSOR: rgb[None]})
    return np.reshape(tokens, (rgb.shape[1] // PATCH_SIZE, rgb.shape[2] // PATCH_SIZE, -1))


def project_patch_tokens(tokens: Floats) -> Floats:
    """Reduce the result of `compute_patch_tokens` to that of `compute_patch_features`."""
    components = compute_principal_components(_normalise_rows(tokens.reshape(-1, tokens.shape[2])))
    deviation = np.sqrt(components.var(axis=0).sum())
    leading = components[:, :LEADING_COUNT] * (LEADING_WEIGHT / (deviation + DEVIATION_FLOOR))
    features = np.hstack([leading, _compute_diffusion_map(components), components])
    return features.reshape(*tokens.shape[:2], -1)


def _prepare_network_input(image: PlanarImage, patch_count: int) -> Floats:
    """Return RGB planes of about `patch_count` whole patches, with the aspect ratio of `image`."""
    height, width = image.shape
    rows = min(max(round(sqrt(patch_count * height / width)), 1), patch_count)
    size = max(round(patch_count / rows), 1) * PATCH_SIZE, rows * PATCH_SIZE
    rgb = image.planes[:3] if image.colour else image.planes.mean(axis=0, keepdims=True)
    interpolation = cv2.INTER_AREA if size[0] < width else cv2.INTER_LINEAR
    resized = np.stack([cv2.resize(plane, size, interpolation=interpolation) for plane in rgb])
    resized = resized.clip(0, 1)
    resized **= compute_gamma(float(resized.mean()), TARGET_BRIGHTNESS, MIN_GAMMA)
    return np.repeat(resized, 3 // len(rgb), axis=0)


def compute_principal_components(tokens: Floats) -> Floats:
    centred = tokens - tokens.mean(axis=0)
    transposed = np.ascontiguousarray(centred.T)

    def multiply_by_scatter(vectors: Floats) -> Floats:
        return multiply_matrices(transposed, multiply_matrices(centred, vectors))

    return multiply_matrices(
        centred,
        _compute_eigenpairs(multiply_by_scatter, len(transposed), COMPONENT_COUNT, PCA_ITERATIONS)[
            1
        ],
    )


def _compute_diffusion_map(components: Floats) -> Floats:
    """Embed the patches so that those of one object are close (Coifman and Lafon, 2006)."""
    directions = _normalise_rows(components)
    affinity = np.maximum(multiply_matrices(directions, directions.T), 0) ** 2
    weights = 1 / np.sqrt(affinity.sum(axis=1, keepdims=True) + EPSILON)
    affinity *= weights * weights.T
    values, vectors = _compute_eigenpairs(
        lambda vectors: multiply_matrices(affinity, vectors),
        len(affinity),
        EMBEDDING_SIZE - LEADING_COUNT + 1,
        DIFFUSION_MAP_ITERATIONS,
    )
    coordinates = (vectors * weights)[:, 1:]  # The first is constant.
    return coordinates * (
        DIFFUSION_MAP_WEIGHT * values[1:] ** DIFFUSION_TIME / (coordinates.std(axis=0) + EPSILON)
    )


def _compute_eigenpairs(
    multiply: Callable[[Floats], Floats], size: int, count: int, iterations: int
) -> tuple[Floats, Floats]:
    """Return `count` leading eigenvalues and vectors of a symmetric matrix: subspace iteration."""
    # Twice as fast as scipy.linalg.eigh with subset_by_index at these sizes.
    basis = np.random.default_rng(0).standard_normal((size, WIDTH * (count // WIDTH + 1)), "f")
    for _ in range(iterations):
        basis = np.linalg.qr(multiply(basis))[0]
    values, vectors = np.linalg.eigh(multiply_matrices(basis.T, multiply(basis)))
    return values[::-1][:count], multiply_matrices(basis, vectors[:, ::-1][:, :count])


def _normalise_rows(rows: Floats) -> Floats:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + EPSILON)
