import numpy as np
import pytest
from PIL import Image
from skimage import data, measure, segmentation

from tvseg.core.planar_image import PlanarImage
from tvseg.evaluation.comparison import compare_segmentation
from tvseg.evaluation.ground_truth import PreparedGroundTruth
from tvseg.imaging.label_maps import read_ground_truths
from tvseg.segmentation.slic import SlicParams, slic


def convert_to_planar(rgb):
    return PlanarImage(np.ascontiguousarray(rgb.transpose(2, 0, 1)) / np.float32(255), colour=True)


@pytest.mark.parametrize("name", ["100007", "118015", "140006"])
def test_boundary_accuracy_is_at_least_scikit_image(shared, name):
    rgb = np.array(Image.open(shared / f"bsds500/images/test/{name}.jpg"))
    truths = read_ground_truths((shared / f"bsds500/groundTruth/test/{name}.mat").read_bytes())
    ground_truths = [PreparedGroundTruth(truth.labels, truth.boundaries) for truth in truths]
    actual = compare_segmentation(slic(convert_to_planar(rgb), SlicParams()), ground_truths).scores
    expected = compare_segmentation(segmentation.slic(rgb, 400), ground_truths).scores
    assert actual["asa"] >= expected["asa"]
    assert actual["boundary_recall_2px"] >= expected["boundary_recall_2px"]


@pytest.mark.parametrize("count", [20, 400, 5000])
def test_superpixels_are_connected_and_near_requested_count(count):
    labels = slic(convert_to_planar(data.chelsea()), SlicParams(superpixels=count))
    assert labels.max() == pytest.approx(count, rel=0.2)
    assert measure.label(labels).max() == labels.max()


@pytest.mark.parametrize("shape", [(1, 300), (300, 1), (300, 5), (3000, 20), (60, 50)])
def test_constant_image_is_divided_evenly(shape):
    labels = slic(PlanarImage(np.zeros((1, *shape), np.float32)), SlicParams(superpixels=30))
    sizes = np.bincount(labels.ravel())[1:]
    assert len(sizes) == 30
    assert sizes.max() < 1.5 * sizes.min()


def test_count_applies_to_valid_pixels():
    valid = np.zeros((200, 200), bool)
    valid[50:110, 70:130] = True
    labels = slic(
        PlanarImage(np.zeros((1, 200, 200), np.float32), valid=valid), SlicParams(superpixels=36)
    )
    assert labels.max() == 36


def test_merge_distance_merges_similar_neighbours():
    stripes = np.repeat(np.float32([0.1, 0.15, 0.5, 0.1]), 30)
    image = PlanarImage(np.tile(stripes, (1, 40, 1)))
    for distance, expected in (1, [1, 2, 3, 4]), (10, [1, 1, 2, 3]), (50, [1, 1, 1, 1]):
        labels = slic(image, SlicParams(superpixels=48, compactness=1, merge_distance=distance))
        assert (labels == np.repeat(expected, 30)).all()
