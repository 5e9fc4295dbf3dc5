"""Segmenting and smoothing in tiles: seams, locality, and the options."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree
from skimage import data

import tvseg
from tests.imaging.image_factories import decode_array
from tests.segmentation.partitions import (
    assert_label_rules,
    compute_covering,
    is_refinement_of,
    run,
    segment,
)
from tvseg.benchmarks.cell_images import make_membranes, make_nuclei
from tvseg.core.context import JobContext
from tvseg.core.metadata import Georeference, ImageMetadata, PixelSpacing
from tvseg.core.threads import limit_threads
from tvseg.core.windows import ArraySource
from tvseg.errors import BadOption
from tvseg.jobs import pipeline, tile_plan
from tvseg.jobs.options import parse_segment_job, parse_smooth_job
from tvseg.jobs.tile_plan import plan_tiles
from tvseg.jobs.tiled_pipeline import segment_tile, smooth_tile, stitch_tiles

TILE_SIZE = 64
SHAPE = 330, 385  # The last column of tiles is one pixel wide.
MAP = ImageMetadata(Georeference(None, (10, 0, 0, 0, -10, 0)), PixelSpacing(10, 10, "meter"))


def make_fields(shape=SHAPE, band_count=4, area=600, seed=0):
    """Return a noisy 16-bit mosaic of fields, and their labels."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, shape, (shape[0] * shape[1] // area, 2))
    truth = KDTree(centres).query(np.indices(shape).transpose(1, 2, 0))[1]
    colours = rng.uniform(800, 1400, (len(centres), 1)) + rng.normal(0, 90, (len(centres), 1000))
    pixels = colours[:, :band_count][truth] + rng.normal(0, 25, (*shape, band_count))
    return pixels.astype(np.uint16), truth.astype(np.int32) + 1


FIELDS, TRUTH = make_fields()
TISSUE = np.ascontiguousarray(data.immunohistochemistry()[3 : 3 + SHAPE[0], 3 : 3 + SHAPE[1]])


@pytest.fixture
def use_small_tiles(monkeypatch):
    def apply():
        monkeypatch.setattr(tile_plan, "TILE_SIZE", TILE_SIZE)
        monkeypatch.setattr(tile_plan, "MAX_UNTILED_SIDE", 2 * TILE_SIZE)

    return apply


def count_seam_boundaries(labels, step):
    """Return the pixel pairs on the tile grid of `step` whose labels differ."""
    return sum(np.count_nonzero(np.diff(each)[:, step - 1 :: step]) for each in (labels, labels.T))


def segment_map(pixels, metadata=MAP, **options):
    image = replace(decode_array(pixels), metadata=metadata)
    return pipeline.segment_image(image, parse_segment_job(options), JobContext()).labels


@pytest.mark.parametrize("band_count", [1, 4, 40])
def test_fields_are_found_in_any_band_count(band_count):
    pixels, truth = make_fields((200, 200), band_count)
    assert compute_covering(segment(pixels, region_area=250), truth) > 0.7


# Sharp fields of 600 pixels resist a larger area, as docs/maps.md states.
@pytest.mark.parametrize(("area", "max_factor"), [(100, 2.5), (400, 2.5), (3000, 4)])
def test_mean_area_follows_region_area(area, max_factor):
    for pixels in FIELDS, TISSUE:
        mean_area = TRUTH.size / segment(pixels, region_area=area).max()
        assert area / max_factor < mean_area < area * max_factor


# Regions of 2,000 pixels or more span several of these tiles, so near ties flip more often.
@pytest.mark.parametrize(("area", "min_covering"), [(200, 0.9), (2000, 0.7), (20_000, 0.6)])
def test_tiles_leave_no_seams(use_small_tiles, area, min_covering):
    whole = segment(TISSUE, region_area=area)
    use_small_tiles()
    tiled = segment(TISSUE, region_area=area)
    assert_label_rules(tiled, SHAPE)
    assert compute_covering(tiled, whole) > min_covering
    expected = count_seam_boundaries(whole, TILE_SIZE)
    assert abs(count_seam_boundaries(tiled, TILE_SIZE) - expected) < 0.05 * expected + 40


