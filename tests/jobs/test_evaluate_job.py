import json
import tracemalloc
from base64 import b64decode

import numpy as np
import pytest
import rasterio

import tvseg
from tests.imaging.image_factories import (
    encode_geotiff,
    encode_image,
    encode_npy,
    encode_tiff,
    open_image,
)
from tvseg.core.context import JobContext
from tvseg.errors import BadFile, BadOption, TooLarge
from tvseg.evaluation import comparison
from tvseg.imaging.label_maps import read_label_map
from tvseg.jobs import ground_truths
from tvseg.jobs.evaluate_job import Evaluation
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.registry import OPERATIONS
from tvseg.settings import Settings

TRUTH = np.tile(np.repeat(np.uint8([0, 1, 2]), 30), (60, 1))
NOISE = np.random.default_rng(0).integers(0, 60, TRUTH.shape, np.uint8)
GBS = {"method": "gbs", "k": "30", "sigma": "0", "smoother": "tv"}
FLAT = {"method": "flat", "smoother": "none", "min_size": 1}


def encode_upload(value):
    return value if isinstance(value, bytes) else encode_image(value.astype(np.uint8))


def encode_stack(*pages):
    return encode_tiff(np.stack(pages), photometric="minisblack")


def run_operation(name, options, **uploads):
    contents = {
        key: [encode_upload(each) for each in (value if isinstance(value, list) else [value])]
        for key, value in uploads.items()
    }
    operation = OPERATIONS[name]
    return operation.run(InputFiles(contents), operation.parse_job(options), JobContext()).content


def evaluate(options=None, **uploads):
    content = run_operation("evaluate", options or {}, **{"truth": TRUTH} | uploads)
    Evaluation.model_validate_json(content, strict=True)
    return json.loads(content)


def assert_perfect(body):
    assert [body["scores"][name] for name in ("covering", "voi", "boundary_f")] == [1, 0, 1]


def test_image_is_scored_with_and_without_smoothing(client):
    image = encode_image(90 * TRUTH + NOISE)
    truths = [("truth", encode_image(TRUTH)), ("truth", encode_image(TRUTH > 0))]
    body = client.post("/evaluate", params=GBS, files=[("image", image), *truths]).json()
    assert body["regions"] < body["unsmoothed"]["regions"]
    for part, smoother in (body, "tv"), (body["unsmoothed"], "none"):
        options = GBS | {"smoother": smoother}
        labels = client.post("/segment", params=options, files={"image": image}).content
        assert b64decode(part["labels_png"]) == labels
        rescored = client.post("/evaluate", files=[("labels", labels), *truths]).json()
        assert len(rescored["per_truth"]) == 2
        assert all(part[key] == rescored[key] for key in ("regions", "scores", "per_truth"))
        assert part["timings_ms"].keys() == {"decode", "smooth", "segment", "score", "encode"}


def test_scores_are_absent_without_truths():
    body = evaluate(GBS, image=90 * TRUTH, truth=[])
    assert not {"scores", "per_truth"} & (body.keys() | body["unsmoothed"].keys())
    assert evaluate(labels=90 * TRUTH, truth=[])["regions"] == 3


def test_label_zero_is_a_region_unless_ignored():
    assert evaluate(labels=TRUTH > 1)["scores"]["covering"] == pytest.approx(2 / 3)
    assert evaluate({"ignore_label": "0"}, labels=TRUTH > 1)["scores"]["covering"] == 1


def test_boundary_scores_can_be_omitted():
    assert "boundary_f" not in evaluate({"boundaries": "false"}, labels=TRUTH)["scores"]


def test_labels_beyond_16_bits_are_returned_as_rgb():
    body = evaluate(FLAT, image=np.random.default_rng(0).integers(0, 256, (300, 300, 3)), truth=[])
    assert body["labels_format"] == "rgb"
    assert read_label_map(b64decode(body["labels_png"])).labels.max() == body["regions"] > 65535


@pytest.mark.parametrize("format_", ["png", "rgb", "tiff", "npy"])
def test_own_masked_output_scores_as_in_one_request(format_):
    uploads = {"image": 90 * TRUTH, "mask": np.indices(TRUTH.shape).sum(0) < 100}
    expected = evaluate(FLAT, **uploads)
    assert expected["scores"]["covering"] == 1
    labels = run_operation("segment", FLAT | {"format": format_}, **uploads)
    masks = [{"mask": uploads["mask"]}] + [{}] * (format_ != "npy")  # NPY has no nodata.
    for body in (evaluate(labels=labels, **mask) for mask in masks):
        assert (body["scores"], body["regions"]) == (expected["scores"], expected["regions"])


def test_truth_pixels_without_a_label_are_excluded():
    is_void = np.indices(TRUTH.shape)[0] >= 45
    for truth, options in [
        (encode_geotiff(np.where(is_void, 255, TRUTH), nodata=255), {}),
        (encode_npy(np.where(is_void, np.nan, TRUTH)), {}),
        (np.dstack([np.where(is_void, NOISE, TRUTH), 255 * ~is_void]), {}),
        (
            encode_tiff(np.where(is_void, 2**32 - 1, TRUTH.astype("u4"))),
            {"ignore_label": 2**32 - 1},
        ),
        (encode_tiff(np.where(is_void, 7, TRUTH), photometric="miniswhite"), {"ignore_label": 7}),
    ]:
        body = evaluate(options, labels=TRUTH, truth=truth)
        assert_perfect(body)
        assert body["scored_pixels"] == [np.count_nonzero(~is_void)]


