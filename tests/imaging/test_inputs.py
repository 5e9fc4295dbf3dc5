"""What users bring, over HTTP and on the command line."""

import csv
import json
import pickle
import re
import struct
import tracemalloc
from dataclasses import dataclass
from io import BytesIO, StringIO
from pathlib import Path
from xml.etree import ElementTree

import cv2
import imagecodecs
import numpy as np
import png
import pytest
import rasterio
import shapely
import tifffile
from PIL import Image, ImageCms, ImageOps
from pyproj import Transformer
from skimage.metrics import adapted_rand_error

from tests.imaging import image_factories
from tests.imaging.image_factories import (
    encode_geotiff,
    encode_image,
    encode_multiband_tiff,
    encode_npy,
    encode_tiff,
    make_photo,
    open_image,
)
from tvseg.cli.main import main
from tvseg.segmentation.registry import METHODS
from tvseg.smoothing.registry import SMOOTHERS

pytestmark = pytest.mark.usefixtures("cached_networks")

in_process = pytest.mark.parametrize("run", ["cli"], indirect=True)
"""For a test of every method: both interfaces pass a method's name to the same pipeline."""

INSTALLED = [
    name
    for name, method in METHODS.items()
    if method.output == "partition" and not method.get_install_hint()
]
EXACT = {"method": "flat", "smoother": "none", "tolerance": 0, "min_size": 1}


@dataclass
class Result:
    content: bytes
    report: dict


class Rejected(Exception):
    """The message starts with the status. The command line has none, so it matches all."""


@pytest.fixture(params=["http", "cli"])
def run(request, tmp_path, capsysbinary):
    def run_over_http(route, image, name="image", **inputs):
        files = {key: value for key, value in inputs.items() if isinstance(value, bytes)}
        options = {key: value for key, value in inputs.items() if key not in files}
        files["image"] = (name, image, "text/plain")
        response = request.getfixturevalue("client").post(f"/{route}", params=options, files=files)
        if response.is_error:
            raise Rejected(f"{response.status_code} {response.json()['detail']}")
        report = {key.removeprefix("x-image-"): value for key, value in response.headers.items()}
        return Result(response.content, report)

    def run_command(route, image, name="image", **inputs):
        (tmp_path / name).write_bytes(image)
        arguments = [route, str(tmp_path / name), *["-o", "-"] * (route != "evaluate")]
        for key, value in inputs.items():
            if isinstance(value, bytes):
                (tmp_path / key).write_bytes(value)
                value = tmp_path / key
            arguments += [f"--{key}", str(value)]
        status, (content, stderr) = main(arguments), capsysbinary.readouterr()
        if status:
            raise Rejected(f"413 415 422 {stderr.decode()}")
        parts = stderr.decode().rpartition(": ")[2].strip().split("; ")
        return Result(content, dict(part.split(" ", 1) for part in parts if part))

    return run_over_http if request.param == "http" else run_command


@pytest.fixture
def segment(run):
    return lambda image, **inputs: np.load(
        BytesIO(run("segment", image, format="npy", **inputs).content)
    )


@pytest.fixture
def smooth(run):
    def smooth_file(image, **inputs):
        return tifffile.imread(BytesIO(run("smooth", image, format="tiff", **inputs).content))

    return smooth_file


def compute_agreement(first, second):
    return 1 - adapted_rand_error(first, second)[0]


def make_disc(shape=(96, 128)):
    rows, columns = np.indices(shape)
    return np.hypot(rows - 45, columns - 60) < 40


@pytest.mark.parametrize("format_", ["JPEG", "AVIF", "WEBP", "TIFF", "PNG"])
def test_orientation_is_applied_before_segmentation(run, segment, format_):
    data = encode_image(make_photo(), format_, exif=image_factories.encode_exif(6))
    visible = np.array(ImageOps.exif_transpose(Image.open(BytesIO(data))))
    assert visible.shape == (128, 96, 3)
    assert np.array_equal(segment(data), segment(encode_image(visible)))
    assert run("segment", data).report["orientation"] == "6"


def test_heic_orientation_is_applied_once(run):
    # Stored 96 wide and 64 high, blue with a red square at the top left, and with orientation 6.
    data = (Path(__file__).parent / "data/turned.heic").read_bytes()
    result = run("smooth", data, smoother="none")
    red = open_image(result.content)[..., 0] > 128
    assert red.shape == (96, 64)
    assert red[:30, 34:].all()
    assert red.sum() < 34 * 34
    assert result.report["orientation"] == "6"