def test_regions_ignore_the_surroundings_of_a_scene(use_small_tiles):
    larger = make_fields((520, 600), seed=1)[0] // 3
    larger[:80] = 30_000  # A cloud.
    larger[101 : 101 + SHAPE[0], 77 : 77 + SHAPE[1]] = FIELDS
    alone = segment(FIELDS, region_area=300)[50:-50, 50:-50]
    use_small_tiles()
    within = segment(larger, region_area=300)[151 : 51 + SHAPE[0], 127 : 27 + SHAPE[1]]
    assert compute_covering(within, alone) > 0.95


@pytest.mark.parametrize(
    "convert",
    [
        lambda pixels: pixels.astype(np.int16),
        lambda pixels: (pixels * np.array([1e-4, 1e-3, 2e-4, 1e-2])).astype(np.float32),
        lambda pixels: pixels * -1e40,
    ],
)
def test_regions_ignore_the_unit_of_each_band(convert):
    expected = segment(FIELDS, region_area=300)
    assert compute_covering(segment(convert(FIELDS), region_area=300), expected) > 0.98


def test_widened_8_bit_image_gives_the_same_regions():
    expected = segment(TISSUE, region_area=300)
    for widened in TISSUE.astype(np.uint16) * 257, TISSUE / 255:
        np.testing.assert_array_equal(segment(widened, region_area=300), expected)


def test_nodata_gets_zero_and_has_no_influence(use_small_tiles):
    use_small_tiles()
    mask = cv2.blur(np.random.default_rng(0).normal(size=SHAPE), (9, 9)) > -0.1
    mask[50:200, 100:270] = False  # Whole tiles.
    labels = segment(FIELDS, mask, region_area=300)
    assert_label_rules(labels, SHAPE, mask)
    with_nan = np.where(mask[..., None], FIELDS, np.nan).astype(np.float32)
    assert compute_covering(segment(with_nan, region_area=300), labels) > 0.99


def test_constant_image_is_one_region(use_small_tiles):
    use_small_tiles()
    assert segment(np.full((150, 200), 7, np.uint16), region_area=50).max() == 1


def test_regions_above_the_leaf_count_of_a_map_are_met():
    assert segment_map(np.full((60, 80), 7, np.uint16), regions=12).max() == 12


def test_all_cuts_of_a_tiled_map_are_nested_and_in_its_tree(use_small_tiles):
    use_small_tiles()
    tree = run(FIELDS, region_area=300, format="tree")
    finer = segment(FIELDS, region_area=300)
    np.testing.assert_array_equal(tree.labels, finer)
    for options in {"region_area": 900}, {"regions": 21}, {"regions": 20}, {"level": 1}:
        labels = segment_map(FIELDS, **options)
        assert_label_rules(labels, SHAPE)
        assert is_refinement_of(finer, labels)
        assert labels.max() == options.get("regions", labels.max())
        np.testing.assert_array_equal(tree.hierarchy.cut(regions=labels.max()), labels)
        finer = labels
    assert finer.max() == 1


@pytest.mark.parametrize("options", [{}, {"max_side": 200}])
def test_min_size_holds_across_tiles(use_small_tiles, options):
    use_small_tiles()
    labels = segment(TISSUE, region_area=200, min_size=900, **options)
    assert_label_rules(labels, SHAPE)
    assert np.bincount(labels.ravel())[1:].min() >= 900
    assert labels.max() > 10


def test_maps_and_slides_have_a_default_region_area():
    np.testing.assert_array_equal(segment_map(FIELDS), segment(FIELDS, region_area=400))
    np.testing.assert_array_equal(segment_map(FIELDS), segment_map(FIELDS, region_area="4ha"))
    slide = segment_map(TISSUE, ImageMetadata(is_slide=True))
    np.testing.assert_array_equal(slide, segment(TISSUE, region_area=4000))


