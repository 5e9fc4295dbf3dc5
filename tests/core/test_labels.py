import numpy as np
import pytest
from scipy import ndimage
from skimage import measure

from tvseg.core import threads
from tvseg.core.labels import (
    compute_areas,
    compute_region_sums,
    label_components,
    map_labels,
    renumber_labels,
)
from tvseg.core.runs import Runs
from tvseg.segmentation.merging.graph import build_region_graph


@pytest.fixture(scope="module")
def label_maps():
    """Small maps with few labels, which cover every arrangement of corners and masked pixels."""
    rng = np.random.default_rng(0)
    return [
        rng.integers(0, rng.integers(1, 5), rng.integers(1, 9, 2), np.int32) for _ in range(1000)
    ]


def test_run_length_encoding_round_trips(label_maps):
    for labels in label_maps:
        np.testing.assert_array_equal(
            Runs.from_labels(labels * 700_000_000).to_labels(), labels * 700_000_000
        )


def test_components_match_scikit_image(label_maps):
    for labels in label_maps:
        np.testing.assert_array_equal(
            label_components(labels), measure.label(labels, connectivity=2)
        )


def test_run_neighbours_match_region_graph(label_maps):
    for components in map(label_components, label_maps):
        actual = {
            frozenset(pair)
            for pair in Runs.from_labels(components).find_neighbours()
            if pair[0] != pair[1]
        }
        assert actual == set(map(frozenset, build_region_graph(components).edges))


@pytest.mark.parametrize("bands", [1, 2, 3, 4, 7])
def test_sums_and_areas_match_scipy(label_maps, bands):
    for labels in label_maps[:100]:
        planes = np.random.default_rng(0).random((bands, *labels.shape), np.float32)
        indices, ones = np.arange(labels.max() + 1), np.ones(labels.shape)
        expected = [ndimage.sum_labels(plane, labels, indices) for plane in [*planes, ones]]
        np.testing.assert_allclose(compute_region_sums(labels, planes).T, expected)
        np.testing.assert_array_equal(compute_areas(labels), expected[-1])


def test_renumbering_uses_raster_order_and_keeps_zero():
    labels = np.int32([[9, 0, 4], [9, 7, 4]])
    assert renumber_labels(labels).tolist() == [[1, 0, 2], [1, 3, 2]]
    assert (map_labels(labels, np.arange(10, dtype=np.int32) * 2) == labels * 2).all()


def test_runs_do_not_depend_on_thread_count(label_maps, monkeypatch):
    monkeypatch.setattr(threads, "MIN_PIXELS_PER_THREAD", 1)

    def list_results(labels):
        runs = Runs.from_labels(labels)
        return runs.starts, runs.find_neighbours(), runs.find_connections(), runs.to_labels()

    for labels in label_maps[:200]:
        with threads.limit_threads(1):
            expected = list_results(labels)
        with threads.limit_threads(3):
            np.testing.assert_equal(list_results(labels), expected)
