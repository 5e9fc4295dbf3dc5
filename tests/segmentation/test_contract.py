"""Every registered method returns a canonical label map and obeys the common options."""

import numpy as np
import pytest
from skimage import data

from tests.segmentation.partitions import assert_label_rules, run, segment
from tvseg.benchmarks.cell_images import make_membranes, make_nuclei
from tvseg.core.threads import MIN_PIXELS_PER_THREAD, limit_threads
from tvseg.errors import BadOption
from tvseg.segmentation.registry import METHODS
from tvseg.smoothing.registry import SMOOTHERS

pytestmark = pytest.mark.usefixtures("cached_networks")

IMAGE = np.ascontiguousarray(data.coffee()[::3, ::3])
SHAPE = IMAGE.shape[:2]
NOISE = np.random.default_rng(0).integers(0, 256, (40, 40, 6), np.uint8)
IMAGES = {
    "photo": IMAGE,
    "grey": data.camera()[::4, ::4],
    "1x1": NOISE[:1, :1, :3],
    "1xN": NOISE[:1, :, :3],
    "Nx1": NOISE[:, :1, 0],
    "2x2": NOISE[:2, :2, :3],
    "5x5": NOISE[:5, :5, :3],
    "constant": np.full((30, 40, 3), 90, np.uint8),
    "two bands": NOISE[..., :2].astype(np.float32),
    "six bands": NOISE,
}


@pytest.fixture(params=[name for name in METHODS if METHODS[name].output == "partition"])
def method(request):
    if install_hint := METHODS[request.param].get_install_hint():
        pytest.skip(install_hint)
    return request.param


@pytest.fixture(params=[name for name in METHODS if METHODS[name].output == "instances"])
def instance_method(request):
    return request.param


def make_ragged_mask():
    rows, columns = np.indices(SHAPE)
    mask = (np.hypot(rows - 60, columns - 90) > 25) & (columns != 150)
    return mask & (np.random.default_rng(1).random(SHAPE) > 0.02)


@pytest.mark.parametrize("options", [{}, {"regions": 3}, {"regions": 10**6}, {"max_side": 3}])
@pytest.mark.parametrize("image", IMAGES)
def test_label_map_is_canonical(method, image, options):
    pixels = IMAGES[image]
    labels = segment(pixels, method=method, **options)
    assert_label_rules(labels, pixels.shape[:2])
    assert labels.max() <= options.get("regions", labels.size)


def select_image(method):
    return make_membranes(SHAPE, 15)[0] if method == "membranes" else IMAGE  # A photo has none.


@pytest.mark.parametrize("smoother", SMOOTHERS)
def test_every_smoother_is_accepted(method, smoother):
    labels = segment(select_image(method), method=method, smoother=smoother)
    assert_label_rules(labels, SHAPE)
    assert labels.max() > 1


def count_unnested_pixels(fine, coarse):
    """Count the pixels outside the coarse region that holds most of their fine region."""
    overlaps = np.zeros((fine.max() + 1, coarse.max() + 1), int)
    np.add.at(overlaps, (fine, coarse), 1)
    return fine.size - overlaps.max(axis=1).sum()


@pytest.mark.parametrize("size", [{}, {"max_side": 120}])
def test_region_counts_are_exact_and_nested(method, size):
    image = select_image(method)
    finer = segment(image, method=method, regions=100, **size)
    leaf_count = segment(image, method=method, **size).max()
    for count in 40, 7, 2, 1:
        labels = segment(image, method=method, regions=count, **size)
        assert_label_rules(labels, SHAPE)
        assert labels.max() == count
        # Subdivided leaves are upsampled apart from the method's own, which moves their
        # boundaries by up to a pixel of the working size.
        is_resampled = size and count <= leaf_count < finer.max()
        assert count_unnested_pixels(finer, labels) <= (0.02 * labels.size if is_resampled else 0)
        finer = labels