@pytest.mark.parametrize("upload", ["mask", "depth", "markers", "truth"])
def test_auxiliary_upload_of_another_size_is_rejected(run, upload):
    route, options = "evaluate" if upload == "truth" else "segment", {"method": "watershed"}
    with pytest.raises(Rejected, match=rf"422 .*{upload}.* 96x128 .* 128x96.*transposed"):
        run(
            route,
            encode_image(make_photo()),
            **{upload: encode_image(np.ones((128, 96), np.uint8))},
            **options,
        )
    with pytest.raises(Rejected, match=r"422 .* 7x5 .* 128x96(?!.*transposed)"):
        run(
            route,
            encode_image(make_photo()),
            **{upload: encode_image(np.ones((5, 7), np.uint8))},
            **options,
        )


def encode_in_colour_space(kind):
    image = Image.fromarray(make_photo())
    if kind == "ICC profile":
        profile = imagecodecs.cms_profile("adobergb")
        wide = ImageCms.profileToProfile(image, ImageCms.createProfile("sRGB"), BytesIO(profile))
        assert np.abs(np.array(wide).astype(int) - make_photo()).mean() > 3
        return encode_image(wide, icc_profile=profile)
    return encode_image(image.convert(kind.upper()), "TIFF")


@pytest.mark.parametrize("kind", ["CMYK", "Lab", "ICC profile"])
def test_other_colour_spaces_are_converted_to_srgb(run, kind):
    result = run("smooth", encode_in_colour_space(kind), smoother="none")
    assert np.abs(open_image(result.content).astype(int) - make_photo()).mean() < 0.8
    assert result.report["colour"] == f"sRGB from {kind}"
    for format_ in ("png", "rgb"):
        labels = png.Reader(
            bytes=run("segment", encode_in_colour_space(kind), format=format_).content
        )
        assert [name for name, _ in labels.chunks()] == [b"IHDR", b"IDAT", b"IEND"]


CONVERSIONS = {
    "16-bit": lambda v: (v * 257).astype(np.uint16),
    "12-in-16": lambda v: (v * 16).astype(np.uint16),
    "signed": lambda v: (v * 257 - 32768).astype(np.int16),
    "float": lambda v: (v / 255).astype(np.float32),
    "kelvin": lambda v: 270 + v / 7,
    "low range": lambda v: (v + 30_000).astype(np.uint16),
    "32-bit": lambda v: (v * 3 + 2_000_000_000).astype(np.int32),
}


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("kind", CONVERSIONS)
def test_high_bit_depth_gives_the_results_of_8_bits(segment, smooth, kind, grey):
    reference = make_photo()[..., 1] if grey else make_photo()
    reference.flat[:2] = 0, 255
    wide = CONVERSIONS[kind](reference.astype(np.int64))
    data = encode_multiband_tiff(wide)
    assert compute_agreement(segment(data), segment(encode_image(reference))) > 0.99
    assert np.array_equal(smooth(data, smoother="none"), wide)
    smoothed, step = smooth(data), np.ptp(wide.astype(float)) / 255
    assert smoothed.dtype == wide.dtype
    expected = CONVERSIONS[kind](smooth(encode_image(reference)).astype(np.int64))
    assert np.abs(smoothed.astype(float) - expected).max() <= 1.01 * step
    assert kind == "low range" or len(np.unique(smoothed)) > 256


def test_smoothing_floats_defaults_to_tiff(run):
    wide = (make_photo() / 7 - 3).astype(np.float32)
    content = run("smooth", encode_multiband_tiff(wide), smoother="none").content
    assert np.array_equal(tifffile.imread(BytesIO(content)), wide)


def test_smoothing_keeps_16_bit_png_values(run):
    wide = np.random.default_rng(0).integers(1, 65536, (9, 11, 4), np.uint16)
    content = run("smooth", image_factories.encode_16_bit_png(wide), smoother="none").content
    assert np.array_equal(list(png.Reader(bytes=content).read()[2]), wide.reshape(9, -1))


