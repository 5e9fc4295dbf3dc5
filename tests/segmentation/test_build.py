"""Building and cutting: region counts, large hierarchies and masks with many components."""

import tracemalloc

import numpy as np
import pytest
from skimage import data

from tests.segmentation.partitions import assert_label_rules, is_refinement_of, run, segment
from tvseg.segmentation.cuts import describe_unmet_options
from tvseg.segmentation.merge import MergeParams
from tvseg.segmentation.merging import isolated_leaves
from tvseg.segmentation.postprocessing import postprocess

IMAGE = np.ascontiguousarray(data.coffee()[::3, ::3])
SHAPE = IMAGE.shape[:2]


def make_sparse_mask(shape, solid_rows=0):
    """Return isolated pixels on a grid, below `solid_rows` valid rows."""
    mask = np.zeros(shape, bool)
    mask[::2, ::2] = mask[:solid_rows] = True
    return mask


@pytest.mark.parametrize("method", ["gbs", "kmeans", "ncut", "watershed", "flat"])
def test_regions_above_method_count_subdivide_its_regions(method):
    coarser = segment(IMAGE, method=method)
    for count in coarser.max() + 1, 400, 1000:
        labels = segment(IMAGE, method=method, regions=int(count))
        assert_label_rules(labels, SHAPE)
        assert labels.max() == count
        assert is_refinement_of(labels, coarser)
        assert np.bincount(labels.ravel())[1:].min() >= 3
        coarser = labels


@pytest.mark.parametrize("options", [{}, {"superpixels": 50}, {"max_side": 120}])
def test_slic_meets_regions_above_superpixels(options):
    labels = segment(IMAGE, method="slic", regions=1000, **options)
    assert_label_rules(labels, SHAPE)
    assert labels.max() == 1000


def test_subdivision_obeys_explicit_min_size():
    labels = segment(IMAGE, method="kmeans", regions=200, min_size=40)
    assert labels.max() == 200
    assert np.bincount(labels.ravel())[1:].min() >= 40


@pytest.mark.parametrize("options", [{}, {"regions": 30}, {"max_side": 150}])
def test_tree_format_keeps_regions_above_agglomeration_limit(monkeypatch, options):
    monkeypatch.setattr(postprocess, "MAX_AGGLOMERATED_REGIONS", 100)
    options = {"method": "watershed", "flat_share": 0, "min_size": 1, **options}
    expected = segment(IMAGE, **options)
    result = run(IMAGE, format="tree", **options)
    assert "regions" in options or expected.max() > 100
    np.testing.assert_array_equal(result.labels, expected)
    assert_label_rules(result.hierarchy.cut(regions=7), SHAPE)
    assert result.hierarchy.cut(level=1).max() == 1


@pytest.mark.parametrize("method", ["merge", "gbs", "ncut"])
@pytest.mark.parametrize("solid_rows", [0, 41])
def test_isolated_leaves_remain_regions(monkeypatch, method, solid_rows):
    monkeypatch.setattr(isolated_leaves, "MAX_ISOLATED_LEAVES", 10)
    mask = make_sparse_mask(SHAPE, solid_rows)
    component_count = np.count_nonzero(mask[solid_rows:]) + (solid_rows > 0)
    labels = segment(IMAGE, mask, method=method, regions=1)
    assert_label_rules(labels, SHAPE, mask)
    assert labels.max() == component_count


@pytest.mark.parametrize("method", ["merge", "gbs"])
def test_memory_under_many_components_is_proportional_to_pixels(method):
    pixels, mask = data.coffee(), make_sparse_mask((400, 600), solid_rows=41)
    options = {"method": method, "smoother": "none", "regions": 5}
    segment(pixels, mask, **options)  # Loads the kernels.
    tracemalloc.start()
    segment(pixels, mask, **options)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 150 * mask.size  # Agglomerating every component takes over 300.


def test_unmet_options_are_reported():
    mask = make_sparse_mask(SHAPE)
    count = np.count_nonzero(mask)
    labels = segment(IMAGE, mask, regions=5, min_size=10)
    regions, min_size = describe_unmet_options(labels, count, MergeParams(regions=5, min_size=10))
    assert regions.startswith(f"regions=5 is not met: the count is {count}.")
    assert min_size.startswith(f"min_size=10 is not met by {count} of {count} regions.")


def test_met_options_are_not_reported():
    labels = segment(IMAGE, regions=5, min_size=10)
    assert describe_unmet_options(labels, 5, MergeParams(regions=5, min_size=10)) == ()
