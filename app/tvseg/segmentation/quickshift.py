"""Quick shift: each pixel links to its nearest denser neighbour, in position and colour.

Vedaldi and Soatto, "Quick shift and kernel methods for mode seeking", ECCV 2008.
"""

from collections.abc import Callable
from math import ceil

import numpy as np
from pydantic import Field

from tvseg.core.arrays import Array, Floats, Ints, Labels, Planes
from tvseg.core.jit import inline, kernel
from tvseg.core.planar_image import PlanarImage
from tvseg.core.simd import WIDTH, Vector, broadcast, load, reduce_all, store, where
from tvseg.core.threads import map_row_blocks
from tvseg.core.union_find import find
from tvseg.segmentation.clustering.padded_planes import (
    UNROLLED_BANDS,
    PaddedPlanes,
    compute_lab_features,
    pad_planes,
)
from tvseg.segmentation.method import Method, MethodParams, MinSize

SIGMAS_IN_WINDOW = 3

MAX_BANDS = 8
"""Time is proportional to the band count, so more are projected onto principal components."""

PCA_SAMPLE_SIZE = 20_000

MAX_SCALED_EXPONENT = 1.5
"""Clamps each Gaussian weight at 2**-64, above the subnormal range."""

INCLUSIVE_LIMIT = 1.000001
"""Makes a strict comparison accept a link of exactly `max_dist`."""


class QuickshiftParams(MethodParams):
    kernel_size: float = Field(
        4, ge=0.5, le=20, description="Sigma of the density estimate, in pixels."
    )
    max_dist: float = Field(
        110, gt=0, le=150, description="Longest link. Larger gives fewer regions."
    )
    ratio: float = Field(5, ge=0, le=10, description="Weight of Lab colour against position.")
    min_size: MinSize = 200


def quickshift(image: PlanarImage, params: QuickshiftParams) -> Labels:
    window = ceil(SIGMAS_IN_WINDOW * params.kernel_size)
    radius = max(window, int(params.max_dist))
    padding = min(radius, image.shape[0] - 1), min(radius, image.shape[1] - 1)
    if len(image.planes) > MAX_BANDS:
        projected = PlanarImage(_project_features(image), valid=image.valid)
        padded = pad_planes(projected, lambda block: block.planes, params.ratio, padding)
    else:
        padded = pad_planes(image, compute_lab_features, params.ratio, padding)

    dy, dx = np.mgrid[-padding[0] : padding[0] + 1, -padding[1] : padding[1] + 1].reshape(2, -1)
    offsets, squared_lengths = dy * padded.stride + dx, (dy * dy + dx * dx).astype(np.float32)
    in_window = np.maximum(abs(dy), abs(dx)) <= window
    density = _estimate_density(
        padded, offsets[in_window], squared_lengths[in_window], params.kernel_size
    )

    nearest_first = np.argsort(squared_lengths, kind="stable")
    in_radius = nearest_first[squared_lengths[nearest_first] <= params.max_dist**2]
    parent = _find_parents(
        padded, density, offsets[in_radius], squared_lengths[in_radius], params.max_dist
    )
    labels = np.empty(image.shape, np.int32)
    _label_by_root(parent, padded.start, padded.stride, labels)
    return labels


