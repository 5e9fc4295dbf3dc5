"""Helpers that run a method and check label maps."""

import numpy as np
from skimage.measure import label

from tests.imaging.image_factories import decode_array
from tvseg.core.context import JobContext
from tvseg.jobs.options import parse_segment_job
from tvseg.jobs.pipeline import segment_image


def run(pixels, mask=None, markers=None, **options):
    image = decode_array(pixels, mask=mask, markers=markers)
    return segment_image(image, parse_segment_job(options), JobContext())


def segment(pixels, mask=None, **options):
    return run(pixels, mask, **options).labels


def assert_label_rules(labels, shape, mask=None):
    assert labels.shape == shape
    np.testing.assert_array_equal(labels != 0, np.ones(shape, bool) if mask is None else mask)
    assert len(np.unique(labels[labels != 0])) == labels.max(), "the labels have gaps"
    assert label(labels, connectivity=2).max() == labels.max(), "a label is disconnected"


def is_refinement_of(fine, coarse):
    pairs = np.unique(fine.astype(np.int64) << 32 | coarse)
    return len(pairs) == len(np.unique(fine))


def is_same_partition(first, second):
    return is_refinement_of(first, second) and is_refinement_of(second, first)


def compute_covering(labels, truth):
    intersections = np.zeros((truth.max() + 1, labels.max() + 1))
    np.add.at(intersections, (truth, labels), 1)
    true_areas = intersections.sum(1, keepdims=True)
    overlap = intersections / np.maximum(true_areas + intersections.sum(0) - intersections, 1)
    return overlap.max(1) @ true_areas[:, 0] / truth.size