def test_truth_stack_follows_page_of_image_or_labels():
    other = np.roll(TRUTH, 12, 1)
    image, truth = encode_stack(90 * other, 90 * TRUTH), encode_stack(other, TRUTH)
    assert_perfect(evaluate(FLAT | {"page": 2}, image=image, truth=truth))
    assert_perfect(evaluate({"page": 2}, labels=image, truth=truth))
    assert_perfect(evaluate({"page": 1}, labels=other, truth=truth))
    assert len(evaluate(FLAT, image=image, truth=truth)["per_truth"]) == 1
    assert len(evaluate(FLAT, image=90 * TRUTH, truth=truth)["per_truth"]) == 2
    volume = encode_npy(90 * np.stack([other, TRUTH]))
    assert_perfect(evaluate(FLAT | {"page": 2, "axes": "ZYX"}, image=volume, truth=volume))


def test_binary_truth_is_scored_by_component_on_request():
    cells = np.kron(np.arange(1, 7).reshape(2, 3), np.pad(np.ones((20, 20), int), 5))
    body = evaluate(labels=cells, truth=255 * (cells > 0))
    assert "6 connected components" in body["warnings"][0]
    body = evaluate({"components": True}, labels=cells, truth=255 * (cells > 0))
    assert_perfect(body)
    assert body["instances"]["true_positives"] == [6] * 10
    assert "warnings" not in body


@pytest.mark.parametrize("quality", [50, 95])
@pytest.mark.parametrize("colours", [[0, 128, 255], [(0, 0, 0), (200, 30, 30), (20, 90, 220)]])
def test_truth_that_was_once_jpeg_is_reported(colours, quality):
    labels = np.digitize(np.hypot(*np.indices((200, 300)) - 90), [40, 70])
    truth = np.uint8(colours)[labels]
    assert "warnings" not in evaluate(labels=labels, truth=truth)
    blurred = open_image(encode_image(truth, "JPEG", quality=quality))
    assert "blurred by lossy compression" in evaluate(labels=labels, truth=blurred)["warnings"][0]
    with pytest.warns(UserWarning, match="blurred"):
        tvseg.score(labels, blurred)


def test_python_scores_equal_those_of_evaluate(tmp_path):
    truth = encode_geotiff(np.where(NOISE < 9, 255, TRUTH), nodata=255)
    (tmp_path / "truth.tif").write_bytes(truth)
    labels, mask = np.roll(TRUTH, 4, 1), np.indices(TRUTH.shape)[0] > 9
    expected = evaluate({"components": True}, labels=labels, truth=truth, mask=mask)["scores"]
    for source in tmp_path / "truth.tif", np.ma.array(TRUTH, mask=NOISE < 9):
        assert tvseg.score(labels, source, mask=mask, components=True) == expected


def test_memory_does_not_grow_with_truth_count(monkeypatch):
    labels = np.kron(TRUTH, np.ones((5, 5), np.uint8))
    pages = [np.roll(labels, shift, 1) for shift in range(20)]
    expected = evaluate(labels=labels, truth=encode_stack(*pages))
    monkeypatch.setattr(comparison, "BATCH_PIXELS", labels.size)
    peaks = []
    for truth in encode_stack(*pages[:4]), encode_stack(*pages):
        tracemalloc.start()
        body = evaluate(labels=labels, truth=truth)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    assert body["scores"] == expected["scores"]


SHIFTED = encode_geotiff(TRUTH, transform=rasterio.Affine(30, 0, 600_000, 0, -30, 4_000_000))


@pytest.mark.parametrize(
    ("options", "uploads", "error", "message"),
    [
        ({"method": "gbs"}, {"labels": TRUTH}, BadOption, "Unknown option 'method'"),
        ({}, {"labels": TRUTH, "depth": TRUTH}, BadOption, "'depth' needs an image"),
        ({"format": "json"}, {"image": TRUTH}, BadOption, "labels_png"),
        ({}, {"labels": TRUTH.T}, BadFile, "transposed"),
        ({"ignore_label": 0}, {"labels": TRUTH, "truth": 0 * TRUTH}, BadFile, "no pixel"),
        ({}, {"labels": encode_stack(TRUTH, TRUTH)}, BadFile, "Select one with page"),
        ({}, {"labels": encode_geotiff(TRUTH), "truth": SHIFTED}, BadFile, "another grid"),
        ({}, {"image": encode_geotiff(TRUTH), "truth": SHIFTED}, BadFile, "another grid"),
        (
            {},
            {"image": encode_stack(*[TRUTH] * 5), "truth": encode_stack(TRUTH, TRUTH)},
            BadFile,
            "2 pages, but the image has 5",
        ),
    ],
)
def test_bad_request_is_rejected(options, uploads, error, message):
    with pytest.raises(error, match=message):
        evaluate(options, **uploads)


def test_total_truth_size_is_limited(monkeypatch):
    monkeypatch.setattr(ground_truths, "get_settings", lambda: Settings(max_megapixels=0.006))
    assert len(evaluate(labels=TRUTH, truth=[TRUTH] * 4)["per_truth"]) == 4
    with pytest.raises(TooLarge, match="fewer"):
        evaluate(labels=TRUTH, truth=[TRUTH] * 5)