def _project_features(image: PlanarImage) -> Planes:
    """Return the MAX_BANDS leading principal components of the Lab features of `image`."""
    features = compute_lab_features(image).reshape(len(image.planes), -1)
    pixels = np.arange(features.shape[1]) if image.valid is None else np.flatnonzero(image.valid)
    sample = features[:, pixels[:: len(pixels) // PCA_SAMPLE_SIZE | 1]]
    axes = np.linalg.eigh(np.cov(sample, bias=True))[1][:, -MAX_BANDS:].astype(np.float32)
    return (axes.T @ features).reshape(MAX_BANDS, *image.shape)


def _estimate_density(
    padded: PaddedPlanes, offsets: Array, squared_lengths: Floats, sigma: float
) -> Floats:
    density = np.zeros_like(padded.bands[0])
    _map_vector_blocks(padded, _sum_gaussians, offsets, squared_lengths, 0.5 / sigma**2, density)
    return density


def _find_parents(
    padded: PaddedPlanes, density: Floats, offsets: Array, squared_lengths: Floats, limit: float
) -> Ints:
    parent = np.empty(len(density), np.int32)
    _map_vector_blocks(
        padded, _link_to_denser, offsets, squared_lengths, float(limit**2), density, parent
    )
    return parent


def _map_vector_blocks(
    padded: PaddedPlanes, function: Callable[..., None], *arguments: object
) -> None:
    """Run `function` over the image in blocks of whole vectors, so no two threads share one."""

    def process_block(first: int, last: int) -> None:
        function(
            padded.bands, padded.start + first * WIDTH, padded.start + last * WIDTH, *arguments
        )

    map_row_blocks(process_block, ceil(padded.shape[0] * padded.stride / WIDTH), WIDTH)


@inline
def _compute_squared_distance(
    bands: Floats, pixel: int, offset: int, squared_length: float
) -> Vector:
    """Return the distance in position and colour from WIDTH pixels to those at `offset`."""
    squared, plane_size = broadcast(squared_length), bands.shape[1]
    for band in range(UNROLLED_BANDS):
        difference = load(bands, band * plane_size + pixel + offset) - load(
            bands, band * plane_size + pixel
        )
        squared += difference * difference
    for band in range(UNROLLED_BANDS, len(bands)):
        difference = load(bands, band * plane_size + pixel + offset) - load(
            bands, band * plane_size + pixel
        )
        squared += difference * difference
    return squared


@kernel
def _sum_gaussians(
    bands: Floats,
    first: int,
    last: int,
    offsets: Array,
    squared_lengths: Floats,
    rate: float,
    sums: Floats,
) -> None:
    for pixel in range(first, last, WIDTH):
        density = broadcast(0)
        for index in range(len(offsets)):
            # exp(-x) as the sixteenth power of a cubic in x / 16: accurate to 0.00003 of the peak.
            x = _compute_squared_distance(bands, pixel, offsets[index], squared_lengths[index]) * (
                rate / 16
            )
            x = where(x < MAX_SCALED_EXPONENT, x, MAX_SCALED_EXPONENT)
            root = 1 + x * (x * (0.5 - x * (1 / 6)) - 1)
            for _ in range(4):
                root *= root
            density += root
        store(sums, pixel, density)


@kernel
def _link_to_denser(
    bands: Floats,
    first: int,
    last: int,
    offsets: Array,
    squared_lengths: Floats,
    limit: float,
    density: Floats,
    parent: Ints,
) -> None:
    """`offsets` are sorted by length, so the search ends once no later one can be closer."""
    chosen = np.empty(WIDTH, np.float32)
    for pixel in range(first, last, WIDTH):
        own, best, choice = load(density, pixel), broadcast(limit * INCLUSIVE_LIMIT), broadcast(0)
        for index in range(1, len(offsets)):
            offset = offsets[index]
            if reduce_all(best <= squared_lengths[index]):
                break
            other = load(density, pixel + offset)
            is_denser = own <= other if offset < 0 else own < other  # Ties go to the earlier pixel.
            distance = _compute_squared_distance(bands, pixel, offset, squared_lengths[index])
            is_closer = is_denser & (distance < best)
            best, choice = where(is_closer, distance, best), where(is_closer, index, choice)
        store(chosen, 0, choice)
        for lane in range(WIDTH):
            parent[pixel + lane] = pixel + lane + offsets[int(chosen[lane])]


@kernel
def _label_by_root(parent: Ints, start: int, stride: int, labels: Labels) -> None:
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            labels[y, x] = find(parent, start + y * stride + x) - start + 1


QUICKSHIFT = Method(
    "Quick shift: links each pixel to its nearest neighbour of higher density.",
    QuickshiftParams,
    quickshift,
    smoother="cae",
    bytes_per_pixel=80,
    bytes_per_tile_pixel=160,  # The padding of `max_dist` dominates on a small image.
    microseconds_per_pixel=0.26,
    get_relative_time=lambda params: (
        0.3 * (params.kernel_size / 4) ** 2 + 0.7 * params.max_dist / 60
    ),
)
