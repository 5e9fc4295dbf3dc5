"""k-means on Lab colour and position, as in the second paper.

The centres are the best of several fits to a weighted sample, so each pixel is visited only twice.
"""

from dataclasses import replace
from itertools import cycle, islice
from math import ceil

import numpy as np
from numpy.random import Generator
from pydantic import Field

from tvseg.core.arrays import Array, Floats, Labels, Planes
from tvseg.core.colour import LAB_RANGE, convert_to_lab
from tvseg.core.planar_image import PlanarImage
from tvseg.core.simd import WIDTH
from tvseg.core.threads import map_row_blocks
from tvseg.segmentation.clustering.centres import (
    SEED_ROUNDS,
    Points,
    WeightedSample,
    find_nearest_centres,
    initialise_by_ward,
    initialise_randomly,
    run_lloyd_iterations,
    sample_seeds,
    sample_stratified,
)
from tvseg.segmentation.method import Method, MethodParams, MinSize

POINTS_PER_CLUSTER = 256, 1024
"""In the small sample, for the initial fits; and in the large one, for the final fit."""

MIN_SAMPLED_CLUSTERS = 16
MAX_STARTS = 9
START_BUDGET = 1000
"""The maximum of starts * clusters * features. With many clusters, the starts differ little."""

MIN_SAMPLING_WEIGHT = 1e-6
BLOCK_PIXELS = 50_000


class KMeansParams(MethodParams):
    clusters: int = Field(
        4, ge=1, le=256, description="Number of clusters. Each may be disconnected."
    )
    spatial_weight: float = Field(
        0.25, ge=0, le=100, description="At 1, the longer side counts as much as black to white."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Another seed gives another local minimum.")
    min_size: MinSize = 100


def kmeans(image: PlanarImage, params: KMeansParams) -> Labels:
    rng = np.random.default_rng(params.seed)
    small_sample, large_sample = _sample_pixels(image, params, rng)
    start_count = np.clip(
        START_BUDGET // (params.clusters * len(small_sample.points)), 1, MAX_STARTS
    )
    initialisers = islice(
        cycle([initialise_by_ward, initialise_by_ward, initialise_randomly]), start_count
    )
    minima = [
        run_lloyd_iterations(small_sample, initialise(small_sample, params.clusters, rng))
        for initialise in initialisers
    ]
    return _assign_pixels(
        image,
        run_lloyd_iterations(large_sample, min(minima, key=large_sample.compute_inertia)),
        params,
    )[0]


KMEANS = Method(
    "k-means clusters of colour and position.",
    KMeansParams,
    kmeans,
    smoother="tv",
    get_fixed_seconds=lambda params: 0.004 * params.clusters,
)


def _assign_pixels(
    image: PlanarImage, centres: Floats, params: KMeansParams
) -> tuple[Labels, Floats]:
    """Return each pixel's cluster label, and its squared distance from the centre."""
    labels, distances = np.empty(image.shape, np.int32), np.empty(image.shape, np.float32)
    height, width = image.shape
    step = max(1, BLOCK_PIXELS // width)

    def assign_rows(top: int, bottom: int) -> None:
        for start in range(top, bottom, step):
            rows = slice(start, min(bottom, start + step))
            y, x = np.ogrid[rows, :width]
            assignment = find_nearest_centres(
                _compute_points(image, image.planes[:, rows], y, x, params), centres
            )
            nearest, distances[rows] = (
                part[: y.size * width].reshape(-1, width) for part in assignment
            )
            labels[rows] = 1 + nearest

    map_row_blocks(assign_rows, height, width)
    return labels, distances


def _compute_points(
    image: PlanarImage, planes: Planes, y: Array, x: Array, params: KMeansParams
) -> Points:
    size = planes[0].size
    points = np.zeros((len(planes) + 2, WIDTH * ceil(size / WIDTH)), np.float32)
    view = points[:, :size].reshape(-1, *planes.shape[1:])
    view[:-2] = convert_to_lab(replace(image, planes=np.ascontiguousarray(planes)))
    scale = LAB_RANGE * params.spatial_weight / max(image.shape)
    view[-2], view[-1] = y * scale, x * scale
    return points


def _sample_pixels(
    image: PlanarImage, params: KMeansParams, rng: Generator
) -> list[WeightedSample]:
    """Return both samples. Half the weight favours outliers, which uniform sampling would miss."""
    sizes = [count * max(params.clusters, MIN_SAMPLED_CLUSTERS) for count in POINTS_PER_CLUSTER]

    def get_points(indices: Array) -> Points:
        planes = image.planes.reshape(len(image.planes), -1).take(indices[None], axis=1)
        return _compute_points(image, planes, *np.divmod(indices[None], image.shape[1]), params)

    uniform_points = get_points(rng.integers(image.planes[0].size, size=sizes[0]))
    weights = _assign_pixels(
        image, sample_seeds(uniform_points, params.clusters // SEED_ROUNDS + 2, rng), params
    )[1]
    weights += weights.mean() + MIN_SAMPLING_WEIGHT
    if image.valid is not None and image.valid.any():
        weights *= image.valid
    cumulative_weights = weights.ravel().astype(np.float64)
    cumulative_weights.cumsum(out=cumulative_weights)  # With `dtype`, it would make two arrays.
    samples = (sample_stratified(cumulative_weights, size, rng) for size in sizes)
    return [
        WeightedSample(get_points(indices), 1 / weights.take(indices).astype(float))
        for indices in samples
    ]
