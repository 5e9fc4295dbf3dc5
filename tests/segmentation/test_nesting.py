"""Large photos: the cuts of all working sizes nest, and the working size has no step."""

import cv2
import numpy as np
import pytest
from skimage import data

from tests.segmentation.partitions import (
    assert_label_rules,
    compute_covering,
    is_refinement_of,
    segment,
)
from tvseg.core.hierarchy import Hierarchy
from tvseg.jobs.options import parse_segment_job
from tvseg.jobs.preprocessing import compute_working_shape
from tvseg.segmentation.postprocessing.nesting import nest_hierarchies

PHOTO = cv2.resize(data.coffee(), (900, 600), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("has_mask", [False, True])
def test_one_more_region_is_one_split(has_mask):
    mask = np.indices(PHOTO.shape[:2]).sum(axis=0) % 700 > 40 if has_mask else None
    coarser = segment(PHOTO, mask, regions=100)
    for count in 101, 8192, 8193:
        labels = segment(PHOTO, mask, regions=count)
        assert_label_rules(labels, PHOTO.shape[:2], mask)
        assert labels.max() == count
        assert is_refinement_of(labels, coarser)
        coarser = labels


def test_fragments_between_two_tracings_of_a_boundary_split_last():
    columns = np.broadcast_to(np.arange(60), (20, 60))
    levels = np.array([0.2, 0.9], np.float32)
    coarse = Hierarchy(np.int32(1 + (columns >= 30)), np.int32([[1, 2]]), levels[1:])
    fine_leaves = np.int32(1 + (columns >= 29) + (columns >= 45))
    nested = nest_hierarchies(coarse, 2, Hierarchy(fine_leaves, np.int32([[2, 3], [1, 2]]), levels))
    np.testing.assert_array_equal(nested.cut(regions=2), coarse.leaves)
    assert compute_covering(nested.cut(regions=3), 1 + (columns >= 30) + (columns >= 45)) == 1
    assert nested.leaf_count == 4


@pytest.mark.parametrize("regions", [None, 101, 8193])
def test_working_size_is_continuous_in_the_image_size(regions):
    job = parse_segment_job({"regions": regions})
    sides = np.array([compute_working_shape((side, side), job)[0] for side in range(1, 8000)])
    assert np.abs(np.diff(sides)).max() <= 4
    assert sides[-1] < 5000


def test_subdivisions_of_another_method_are_nested():
    pixels = PHOTO[::3, ::3]
    coarser = segment(pixels, method="kmeans", regions=1000)
    for count in 1001, 3000:
        labels = segment(pixels, method="kmeans", regions=count)
        assert labels.max() == count
        assert is_refinement_of(labels, coarser)
        coarser = labels