def test_hot_pixels_do_not_change_the_regions(segment, smooth):
    dim = make_photo()[..., 1].astype(np.uint16) + 100
    hot = dim.copy()
    hot[10::40, 10::40] = 65535
    options = {"method": "kmeans", "connected": False, "smoother": "none", "clusters": 3}
    assert (
        compute_agreement(
            segment(encode_tiff(hot), **options), segment(encode_tiff(dim), **options)
        )
        > 0.9
    )
    assert np.array_equal(smooth(encode_tiff(hot), smoother="none"), hot)


@in_process
@pytest.mark.parametrize("method", INSTALLED)
def test_grey_and_many_bands_work_in_every_method(segment, method):
    halves = np.full((60, 80, 6), 40, np.uint8)
    halves[:, 40:, 5] = 220  # Only the last band shows the edge.
    if method == "membranes":  # It looks for lines, and not for steps.
        halves[:, 43:, 5] = 40
        halves[10::20, :, 5] = 220
    for pixels in (halves, halves[..., 5]):
        labels = segment(encode_multiband_tiff(pixels), method=method)
        assert not set(labels[:, :34].flat) & set(labels[:, 46:].flat)


@pytest.mark.parametrize("smoother", SMOOTHERS)
def test_smoothing_keeps_the_bands(run, smooth, smoother):
    assert (
        open_image(
            run("smooth", encode_image(make_photo()[..., 0]), smoother=smoother).content
        ).ndim
        == 2
    )
    five = np.dstack([make_photo(), 255 - make_photo()[..., :2]])
    difference = smooth(encode_multiband_tiff(five), smoother=smoother).astype(int) - five
    assert np.abs(difference).mean(axis=(0, 1)).max() < 25


@pytest.mark.parametrize("options", [{}, {"photometric": "RGB", "alpha": "UNSPECIFIED"}])
def test_near_infrared_is_a_band(run, smooth, options):
    four = np.dstack([make_photo(), make_photo()[::-1, :, 0]])
    data = encode_geotiff(four, **options)  # By default GDAL calls the fourth band alpha.
    result = run("segment", data, format="json")
    regions = json.loads(result.content)["regions"]
    assert sum(region["area"] for region in regions) == 96 * 128
    assert (len(regions[0]["mean"]), result.report["bands"]) == (4, "4")
    assert np.array_equal(smooth(data, smoother="none", bands="4,1,2"), four[..., [3, 0, 1]])
    with pytest.raises(Rejected, match=r"422 .*4 bands.*format=tiff"):
        run("smooth", data, format="png")
    with pytest.raises(Rejected, match=r"422 .*no band 5.* 4"):
        run("segment", data, bands="5")


def encode_masked(mechanism, fill_value):
    """Return the photo, with `fill_value` outside a disc masked by `mechanism`, and its uploads."""
    pixels, visible = (
        np.where(make_disc()[..., None], make_photo(), np.uint8(fill_value)),
        make_disc() * np.uint8(255),
    )
    if mechanism == "alpha":
        return encode_image(np.dstack([pixels, visible])), {}
    if mechanism == "mask":
        return encode_image(pixels), {"mask": encode_image(visible)}
    if mechanism == "16-bit mask":
        return encode_multiband_tiff(
            np.where(make_disc()[..., None], make_photo(), np.uint16(fill_value * 257))
        ), {"mask": encode_image(visible)}
    wide = make_photo().astype(np.float32)
    wide[~make_disc()] = {"NaN": np.inf if fill_value else np.nan, "nodata": -9999 - fill_value}[
        mechanism
    ]
    return encode_geotiff(wide, nodata=-9999 - fill_value if mechanism == "nodata" else None), {}


@pytest.mark.parametrize("max_side", [128, 50])
@pytest.mark.parametrize("mechanism", ["alpha", "mask", "16-bit mask", "NaN", "nodata"])
def test_masked_pixels_get_label_0_and_have_no_influence(segment, smooth, mechanism, max_side):
    results = []
    for fill_value in (0, 255):
        data, uploads = encode_masked(mechanism, fill_value)
        labels = segment(data, max_side=max_side, **uploads)
        smoothed = smooth(data, max_side=max_side, **uploads)
        stored = open_image(data) if data.startswith(b"\x89PNG") else tifffile.imread(BytesIO(data))
        assert np.array_equal(labels > 0, make_disc())
        expected = stored[~make_disc()] * (
            mechanism != "alpha"
        )  # Transparent pixels hold no colours.
        np.testing.assert_array_equal(smoothed[~make_disc()], expected)
        results.append((labels, smoothed[make_disc()]))
    assert all(map(np.array_equal, *results, strict=True))


