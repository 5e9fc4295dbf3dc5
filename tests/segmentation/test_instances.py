"""`instances` on generated images, with no option but the method."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

import tvseg
from tests.segmentation.partitions import run, segment
from tvseg import score
from tvseg.benchmarks.cell_images import make_nuclei
from tvseg.core.context import JobContext
from tvseg.core.labels import renumber_labels
from tvseg.core.planar_image import PlanarImage
from tvseg.core.threads import limit_threads
from tvseg.errors import BadOption
from tvseg.evaluation.summary import ImageScores, pool_scores
from tvseg.imaging.uploads import Uploads
from tvseg.jobs import pipeline
from tvseg.jobs.options import parse_segment_job
from tvseg.segmentation.cells import network
from tvseg.segmentation.cells.calibration import calibrate
from tvseg.segmentation.cells.network import OFFSET_UNIT, Output, apply_sigmoid
from tvseg.segmentation.cells.prediction import predict_maps
from tvseg.segmentation.instances import label_instances

NUCLEI, NUCLEI_TRUTH = make_nuclei((200, 260), 20)


def compute_f1(image, truth, **options):
    return score(segment(image, method="instances", **options), truth)["instance_f1"]


def segment_file(content, **options):
    job = parse_segment_job({"method": "instances"} | options)
    return pipeline.segment(Uploads(content), job, JobContext())


def encode_tiff(pixels, micrometres_per_pixel):
    file, resolution = BytesIO(), (1 / micrometres_per_pixel,) * 2
    tifffile.imwrite(file, pixels, imagej=True, resolution=resolution, metadata={"unit": "um"})
    return file.getvalue()


@pytest.mark.parametrize("is_dark", [False, True])
@pytest.mark.parametrize("diameter", [6, 12, 30, 80, 200])
def test_instances_finds_size_and_polarity(diameter, is_dark):
    image, truth = make_nuclei((max(5 * diameter, 160),) * 2, diameter)
    assert compute_f1(~image if is_dark else image, truth) >= 0.9


def test_uneven_illumination_keeps_objects():
    gain = np.linspace(0.2, 1, NUCLEI.shape[1])
    offset = np.linspace(0, 250, NUCLEI.shape[0])[:, None]
    assert compute_f1((NUCLEI * gain + offset).astype(np.uint16), NUCLEI_TRUTH) >= 0.95


@pytest.mark.parametrize("channel", range(3))
def test_objects_in_one_colour_channel_are_found(channel):
    image = np.zeros((*NUCLEI.shape, 3), np.uint8)
    image[..., channel] = NUCLEI
    assert compute_f1(image, NUCLEI_TRUTH) >= 0.95


def test_coins_are_counted():
    assert segment(data.coins(), method="instances").max() == 24


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("vignetting", [0, 60])
@pytest.mark.parametrize("noise", [0, 1, 10])
def test_empty_field_has_no_instance(dtype, vignetting, noise):
    rows, columns = np.indices((240, 300)) / 150 - 1
    field = np.random.default_rng(0).normal(170 - vignetting * (rows**2 + columns**2), noise)
    assert not segment(field.astype(dtype), method="instances").any()


def test_single_object_in_large_field_is_found():
    truth = (np.hypot(*(np.indices((700, 900)) - 333)) < 9).astype(np.int32)
    image = np.random.default_rng(0).normal(300 + 900 * truth, 25).astype(np.uint16)
    assert compute_f1(image, truth) == 1


def test_region_area_and_polarity_select_objects():
    rows, columns = np.indices((240, 240))
    is_large = np.hypot(rows % 120 - 60, columns % 120 - 60) < 45
    is_spot = is_large & (np.hypot(rows % 120 - 60, columns % 40 - 20) < 6)
    image = np.random.default_rng(0).normal(30 + 160 * is_large - 150 * is_spot, 3).astype(np.uint8)
    assert segment(image, method="instances", region_area=6400, polarity="bright").max() == 4
    spots = segment(image, method="instances", region_area=110, polarity="dark")
    assert len(set(spots[60::120, 60::120].flat) - {0}) == 4


@pytest.mark.parametrize("area", ["80um2", "80 µm²", "8e-5mm2", "320px"])
def test_region_area_in_units_equals_pixels(area):
    content = encode_tiff(NUCLEI, 0.5)
    expected = segment_file(content, region_area=320).content
    assert segment_file(content, region_area=area).content == expected
    assert segment_file(content, region_area=9000).content != expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region_area": "80um2"}, "no pixel size"),
        ({"region_area": "80um"}, "with a unit: nm2"),
        ({"region_area": 0}, "positive"),
        ({"region_area": "1e999"}, "positive"),
        ({"regions": 5}, "counts the objects itself"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(BadOption, match=message):
        segment(NUCLEI, method="instances", **options)


def test_region_area_beyond_image_is_rejected():
    with pytest.raises(BadOption, match=r"pixel size is 0\.5 x 0\.5"):
        segment_file(encode_tiff(NUCLEI, 0.5), region_area="2ha")


@pytest.mark.parametrize("options", [{}, {"max_side": 150}])
def test_min_size_removes_instances_without_merging(options):
    everything = segment(NUCLEI, method="instances", **options)
    min_size = int(np.median(np.bincount(everything.ravel())[1:]))
    labels = segment(NUCLEI, method="instances", min_size=min_size, **options)
    assert 0 < labels.max() < everything.max()
    assert np.bincount(labels.ravel())[1:].min() >= min_size
    assert not labels[everything == 0].any()


def test_max_side_keeps_background():
    assert compute_f1(NUCLEI, NUCLEI_TRUTH, max_side=130, region_area=314) >= 0.95


@pytest.mark.parametrize("options", [{}, {"max_side": 200, "region_area": 314, "min_size": 150}])
def test_pages_share_one_calibration(options):
    noise = np.random.default_rng(0).normal(25, 4, NUCLEI.shape).astype(np.uint8)
    pages = np.stack([noise, NUCLEI, NUCLEI // 4, ~NUCLEI // 2])
    empty, bright, bleached, inverted = tvseg.segment(pages, "instances", stack="pages", **options)
    assert not empty.any()
    assert score(bright, NUCLEI_TRUTH)["instance_f1"] >= 0.95
    assert score(bleached, NUCLEI_TRUTH)["instance_f1"] >= 0.95
    assert score(inverted, NUCLEI_TRUTH)["instance_f1"] < 0.5  # Alone, it has its own polarity.


def test_tree_of_instances_has_no_merges():
    result = run(NUCLEI, method="instances", format="tree")
    assert result.count > 1
    assert len(result.hierarchy.merges) == 0


@pytest.mark.parametrize("format_", ["color", "mean", "overlay"])
def test_background_is_opaque_and_masked_pixels_are_transparent(format_):
    alpha = np.full_like(NUCLEI, 255)
    alpha[:, :50] = 0
    Image.fromarray(np.dstack([NUCLEI, alpha])).save(file := BytesIO(), "PNG")
    output = Image.open(BytesIO(segment_file(file.getvalue(), format=format_).content))
    np.testing.assert_array_equal(output.getchannel("A"), alpha)


def test_data_set_f1_pools_objects_and_not_images():
    images = [
        ImageScores({"instance_f1": np.array([f1])}, 1, 1, None, np.tile(counts, (1, 10, 1)))
        for f1, counts in [(1, [9, 0, 0]), (0, [0, 1, 1])]
    ]
    assert pool_scores(images)["instance_f1"] == pytest.approx([0.9])


def encode_maps(labels):
    """Return the network's ideal output for `labels`."""
    maps = np.zeros((len(Output), *labels.shape), np.float32)
    maps[Output.FOREGROUND] = np.where(labels, 6, -6)
    for label in range(1, labels.max() + 1):
        rows, columns = np.nonzero(labels == label)
        maps[Output.OFFSET_Y, rows, columns] = (rows.mean() - rows) / OFFSET_UNIT
        maps[Output.OFFSET_X, rows, columns] = (columns.mean() - columns) / OFFSET_UNIT
    return maps


