"""`membranes` on generated images, with no option but the method."""

import numpy as np
import pytest

from tests.segmentation.partitions import assert_label_rules, segment
from tvseg import score
from tvseg.benchmarks.cell_images import make_membranes
from tvseg.segmentation.cells.agglomeration import merge_fragments


@pytest.mark.parametrize("is_dark", [False, True])
@pytest.mark.parametrize("diameter", [12, 30, 120])
def test_membranes_finds_size_and_polarity(diameter, is_dark):
    image, truth = make_membranes((max(5 * diameter, 160),) * 2, diameter)
    labels = segment(~image if is_dark else image, method="membranes")
    assert_label_rules(labels, image.shape)
    assert score(labels, truth)["instance_f1"] >= 0.9


def merge_by_brute_force(labels, membrane, max_strength):
    labels = labels.copy()
    while True:
        strengths = {}
        for here, there in (np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1]):
            values = np.maximum(membrane[here], membrane[there])
            for *pair, value in zip(
                labels[here].flat, labels[there].flat, values.flat, strict=True
            ):
                strengths.setdefault(tuple(sorted(pair)), []).append(value)
        means = [(np.mean(values), a, b) for (a, b), values in strengths.items() if a != b]
        strength, first, second = min(means, default=(1, 0, 0))
        if strength >= max_strength:
            return labels
        labels[labels == second] = first


@pytest.mark.parametrize("seed", range(3))
def test_fragments_merge_by_mean_membrane_strength(seed):
    rng = np.random.default_rng(seed)
    fragments = np.arange(1, 21, dtype=np.int32).reshape(4, 5).repeat(3, 0).repeat(3, 1)
    membrane = rng.random(fragments.shape, np.float32) ** 2
    labels = merge_fragments(fragments, membrane, 0.47)
    expected = merge_by_brute_force(fragments, membrane, 0.47)
    assert 1 < labels.max() < fragments.max()
    np.testing.assert_array_equal(labels, np.unique(expected, return_inverse=True)[1] + 1)
