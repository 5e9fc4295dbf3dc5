import cv2
import numpy as np
import pytest
from skimage import data
from skimage.measure import label

from tests.segmentation.partitions import (
    assert_label_rules,
    compute_covering,
    is_refinement_of,
    is_same_partition,
    run,
    segment,
)
from tvseg.core.threads import limit_threads
from tvseg.errors import BadOption
from tvseg.evaluation.comparison import compare_segmentation
from tvseg.evaluation.dataset import find_examples
from tvseg.evaluation.ground_truth import PreparedGroundTruth
from tvseg.imaging.label_maps import read_ground_truths
from tvseg.segmentation.postprocessing.boundary_refinement import (
    convert_to_guide,
    refine_boundaries,
)
from tvseg.segmentation.registry import METHODS

IMAGE = data.chelsea()
COLOURS = np.uint8([[240, 240, 235], [200, 40, 30], [30, 60, 190], [40, 140, 60]])


def draw_shapes(scale=1):
    truth = np.zeros((300 * scale, 400 * scale), np.uint8)
    cv2.rectangle(truth, (30 * scale, 30 * scale), (170 * scale, 150 * scale), 1, -1)
    cv2.circle(truth, (190 * scale, 170 * scale), 80 * scale, 2, -1)
    cv2.fillPoly(truth, [np.int32([[290, 40], [380, 60], [320, 200]]) * scale], 3)
    return truth


def add_noise(pixels, sigma):
    noise = np.random.default_rng(0).normal(0, sigma, pixels.shape)
    return (pixels + noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    "pixels",
    [
        COLOURS[draw_shapes()],
        add_noise(COLOURS[draw_shapes()], 25),
        COLOURS[draw_shapes()] // 12 + 110,
        np.uint8([230, 160, 30, 95])[draw_shapes()],
    ],
    ids=["drawing", "noisy", "faint", "grey"],
)
def test_drawn_shapes_are_recovered(pixels):
    labels = segment(pixels)
    assert labels.max() == 4
    assert compute_covering(labels, draw_shapes()) > 0.99


@pytest.mark.parametrize("sigma", [0, 3, 20])
def test_constant_image_with_noise_is_one_region(sigma):
    assert segment(add_noise(np.full((200, 300, 3), 128), sigma)).max() == 1


def test_denoised_blotches_are_not_objects():
    assert segment(add_noise(np.full((300, 400, 3), 128), 20)).max() == 1