def test_offsets_split_objects_without_a_gap_and_doubtful_pixels_are_removed():
    truth = np.zeros((40, 50), np.int32)
    truth[:14, :6], truth[:14, 6:12], truth[14:40, 3:30], truth[5:12, 35:45] = 1, 2, 3, 4
    maps = encode_maps(truth)
    maps[Output.OFFSET_X :] += np.random.default_rng(0).normal(0, 0.1, (2, *truth.shape))
    maps[Output.FOREGROUND, truth == 4] = 0.3
    maps[:, 26, 33] = 6, 0, -17 / OFFSET_UNIT, 0  # A stray pixel that points at object 3.
    labels = renumber_labels(label_instances(maps, truth.shape))
    np.testing.assert_array_equal(labels, truth * (truth < 4))


def test_tiles_and_threads_leave_no_seams(monkeypatch):
    image = PlanarImage(NUCLEI[None] / np.float32(255))
    calibration = calibrate("instances", [image])
    whole = predict_maps("instances", image, calibration)
    monkeypatch.setattr(network, "TILING", replace(network.TILING, size=64))
    with limit_threads(1):
        tiled = predict_maps("instances", image, calibration)
    assert np.abs(apply_sigmoid(tiled) - apply_sigmoid(whole)).max() < 0.1
    with limit_threads(2):
        np.testing.assert_array_equal(predict_maps("instances", image, calibration), tiled)
