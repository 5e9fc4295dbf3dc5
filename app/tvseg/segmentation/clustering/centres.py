"""Cluster centres for a weighted sample of points: seeding, and Lloyd's iterations."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array, Floats, Ints
from tvseg.core.jit import kernel, vector_kernel
from tvseg.core.simd import WIDTH, broadcast, load, store, where

Points = Floats
"""(features, points), with a multiple of WIDTH points."""

MAX_DISTANCE = 1e30
SEED_ROUNDS = 3
MAX_ITERATIONS = 100
TOLERANCE = 0.0002
"""Iterations stop when the inertia falls by less than this fraction."""


@dataclass(frozen=True)
class WeightedSample:
    points: Points
    weights: Array

    def compute_inertia(self, centres: Floats) -> float:
        return float((find_nearest_centres(self.points, centres)[1] * self.weights).sum())


def sample_stratified(cumulative_weights: Array, size: int, rng: Generator) -> Array:
    """Return one random index from each of `size` equal intervals of `cumulative_weights`."""
    return cumulative_weights.searchsorted(
        (np.arange(size) + 1 - rng.random(size)) / size * cumulative_weights[-1]
    )


def initialise_randomly(sample: WeightedSample, cluster_count: int, rng: Generator) -> Floats:
    return rng.permutation(sample_seeds(sample.points, cluster_count, rng))[:cluster_count]


def initialise_by_ward(sample: WeightedSample, cluster_count: int, rng: Generator) -> Floats:
    """Merge surplus seeds by Ward's criterion: usually lower inertia, but less varied starts."""
    nearest = find_nearest_centres(sample.points, sample_seeds(sample.points, cluster_count, rng))[
        0
    ]
    return _merge_by_ward(*compute_cluster_means(sample, nearest), cluster_count)


def sample_seeds(points: Points, seeds_per_round: int, rng: Generator) -> Floats:
    """k-means|| (Bahmani et al. 2012): each round favours points far from the seeds so far."""
    seeds, distance = [], np.ones(points.shape[1], np.float32)
    for _ in range(SEED_ROUNDS):
        indices = sample_stratified(distance.cumsum(dtype=np.float64), seeds_per_round, rng)
        seeds.append(np.ascontiguousarray(points.T[indices]))
        new_distance = find_nearest_centres(points, seeds[-1])[1]
        distance = np.minimum(distance, new_distance) if len(seeds) > 1 else new_distance
    return np.concatenate(seeds)


def _merge_by_ward(centres: Floats, sizes: Array, cluster_count: int) -> Floats:
    """Merge the pair of centres that adds least inertia, until `cluster_count` remain."""
    is_active = np.ones(len(centres), np.bool_)

    def compute_costs(index: int) -> Array:
        cost = np.square(centres - centres[index]).sum(1) / (1 / sizes + 1 / sizes[index])
        cost[~is_active], cost[index] = np.inf, np.inf
        return cost

    costs = np.array([compute_costs(index) for index in range(len(centres))], np.float32)
    for _ in range(len(centres) - cluster_count):
        target, source = divmod(int(costs.argmin()), len(centres))
        sizes[target] += sizes[source]
        centres[target] += (centres[source] - centres[target]) * sizes[source] / sizes[target]
        is_active[source] = False
        costs[source] = costs[:, source] = np.inf
        costs[target] = costs[:, target] = compute_costs(target)
    return centres[is_active]


def run_lloyd_iterations(
    sample: WeightedSample, centres: Floats, max_iterations: int = MAX_ITERATIONS
) -> Floats:
    """Return the centres, (clusters, features), to which `centres` converge on `sample`."""
    previous_inertia = np.inf
    for _ in range(max_iterations):
        nearest, distance = find_nearest_centres(sample.points, centres)
        centres = compute_cluster_means(sample, nearest)[0]
        inertia = float((distance * sample.weights).sum())
        if inertia >= (1 - TOLERANCE) * previous_inertia:
            break
        previous_inertia = inertia
    return centres


def find_nearest_centres(points: Points, centres: Floats) -> tuple[Ints, Floats]:
    """Return the index of each point's nearest centre, and the squared distance to it."""
    nearest, distance = np.empty((2, points.shape[1]), np.float32)
    _find_nearest(points, centres, nearest, distance)
    return nearest.astype(np.int32), distance


def compute_cluster_means(sample: WeightedSample, nearest: Ints) -> tuple[Floats, Array]:
    """Return the centre and the total weight of each non-empty cluster."""
    sizes = np.bincount(nearest, sample.weights)
    sums = np.zeros((len(sizes), len(sample.points)))
    _accumulate_sums(sample.points, sample.weights, nearest, sums)
    return (sums[sizes > 0] / sizes[sizes > 0, None]).astype(np.float32), sizes[sizes > 0]


@vector_kernel
def _find_nearest(points: Points, centres: Floats, nearest: Floats, distance: Floats) -> None:
    features, count = points.shape
    for point in range(0, count, WIDTH):
        best, min_distance = broadcast(0), broadcast(MAX_DISTANCE)
        for centre in range(len(centres)):
            squared = broadcast(0)
            for feature in range(features):
                difference = load(points, feature * count + point) - centres[centre, feature]
                squared += difference * difference
            nearer = squared < min_distance
            best, min_distance = where(nearer, centre, best), where(nearer, squared, min_distance)
        store(nearest, point, best)
        store(distance, point, min_distance)


@kernel
def _accumulate_sums(points: Points, weights: Array, nearest: Ints, sums: Array) -> None:
    for point in range(len(nearest)):
        cluster = np.uint32(nearest[point])
        for feature in range(len(points)):
            sums[cluster, feature] += weights[point] * points[feature, point]
