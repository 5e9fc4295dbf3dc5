import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from tvseg.core.decoded_image import DecodedImage, Segmentation
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.labels import label_components, renumber_labels
from tvseg.export.registry import FORMATS


def generate_label_maps():
    rng = np.random.default_rng(0)
    rings = np.abs(np.indices((11, 11)) - 5).max(axis=0) % 2 + 1
    yield from map(np.array, ([[1]], [[1, 1, 2, 0, 3]], [[1], [2], [2]], [[0, 0]]))
    yield from (rings, np.indices((6, 7)).sum(axis=0) % 2 + 1, np.ones((150, 130)))
    for _ in range(12):  # Noise has every kind of corner, hole and masked gap.
        yield rng.integers(0, rng.integers(2, 5), rng.integers(2, 18, 2))
    yield rng.random((20, 20)) < 0.75
    for sigma in (1.5, 4):
        field = gaussian_filter(rng.normal(size=(50, 70)), sigma)
        yield np.digitize(field, np.quantile(field, [0.1, 0.4, 0.7]))


@pytest.fixture(scope="session")
def make_result():
    def result(labels, image=None):
        labels = np.ascontiguousarray(labels, np.int32)
        pixels = np.random.default_rng(1).integers(0, 256, (*labels.shape, 3), np.uint8)
        image = image or DecodedImage(pixels, True, None if labels.all() else labels > 0)
        return Segmentation(image, labels, int(labels.max()), Hierarchy(labels))

    return result


@pytest.fixture(scope="session")
def results(make_result):
    """Edge-case label maps, with connected and with disconnected regions."""
    maps = [labels.astype(np.int32) for labels in generate_label_maps()]
    return [
        make_result(relabel(labels))
        for labels in maps
        for relabel in (label_components, renumber_labels)
    ]


@pytest.fixture(scope="session")
def export():
    return lambda name, result, **options: FORMATS[name].write(
        result, FORMATS[name].params(**options)
    )
