import numpy as np
import pytest
from skimage import data
from skimage.measure import label

from tests.segmentation.partitions import segment
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.merging.block_downsampler import BlockDownsampler
from tvseg.segmentation.merging.graph_features import compute_graph_features
from tvseg.segmentation.merging.pixel_features import PixelFeatures


def upsample(array, block_size):
    return array.repeat(block_size, -1).repeat(block_size, -2)


def compute_downsampled_features(leaves, image, block_size):
    downsampler = BlockDownsampler(image.shape, block_size)
    return compute_graph_features(
        leaves,
        PixelFeatures.from_image(downsampler.downsample_image(image)),
        downsampler=downsampler,
    )


@pytest.mark.parametrize("block_size", [2, 3, 4])
def test_upsampled_image_gives_original_features(block_size):
    pixels = data.chelsea()[::3, ::3]
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32) / 255
    leaves = segment(pixels, method="slic", superpixels=60)
    small = compute_graph_features(leaves, PixelFeatures.from_image(PlanarImage(planes, True)))
    large = compute_downsampled_features(
        upsample(leaves, block_size), PlanarImage(upsample(planes, block_size), True), block_size
    )
    np.testing.assert_array_equal(large.edges, small.edges)
    np.testing.assert_allclose(large.regions.scalars, small.regions.scalars, rtol=0.01)
    for name, cue in small.cues.items():
        np.testing.assert_allclose(large.cues[name], cue, rtol=0.02, err_msg=name)


def test_unsampled_region_gets_colour_of_its_block():
    planes, leaves = np.zeros((1, 41, 83), np.float32), np.ones((41, 83), np.int32)
    planes[..., 40:], leaves[:, 40:], leaves[40, 82] = 1, 2, 3
    features = compute_downsampled_features(leaves, PlanarImage(planes), 4)
    assert features.edges.tolist() == [[1, 2], [2, 3]]
    across_the_edge, to_the_corner = features.cues["colour_difference"]
    assert to_the_corner < 2 < 90 < across_the_edge


@pytest.mark.parametrize("shape", [(803, 1001), (2, 400_000)])
def test_large_masked_image_gets_requested_regions(shape):
    pixels = np.random.default_rng(0).integers(0, 40, shape, np.uint8)
    pixels[:, shape[1] // 2 :] += 200
    mask = np.indices(shape)[1] >= 7
    labels = segment(pixels, mask, method="slic", smoother="none", regions=2)
    np.testing.assert_array_equal(labels, label(mask * (1 + (pixels > 100))))