@pytest.mark.parametrize("options", [{}, {"regions": 5}, {"max_side": 70}])
@pytest.mark.parametrize("min_size", [30, 900])
def test_no_region_is_under_min_size(method, min_size, options):
    labels = segment(IMAGE, method=method, min_size=min_size, **options)
    assert_label_rules(labels, SHAPE)
    assert np.bincount(labels.ravel())[1:].min() >= min_size
    assert labels.max() > 1


def test_min_size_above_image_area_gives_one_region(method):
    assert segment(IMAGE, method=method, min_size=10**6).max() == 1


@pytest.mark.parametrize("options", [{}, {"regions": 4}, {"max_side": 70, "regions": 4}])
def test_masked_pixels_get_zero_and_have_no_influence(method, options):
    mask = make_ragged_mask()
    labels = segment(IMAGE, mask, method=method, **options)
    assert_label_rules(labels, SHAPE, mask)
    assert labels.max() == options.get("regions", labels.max())
    altered = np.where(mask[..., None], IMAGE, 255 - IMAGE)
    np.testing.assert_array_equal(segment(altered, mask, method=method, **options), labels)


def test_mask_components_connect_through_corners(method):
    mask = np.zeros((12, 12), bool)
    mask[:4, :4] = mask[4:8, 4:8] = mask[11, 0] = True
    labels = segment(NOISE[:12, :12, :3], mask, method=method, regions=1)
    assert_label_rules(labels, mask.shape, mask)
    assert labels.max() == 2


def test_cluster_labels_have_no_gaps(method):
    labels = segment(IMAGE, method=method, connected=False)
    np.testing.assert_array_equal(np.unique(labels), np.arange(1, labels.max() + 1))


def test_tree_contains_result_and_ends_in_one_region(method):
    result = run(IMAGE, method=method, format="tree")
    np.testing.assert_array_equal(result.labels, segment(IMAGE, method=method))
    levels = result.hierarchy.levels
    assert (np.diff(levels, prepend=1e-9, append=1) >= 0).all()
    assert result.hierarchy.cut(level=1).max() == 1


def test_thread_count_does_not_change_result(method):
    large = np.tile(data.coffee(), (2, 2, 1))[:640, :800]
    assert large[..., 0].size > 2 * MIN_PIXELS_PER_THREAD
    with limit_threads(1):
        single_threaded = segment(large, method=method)
    with limit_threads(2):
        np.testing.assert_array_equal(segment(large, method=method), single_threaded)


def test_markers_are_used_or_rejected(method):
    markers = np.zeros(SHAPE, np.int32)
    markers[5, 5], markers[70, 100] = 1, 2
    if METHODS[method].takes_markers:
        assert segment(IMAGE, markers=markers, method=method).max() == 2
    else:
        with pytest.raises(BadOption, match="takes no markers"):
            segment(IMAGE, markers=markers, method=method)


@pytest.mark.parametrize("image", IMAGES)
@pytest.mark.parametrize("options", [{}, {"max_side": 3}, {"min_size": 10**6}])
def test_instance_map_is_canonical(instance_method, image, options):
    pixels = IMAGES[image]
    labels = segment(pixels, method=instance_method, **options)
    assert_label_rules(labels, pixels.shape[:2], labels > 0)


@pytest.mark.parametrize("options", [{}, {"max_side": 120}, {"smoother": "gaussian"}])
def test_instances_exclude_background_and_masked_pixels(instance_method, options):
    (image, truth), mask = make_nuclei(SHAPE, 20), make_ragged_mask()
    labels = segment(image, mask, method=instance_method, **options)
    assert_label_rules(labels, SHAPE, mask & (labels > 0))
    assert np.mean((labels > 0) == (truth > 0), where=mask) > 0.97
    altered = np.where(mask, image, ~image)
    np.testing.assert_array_equal(segment(altered, mask, method=instance_method, **options), labels)