@in_process
@pytest.mark.parametrize(
    "choice",
    [{"method": name} for name in INSTALLED] + [{"smoother": name} for name in SMOOTHERS],
    ids=str,
)
def test_masked_pixels_have_no_influence_in_any_method_or_smoother(segment, choice):
    dark, light = (
        segment(encode_masked("alpha", fill_value)[0], **choice) for fill_value in (0, 255)
    )
    assert np.array_equal(dark, light)
    assert np.array_equal(dark > 0, make_disc())
    assert not segment(encode_image(np.zeros((9, 9, 4), np.uint8)), **choice).any()


@pytest.mark.parametrize("format_", ["TIFF", "GIF", "PNG", "WEBP"])
def test_page_selects_a_frame(run, format_):
    first, *others = (Image.fromarray(np.full((8, 9), grey, np.uint8)) for grey in (10, 90, 200))
    data = encode_image(first, format_, save_all=True, append_images=others, lossless=True)
    result = run("smooth", data, smoother="none", page=2)
    assert (open_image(result.content) == 90).all()
    assert (result.report["page"], result.report["pages"]) == ("2", "3")
    with pytest.raises(Rejected, match=r"422 .*no page 4.* 3"):
        run("segment", data, page=4)


def test_overviews_are_not_pages(run):
    data = encode_geotiff(make_photo(), lambda file: file.build_overviews([2, 4]))
    assert len(tifffile.TiffFile(BytesIO(data)).pages) == 3
    assert run("segment", data).report["pages"] == "1"


def test_geotiff_results_keep_the_georeference(run):
    data = encode_geotiff(make_photo())
    for route, options in ("segment", {"format": "tiff"}), ("smooth", {}):
        with rasterio.open(BytesIO(run(route, data, **options).content)) as file:
            assert (file.crs, file.transform) == (
                image_factories.UTM["crs"],
                image_factories.UTM["transform"],
            )
    covered = shapely.from_geojson(run("segment", data, format="geojson").content)
    to_lonlat = Transformer.from_crs(image_factories.UTM["crs"], 4326, always_xy=True)
    expected = to_lonlat.transform_bounds(500_000, 4_000_000 - 96 * 30, 503_840, 4_000_000)
    assert covered.bounds == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("name", ["image", "image.jpg", "image.pdf"])
def test_content_decides_the_format(run, name):
    assert run("segment", encode_image(make_photo()), name=name).report["format"] == "PNG"


def test_file_name_is_escaped_in_every_output(run):
    name, data = "=1+1,'<script>&\"\nSet-Cookie; é.png", encode_image(make_photo())
    result = run("segment", data, name=name, format="svg")
    svg = ElementTree.fromstring(result.content)
    assert {child.tag.partition("}")[2] for child in svg.iter()} == {"svg", "title", "path"}
    assert "<script>&" in svg[0].text
    assert "set-cookie" not in result.report
    assert not set('<"\n') & set(result.report.get("content-disposition", ""))
    coco = json.loads(run("segment", data, name=name, format="coco").content)
    assert coco["images"][0]["file_name"].startswith("=1+1,'<script>&")
    _, *rows = csv.reader(StringIO(run("segment", data, name=name, format="csv").content.decode()))
    assert all(re.fullmatch(r"[\d. e-]*|true|false", cell) for row in rows for cell in row)


@in_process
@pytest.mark.parametrize("method", INSTALLED)
def test_tiny_and_constant_images_give_valid_labels(segment, method):
    for pixels in (
        make_photo()[:1, :1],
        make_photo()[:1],
        make_photo()[:5, :5],
        np.full((9, 9), 7, np.uint16),
    ):
        for options in ({}, {"regions": 500}):
            labels = segment(encode_image(pixels), method=method, **options)
            assert labels.shape == pixels.shape[:2]
            assert np.array_equal(np.unique(labels), np.arange(labels.max()) + 1)


@pytest.mark.parametrize("size", [(8660, 5773), (30_000, 400)], ids=["50 megapixels", "panorama"])
def test_large_images_work_with_default_options(run, size):
    result = run("segment", cv2.imencode(".jpg", cv2.resize(make_photo(), size))[1].tobytes())
    labels = imagecodecs.png_decode(result.content)
    assert labels.shape == size[::-1]
    assert labels.min() == 1 < labels.max()