@pytest.mark.parametrize("options", [{"region_area": 300}, {"regions": 50}, {"smoother": "tv"}])
def test_stitch_of_pickled_tiles_equals_the_result_in_memory(use_small_tiles, options):
    use_small_tiles()
    source = ArraySource(replace(decode_array(FIELDS), metadata=MAP))
    plan = pickle.loads(pickle.dumps(plan_tiles(source, parse_segment_job(options))))
    with limit_threads(1):
        tiles = [
            segment_tile(plan, i, source.read(t.input_window)) for i, t in enumerate(plan.tiles)
        ]
    stitching, labels = stitch_tiles(plan, (graph for _, graph in tiles)), np.empty(SHAPE, np.int32)
    for index, tile in enumerate(plan.tiles):
        labels[tile.output_window] = stitching.get_lookup_table(index)[tiles[index][0]]
    np.testing.assert_array_equal(labels, segment_map(FIELDS, **options))
    assert stitching.count == labels.max()


@pytest.mark.parametrize(
    ("method", "make_image"), [("instances", make_nuclei), ("membranes", make_membranes)]
)
def test_cells_run_across_tiles(monkeypatch, use_small_tiles, method, make_image):
    pixels = make_image(SHAPE, 26)[0]
    monkeypatch.setattr(tile_plan, "MAX_UNTILED_SIDE", 0)  # One tile, with the same calibration.
    whole = segment(pixels, method=method)
    use_small_tiles()
    tiled = segment(pixels, method=method)
    assert_label_rules(tiled, SHAPE, tiled > 0)
    assert tiled.max() == pytest.approx(whole.max(), rel=0.03)
    assert compute_covering(tiled, whole) > 0.9
    expected = count_seam_boundaries(whole, 2 * TILE_SIZE)
    assert count_seam_boundaries(tiled, 2 * TILE_SIZE) <= 1.1 * expected


@pytest.mark.parametrize("smoother", ["gaussian", "cae", "cae_plus", "denoise", "tv"])
def test_tiled_smoothing_equals_that_of_the_whole(use_small_tiles, smoother):
    noise = np.random.default_rng(0).normal(0, 12, (150, 300, 3)) * (np.arange(300) > 40)[:, None]
    pixels = (TISSUE[:150, :300] + noise).clip(0, 255).astype(np.uint8)
    use_small_tiles()
    source, actual = ArraySource(decode_array(pixels)), np.empty(pixels.shape, int)
    plan = plan_tiles(source, parse_smooth_job({"smoother": smoother}))
    for index, tile in enumerate(plan.tiles):
        actual[tile.output_window] = smooth_tile(plan, index, source.read(tile.input_window)).pixels
    assert len(plan.tiles) > 1
    # tv stops within a tolerance, which each tile reaches at another iteration.
    assert np.abs(actual - tvseg.smooth(pixels, smoother)).max() <= (3 if smoother == "tv" else 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "kmeans"}, "depends on the whole image. These methods can: merge, instances"),
        ({"method": "membranes", "regions": 5}, "with regions"),
        ({"max_side": 100}, "max_side"),
        ({"region_area": "2ha"}, "no pixel size"),
        ({"region_area": 100, "level": 0.5}, "level or region_area, not both"),
    ],
)
def test_job_that_cannot_run_in_tiles_is_rejected(options, message):
    with pytest.raises(BadOption, match=message):
        plan_tiles(ArraySource(decode_array(FIELDS)), parse_segment_job(options))


def test_danish_fields_are_found_without_options(shared):
    directory = shared / "sets" / "fields"
    for name in "northwest", "southwest":
        labels = tvseg.segment(directory / "images" / f"{name}.tif")
        truth = directory / "truths" / f"{name}.png"
        assert tvseg.score(labels, truth, ignore_label=0, boundaries=False)["covering"] > 0.66
