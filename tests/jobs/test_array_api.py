import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

import tvseg
from tests.imaging.image_factories import encode_exif, encode_geotiff, encode_image, encode_npy
from tvseg.cli.main import main

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def photo():
    return data.coffee()[::4, ::4].copy()


def test_manual_examples_run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    assert "Unknown option 'k'" in capsys.readouterr().out


@pytest.mark.parametrize(
    "options", [{}, {"regions": 7, "max_side": 80}, {"method": "gbs", "k": 90, "smoother": "tv"}]
)
def test_labels_match_the_server(client, photo, options):
    response = client.post(
        "/segment", params=options | {"format": "npy"}, files={"image": encode_npy(photo)}
    )
    assert np.array_equal(tvseg.segment(photo, **options), np.load(BytesIO(response.content)))


def test_smoothing_matches_the_server(client, photo):
    response = client.post("/smooth", files={"image": encode_npy(photo)})
    assert np.array_equal(tvseg.smooth(photo), Image.open(BytesIO(response.content)))


def test_scores_match_the_server(client, photo):
    labels, *truths = (tvseg.segment(photo, "slic", superpixels=count) for count in (30, 9, 14))
    files = [("labels", encode_npy(labels)), *(("truth", encode_npy(truth)) for truth in truths)]
    response = client.post("/evaluate?ignore_label=2", files=files)
    assert tvseg.score(labels, truths, ignore_label=2) == response.json()["scores"]


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i2", "i8", "f2", "f4", "f8", "?"])
@pytest.mark.parametrize("bands", [(), (1,), (3,), (5,)])
def test_smoothing_keeps_shape_type_and_units(dtype, bands):
    image = np.random.default_rng(0).integers(0, 100, (24, 30, *bands)).astype(dtype)
    assert np.array_equal(tvseg.smooth(image, "none"), image)
    smoothed = tvseg.smooth(image, "gaussian")
    assert (smoothed.shape, smoothed.dtype) == (image.shape, image.dtype)
    assert smoothed.astype(float).std() < image.astype(float).std()


def test_smoothing_keeps_the_mask_of_a_masked_array(photo):
    image = np.ma.masked_greater(photo, 240)
    assert np.array_equal(tvseg.smooth(image, "tv").mask, image.mask)
    assert np.array_equal(tvseg.smooth(image, "tv", bands=[3, 1]).mask, image.mask[..., [2, 0]])
    assert np.array_equal(tvseg.segment(image) == 0, image.mask.any(2))


@pytest.mark.parametrize("method", ["merge", "gbs", "kmeans"])
def test_result_ignores_memory_layout_and_input_is_unchanged(photo, method):
    expected = tvseg.segment(photo, method)
    read_only = photo.copy()
    read_only.flags.writeable = False
    for view in read_only, np.asfortranarray(photo), photo[::-1, :, ::-1].copy()[::-1, :, ::-1]:
        assert np.array_equal(tvseg.segment(view, method), expected)
    assert np.array_equal(photo, data.coffee()[::4, ::4])


def test_markers_and_depth_reach_the_method():
    flat, markers = np.zeros((40, 40), np.uint8), np.zeros((40, 40), int)
    markers[20, 3], markers[20, 36] = 5, 9
    step = np.where(np.indices(flat.shape)[1] < 10, 1.0, 2.0)
    labels = tvseg.segment(flat, "watershed", markers=markers, depth=step)
    assert (labels[:, :9] == 1).all()
    assert (labels[:, 11:] == 2).all()


def test_threads_get_the_same_labels(photo):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(tvseg.segment, [photo] * 6))
    assert all(np.array_equal(labels, tvseg.segment(photo)) for labels in results)


@pytest.mark.parametrize("method", ["merge", "slic"])
def test_tree_cut_by_regions_matches_segment(photo, method):
    tree = tvseg.tree(photo, method)
    for regions in 1, np.int64(6), 40:
        expected = tvseg.segment(photo, method, regions=regions)
        assert np.array_equal(tree.cut(regions=regions), expected)


def test_tree_cut_by_level_matches_segment(photo):
    assert np.array_equal(tvseg.tree(photo).cut(level=0.5), tvseg.segment(photo, level=0.5))