def test_striped_texture_is_one_region():
    rows, columns = np.indices((200, 300))
    truth = (np.hypot(rows - 100, columns - 150) < 70).astype(int)
    pixels = np.where(truth, columns // 4 % 2 * 200 + 30, 130).astype(np.uint8)
    # One region would score 0.62. The outline is certain only to a period of the stripes.
    assert compute_covering(segment(pixels, regions=2), truth) > 0.88


@pytest.mark.parametrize("is_dark", [False, True])
def test_many_similar_objects_are_separate_regions(is_dark):
    truth = np.zeros((300, 400), np.uint8)
    for index, (y, x) in enumerate(np.ndindex(10, 13), 1):
        cv2.circle(truth, (20 + 30 * x + 3 * (y % 2), 15 + 30 * y), 7 + index % 4, index, -1)
    pixels = add_noise(cv2.GaussianBlur(np.where(truth, 150.0, 30), (0, 0), 1), 3)
    labels = segment(~pixels if is_dark else pixels)
    assert labels.max() == 131
    assert compute_covering(labels, truth) > 0.9


def test_touching_objects_are_separate_regions():
    truth, rng = np.zeros((240, 320), np.uint8), np.random.default_rng(0)
    for index, (y, x, side) in enumerate(np.ndindex(5, 5, 2), 1):
        cv2.circle(truth, (22 + 62 * x + 19 * side, 22 + 46 * y + 5 * side), 11, index, -1)
    texture = 1 + 0.5 * cv2.GaussianBlur(rng.normal(size=truth.shape), (0, 0), 1.2)
    labels = segment(add_noise(cv2.GaussianBlur(np.where(truth, 140 * texture, 20), (0, 0), 1), 3))
    assert labels.max() == 51
    assert compute_covering(labels, truth) > 0.9


def test_each_coin_is_one_region():
    areas = np.bincount(segment(data.coins()).ravel())
    assert np.count_nonzero((areas > 800) & (areas < 4000)) == 24


def test_bold_letters_are_not_split_like_touching_objects():
    pixels = np.full((260, 400), 235, np.uint8)
    for y in range(40, 260, 50):
        cv2.putText(pixels, "S W Z C E H K M N", (10, y), 20, cv2.FontFace("sans"), 34, 700)
    letters, labels = label(pixels < 128), segment(pixels)
    areas = [np.bincount(labels[letters == letter]) for letter in range(1, letters.max() + 1)]
    assert all(each.argmax() != labels[0, 0] for each in areas)
    assert np.mean([each.max() > 0.85 * each.sum() for each in areas]) > 0.85


def test_unevenly_lit_page_has_one_region_of_paper():
    areas = np.sort(np.bincount(segment(data.page()).ravel()))
    assert areas[-1] > 0.8 * areas.sum()
    assert np.count_nonzero(areas > 14) > 120  # It has about 230 letters, some of which touch.


def test_each_letter_is_one_region():
    pixels = np.full((200, 400), 235, np.uint8)
    for y in range(30, 200, 32):
        cv2.putText(
            pixels, "S T V W X Y Z C E F H K L M N", (10, y), 20, cv2.FontFace("sans"), 22, 400
        )
    letters, labels = label(pixels < 128), segment(pixels)
    assert labels.max() == letters.max() + 1 == 91
    assert compute_covering(labels, letters) > 0.9


@pytest.mark.parametrize("width", [1, 2, 3])
def test_thin_line_is_one_region(width):
    pixels = np.full((240, 320), 245, np.uint8)
    cv2.ellipse(pixels, ((160, 120), (230, 130), 25), 10, width)
    labels = segment(pixels)
    assert labels.max() == 3
    assert len(np.unique(labels[pixels < 128])) == 1


def test_dark_shapes_below_a_bright_sky_are_recovered():
    truth = np.vstack([np.full((100, 400), 4, np.uint8), draw_shapes()])
    pixels = add_noise(np.uint8([14, 26, 6, 36, 240])[truth], 1)
    assert compute_covering(segment(pixels), truth) > 0.95


def test_mirror_and_crop_change_little():
    mirrored, cropped = [], []
    for pixels in IMAGE, data.coffee()[::2, ::2], data.astronaut()[::2, ::2]:
        labels = segment(pixels)
        mirrored.append(compute_covering(segment(pixels[:, ::-1])[:, ::-1], labels))
        cropped.append(compute_covering(segment(pixels[1:, 1:]), labels[1:, 1:]))
    # Means, since one close merge can cost a single image 0.15.
    assert np.mean(mirrored) > 0.9
    assert np.mean(cropped) > 0.85


def test_levels_are_nested_and_distinct():
    hierarchy = run(IMAGE).hierarchy
    cuts = [hierarchy.cut(level=level) for level in np.linspace(0, 1, 6)]
    counts = [cut.max() for cut in cuts]
    assert counts[0] > 700  # Leaves are large where no boundary is likely, as in this fur.
    assert counts[-1] == 1
    assert all(np.diff(counts) < 0)
    assert all(map(is_refinement_of, cuts, cuts[1:], strict=False))


def test_more_regions_than_leaves_are_exact_and_nested():
    labels = segment(IMAGE, regions=9000)
    assert_label_rules(labels, IMAGE.shape[:2])
    assert labels.max() == 9000
    assert is_refinement_of(labels, segment(IMAGE, regions=300))


def test_level_and_regions_are_mutually_exclusive():
    with pytest.raises(BadOption, match="level or regions"):
        segment(IMAGE, level=0.5, regions=4)


def test_large_image_has_full_resolution_boundaries():
    truth = draw_shapes(7)
    labels = segment(COLOURS[truth])
    assert labels.max() == 4
    wrong_pixels = (1 - compute_covering(labels, truth)) * truth.size / 2
    boundary_length = np.count_nonzero(np.diff(truth, axis=0)) + np.count_nonzero(np.diff(truth))
    # The ratio is the mean boundary displacement in pixels: 0.117, and 1.54 without refinement.
    # A second refinement pass per pyramid level would double its time and only reach 0.101.
    assert wrong_pixels < 0.125 * boundary_length


def test_high_region_count_preserves_small_cells():
    truth = np.zeros((1500, 2000), np.uint8)
    centres = [(x, y) for y in range(40, 1500, 150) for x in range(40, 2000, 150)]
    for centre in centres:
        cv2.circle(truth, centre, 5, 1, -1)
    # The first 100 regions come from the coarse working size, which cannot resolve the cells.
    labels = segment(add_noise(truth * 150 + 30, 3), regions=100 + len(centres))
    assert len({labels[y, x] for x, y in centres} - {labels[0, 0]}) >= 0.98 * len(centres)


@pytest.mark.parametrize("bands", [1, 2, 3, 7])
def test_boundary_refinement_keeps_every_cut_connected(bands):
    hierarchy = run(IMAGE[:140, :160]).hierarchy
    before = hierarchy.leaves.copy()
    guide = convert_to_guide(
        np.random.default_rng(bands).integers(0, 256, (140, 160, bands), np.uint8)
    )
    with limit_threads(1):
        for _ in range(6):
            refine_boundaries(hierarchy.leaves, guide)
    assert not is_same_partition(before, hierarchy.leaves)
    for count in before.max(), 100, 20, 3:
        assert label(hierarchy.cut(regions=count), connectivity=2).max() == count


@pytest.mark.parametrize(("method", "floor"), [("merge", 0.6), ("deep", 0.65)])
def test_accuracy_on_held_out_bsds_images(shared, method, floor):
    if install_hint := METHODS[method].get_install_hint():
        pytest.skip(install_hint)
    scores = []
    for example in find_examples(shared / "bsds500", "test")[::8]:
        pixels = cv2.imread(str(example.image), cv2.IMREAD_COLOR_RGB)
        truths = [
            PreparedGroundTruth(truth.labels)
            for truth in read_ground_truths(example.truths[0].read_bytes())
        ]
        scores.append(
            compare_segmentation(segment(pixels, method=method), truths, False).scores["covering"]
        )
    assert np.mean(scores) > floor