def encode_patched(format_, marker, offset, content, **options):
    data = bytearray(encode_image(make_photo(), format_, **options))
    start = data.index(marker) + offset
    data[start : start + len(content)] = content
    return bytes(data)


HUGE = 16_000
OVERSIZED_FILES = {
    "png": lambda: image_factories.forge_png(HUGE, HUGE),
    "jpeg": lambda: encode_patched("JPEG", b"\xff\xc0", 5, struct.pack(">HH", HUGE, HUGE)),
    "gif": lambda: encode_patched("GIF", b"GIF", 6, struct.pack("<HH", HUGE, HUGE)),
    "bmp": lambda: encode_patched("BMP", b"BM", 18, struct.pack("<II", HUGE, HUGE)),
    "webp": lambda: encode_patched("WEBP", b"\x9d\x01\x2a", 3, struct.pack("<HH", HUGE, HUGE)),
    "lossless webp": lambda: encode_patched(
        "WEBP", b"VP8L", 9, struct.pack("<I", (HUGE - 1) * (1 + 2**14)), lossless=True
    ),
    "avif": lambda: encode_patched("AVIF", b"ispe", 8, struct.pack(">II", HUGE, HUGE)),
    "pnm": lambda: b"P5 16000 16000 255 ",
    "tiff": lambda: image_factories.forge_tiff(ImageWidth=HUGE, ImageLength=HUGE),
    "npy": lambda: image_factories.forge_npy((HUGE, HUGE)),
    "mat": lambda: image_factories.forge_matlab((HUGE, HUGE)),
}


@pytest.mark.parametrize("kind", OVERSIZED_FILES)
def test_oversized_image_is_rejected_from_its_header(run, kind):
    oversized, small = OVERSIZED_FILES[kind](), encode_image(make_photo())
    run("segment", small)
    tracemalloc.start()
    message = r"413 .*16000x16000.* 125 megapixels.*TVSEG_MAX_MEGAPIXELS"
    with pytest.raises(Rejected, match=message):
        run("evaluate", small, truth=oversized)
    if kind != "mat":
        with pytest.raises(Rejected, match=message):
            run("segment", oversized, method="gbs")  # `merge` would stream a TIFF.
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "422 .*empty"),
        (b"hello", "415 .*not an image.*JPEG"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 5 5\n", "415 .*EPS"),
        (b"%PDF-1.7\n", "415 .*PDF"),
        (encode_npy(np.array([[{}]])), "415 .*pickled"),
        (pickle.dumps([1]), "415 .*pickle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_rejected_by_name(run, data, message):
    with pytest.raises(Rejected, match=message):
        run("segment", data)


@pytest.mark.parametrize("format_", ["JPEG", "PNG", "TIFF", "GIF", "WEBP", "AVIF", "BMP", "PPM"])
def test_truncated_file_is_rejected(run, format_):
    data = encode_image(make_photo(), format_)
    for length in (20, len(data) // 2, len(data) - 40):
        with pytest.raises(Rejected, match=r"422 .*truncated"):
            run("segment", data[:length])


def test_labels_stay_distinct_past_16_bits(run):
    indices = np.arange(260 * 260).reshape(260, 260)
    data = encode_image(
        np.dstack([indices % 251, indices // 251 % 256, indices % 2 * 255]).astype(np.uint8)
    )
    with pytest.raises(Rejected, match=r"422 .*67,600 regions.*rgb, tiff or npy"):
        run("segment", data, **EXACT)
    colours = open_image(run("segment", data, format="rgb", **EXACT).content)
    assert np.array_equal(colours @ [1, 256, 65536], indices + 1)
    assert np.array_equal(
        open_image(run("segment", data, format="tiff", **EXACT).content), indices + 1
    )
    fewer = open_image(run("segment", encode_image(open_image(data)[:20]), **EXACT).content)
    assert np.array_equal(fewer, indices[:20] + 1)


def test_palette_truth_is_read_as_indices(run):
    halves = np.zeros((20, 40), np.uint8)
    halves[:, 20:] = 1
    truth = Image.fromarray(halves).convert("P")
    truth.putpalette([9, 9, 9] * 256)  # As colours, it would be one region.
    result = run("evaluate", encode_image(halves * 200), truth=encode_image(truth), **EXACT)
    assert json.loads(result.content)["scores"]["covering"] == 1