def test_editing_a_cut_does_not_change_the_tree(photo):
    tree = tvseg.tree(photo)
    leaves = tree.leaf_count
    tree.cut(regions=leaves)[:] = 0
    assert tree.cut(regions=leaves).max() == leaves > 40


def test_scores_take_any_whole_numbers_and_a_mask():
    halves = np.indices((20, 20))[1] // 10
    assert tvseg.score(halves * 2.0**40, halves.T.astype(bool).T)["covering"] == 1
    whole = np.zeros_like(halves)
    assert tvseg.score(whole, halves)["covering"] == 0.5
    assert tvseg.score(whole, halves, mask=halves)["covering"] == 1
    assert "boundary_f" not in tvseg.score(whole, halves, boundaries=False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: tvseg.segment(x, k=3), "Unknown option 'k'"),
        (lambda x: tvseg.segment(x, format="png"), "no format"),
        (lambda x: tvseg.segment(x, regions=0), "regions=0"),
        (lambda x: tvseg.segment("photo.jpg"), "Cannot read image='photo.jpg'"),
        (lambda x: tvseg.smooth(Image.fromarray(x).convert("P")), "NumPy array"),
        (lambda x: tvseg.segment(np.moveaxis(x, 2, 0)), "axes=CYX"),
        (lambda x: tvseg.segment(x, mask=x[:9, :, 0]), "same size"),
        (lambda x: tvseg.tree(x, level=0.5), "every level"),
        (lambda x: tvseg.tree(x).cut(), "either regions or level"),
        (lambda x: tvseg.tree(x).cut(regions=3, level=0.5), "either regions or level"),
        (lambda x: tvseg.tree(x).cut(level=2), "level=2"),
        (lambda x: tvseg.score(x[..., 0] / 7, x[..., 0]), "whole numbers"),
        (lambda x: tvseg.score(x[..., 0], x[..., 0].T), "transposed"),
        (lambda x: tvseg.score(x[..., 0], []), "empty"),
    ],
)
def test_bad_input_error_names_the_cause(photo, call, message):
    with pytest.raises(tvseg.TvsegError, match=message):
        call(photo)


@pytest.mark.parametrize("kind", ["oriented JPEG", "GeoTIFF with nodata"])
def test_path_gives_the_labels_of_the_server_and_the_command(client, photo, tmp_path, kind):
    if kind == "oriented JPEG":
        content, shape = encode_image(photo, "JPEG", exif=encode_exif(6)), (150, 100)
    else:
        content, shape = encode_geotiff(photo.astype(np.uint16) * 11, nodata=0), (100, 150)
    files = {"image": content, "mask": encode_image(np.indices(shape)[0] > 20)}
    for name, file in files.items():
        (tmp_path / name).write_bytes(file)
    image, mask, output = tmp_path / "image", str(tmp_path / "mask"), tmp_path / "labels.npy"
    labels = tvseg.segment(image, mask=mask)
    assert np.array_equal(
        labels, np.load(BytesIO(client.post("/segment?format=npy", files=files).content))
    )
    assert main(["segment", str(image), "--mask", mask, "-o", str(output)]) == 0
    assert np.array_equal(labels, np.load(output))
    assert tvseg.smooth(image, mask=mask).shape == (*shape, 3)


def test_smoothing_keeps_the_axis_order(photo):
    expected = np.moveaxis(tvseg.smooth(photo, "tv"), 2, 0)
    planar = np.moveaxis(photo, 2, 0)
    assert np.array_equal(tvseg.smooth(planar, "tv", axes="CYX"), expected)
    assert np.array_equal(tvseg.smooth(planar[None], "tv", axes="TCYX"), expected[None])
    assert np.array_equal(tvseg.smooth(planar, "none", axes="ZYX", page=2), planar[1])
    assert np.array_equal(tvseg.smooth(planar, "none", axes="CYX", bands=[3, 1]), planar[[2, 0]])


def test_import_loads_neither_the_server_nor_torch():
    code = "import sys; from tvseg import segment; print({'fastapi', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
