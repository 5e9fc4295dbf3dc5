"""`kmeans` with the second paper's 24 clusters. Only our time includes making the features."""

from collections.abc import Callable

import numpy as np

from tvseg.benchmarks.cases.case import (
    Baseline,
    BenchmarkCase,
    Metrics,
    Sample,
    prepare_segmentation,
    require_module,
)
from tvseg.core.arrays import Array
from tvseg.core.colour import LAB_RANGE

CLUSTERS, SPATIAL_WEIGHT = 24, 0.5


def _compute_features(sample: Sample) -> Array:
    from skimage.color import rgb2lab

    shape = sample.rgb.shape[:2]
    position = np.indices(shape, np.float32) * (LAB_RANGE * SPATIAL_WEIGHT / max(shape))
    return np.dstack([rgb2lab(sample.rgb / np.float32(255)), *position]).reshape(-1, 5)


def _prepare_scikit_learn(sample: Sample) -> Callable[[], Array]:
    from sklearn.cluster import KMeans

    features = _compute_features(sample)
    return lambda: KMeans(CLUSTERS, random_state=0).fit_predict(features)


def _compute_inertia(sample: Sample, labels: Array) -> Metrics:
    labels, total = labels.ravel(), 0.0
    sizes = np.bincount(labels).clip(1)
    for feature in _compute_features(sample).T:
        total += np.square(feature - (np.bincount(labels, feature) / sizes)[labels]).mean()
    return {"inertia a pixel": float(total)}


KMEANS = BenchmarkCase(
    prepare_segmentation(
        method="kmeans",
        clusters=CLUSTERS,
        spatial_weight=SPATIAL_WEIGHT,
        connected=False,
        min_size=1,
    ),
    (
        Baseline(
            "scikit-learn",
            _prepare_scikit_learn,
            require_module("sklearn", "scikit-learn"),
            slow=True,
        ),
    ),
    _compute_inertia,
)
