"""Every public sample, against an independent reader where there is one."""

from io import BytesIO

import cv2
import numpy as np
import pillow_heif
import png
import pytest
import rasterio
from PIL import Image, ImageCms, ImageOps

from tests.imaging.image_factories import decode_file, open_image
from tvseg.core.suffixes import IMAGE_SUFFIXES
from tvseg.imaging.uploads import read_header

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture(scope="module")
def samples(shared):
    paths = sorted(
        path for path in (shared / "formats").rglob("*") if path.suffix in IMAGE_SUFFIXES
    )
    assert len(paths) == 262
    return paths


def read_with_pypng(path):
    reader = png.Reader(bytes=path.read_bytes())
    reader.preamble()
    reader.sbit = None  # Else it drops the bits that the file calls insignificant.
    width, height, rows, info = reader.asDirect()
    values = np.array([list(row) for row in rows]).reshape(height, width, -1)
    values = values * (255 // (2 ** min(info["bitdepth"], 8) - 1))
    return (values[..., :-1], values[..., -1] > 0) if info["alpha"] else (values, None)


def read_with_gdal(path):
    with rasterio.open(path) as file:
        kinds = [kind.name for kind in file.colorinterp]
        values, valid = np.moveaxis(file.read(), 0, 2), file.dataset_mask() > 0
        if kinds == ["palette"]:
            table = file.colormap(1)
            return np.array([table[index][:3] for index in sorted(table)])[values[..., 0]], valid
    return (values[..., :-1], values[..., -1] > 0) if "alpha" in kinds else (values, valid)


def read_with_pillow(path):
    """What a colour-managed viewer shows."""
    with Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored)
    if profile := image.info.get("icc_profile"):
        image = ImageCms.profileToProfile(
            image, BytesIO(profile), ImageCms.createProfile("sRGB"), flags=ImageCms.Flags.NOOPTIMIZE
        )
    values = np.array(image.convert("RGB" if image.mode in ("LAB", "CMYK") else "RGBA"))
    return values[..., :3], None if image.mode in ("LAB", "CMYK") else values[..., -1] > 0


def read_with_opencv(path):
    return np.atleast_3d(cv2.imread(path, cv2.IMREAD_UNCHANGED))[..., ::-1], None


def read_with_libheif(path):
    values = np.atleast_3d(np.array(pillow_heif.open_heif(path, convert_hdr_to_8bit=False)))
    return (values[..., :3], values[..., 3] > 0) if values.shape[2] == 4 else (values, None)


def read_premultiplied(path):
    values = np.moveaxis(rasterio.open(path).read(), 0, 2).astype(float)
    return (values[..., :3] * 65535 / values[..., 3:].clip(1)).clip(max=65535), values[..., 3] > 0


def get_reference_reader(path):
    """Return the reference reader for `path`, and the tolerance."""
    if path.name == "tiff_16bit_RGBa.tiff":
        return read_premultiplied, 0.5
    if path.name in ("hopper.Lab.tif", "tiff_strip_cmyk_jpeg.tif", "g4_orientation_6.tif"):
        return read_with_pillow, 2
    if path.name in ("hopper.iccprofile.tif", "hopper_gray_4bpp.tif") or "ycbcr" in path.name:
        return read_with_pillow, 1
    if path.suffix in (".tif", ".tiff"):
        return read_with_gdal, 0
    if path.suffix in (".pgm", ".ppm", ".pfm"):
        return read_with_opencv, 0
    if path.suffix in (".heic", ".heif"):  # It shifts deep samples, where we stretch them.
        return read_with_libheif, 64 * ("_1" in path.name[:7])
    return (read_with_pypng, 0) if path.suffix == ".png" else (read_with_pillow, 1)


def test_pixels_and_masks_match_reference_readers(samples):
    errors = {}
    for path in samples:
        image, (reader, tolerance) = decode_file(path.read_bytes()), get_reference_reader(path)
        expected, valid = reader(path)
        valid = np.isfinite(expected).all(axis=2) & (True if valid is None else valid)
        actual_valid = np.ones(image.shape, bool) if image.valid is None else image.valid
        assert np.array_equal(actual_valid, valid), path.name
        pixels = ~image.pixels if image.metadata.white_is_zero else image.pixels
        error = np.abs(pixels[valid].astype(float) - expected[valid]).max(initial=0)
        if error > tolerance:
            errors[path.name] = error
    assert not errors


def test_header_matches_the_decoded_size(samples):
    for path in samples:
        image, (height, width, bands, size) = (
            decode_file(content := path.read_bytes()),
            read_header(content),
        )
        assert sorted(image.shape) == sorted((height, width)), path.name
        assert size == image.pixels.itemsize, path.name
        assert bands >= image.pixels.shape[2] or path.name == "multipage.tiff", path.name


def test_every_sample_segments_and_smooths(samples, client):
    for path in samples:
        image, files = decode_file(content := path.read_bytes()), {"image": content}
        valid = np.ones(image.shape, bool) if image.valid is None else image.valid
        query = "max_side=400" if valid.size > 400_000 else ""
        labels = open_image(
            client.post(f"/segment?{query}", files=files).raise_for_status().content
        )
        assert np.array_equal(labels > 0, valid), path.name
        response = client.post(f"/smooth?format=tiff&{query}", files=files).raise_for_status()
        smoothed = decode_file(response.content)
        assert smoothed.pixels.dtype == image.pixels.dtype, path.name
        assert np.array_equal(smoothed.valid, image.valid), path.name
        expected = image.pixels[~valid] * (image.alpha is None)  # Transparent pixels become 0.
        np.testing.assert_array_equal(smoothed.measured_pixels[~valid], expected, path.name)
        if valid.sum() > 1000:
            before, after = (
                image.pixels[valid].astype(float),
                smoothed.measured_pixels[valid].astype(float),
            )
            # cae's 2x2 pooling aliases the black and white rows of g03n0g16.png: a 5.1% shift.
            assert abs(after.mean() - before.mean()) <= 0.06 * max(np.ptp(before), 255), path.name


def test_all_orientations_give_the_same_image(shared):
    paths = sorted((shared / "formats/exif-orientation").glob("*.jpg"))
    first, *others = (decode_file(path.read_bytes()).pixels[::4, ::4].astype(int) for path in paths)
    assert len(others) == 8
    assert all(np.abs(other - first).mean() < 5 for other in others)  # Each has its own digit.


@pytest.mark.parametrize(
    ("name", "other_name", "error"),
    [
        ("pillow_heif/RGB_8__128x128.heif", "pillow_heif/RGB_8__128x128.png", 0.01),
        ("pillow_heif/RGB_12__29x100.heif", "pillow_heif/RGB_16__29x100.png", 0.02),
        ("pillow/avif/hopper.avif", "pillow/hopper.png", 0.03),
        ("pillow/avif/rot1mir0.avif", "pillow/avif/rot3mir1.avif", 0.03),
        ("pillow/hopper.Lab.tif", "pillow/hopper.png", 0.02),
        ("pillow/g4_orientation_6.tif", "pillow/g4_orientation_1.tif", 0.005),
    ],
)
def test_same_image_in_two_formats_decodes_alike(shared, name, other_name, error):
    first, second = (
        decode_file((shared / "formats" / n).read_bytes()).pixels for n in (name, other_name)
    )
    assert np.abs(first.astype(int) - second).mean() <= error * np.iinfo(first.dtype).max


@pytest.mark.parametrize("name", ["dispose_bgnd.gif", "frozenpond.mpo", "avif/star.avifs"])
def test_later_frames_match_pillow(shared, name):
    path = shared / "formats/pillow" / name
    with Image.open(path) as reference:
        for frame in range(reference.n_frames):
            reference.seek(frame)
            image = decode_file(path.read_bytes(), page=frame + 1)
            assert image.report["pages"] == str(reference.n_frames)
            assert np.array_equal(image.pixels, np.array(reference.convert("RGB")))


def test_primary_heic_image_is_page_one(shared):
    path = shared / "formats/pillow_heif/zPug_3.heic"
    file = pillow_heif.open_heif(path)
    for page, index in enumerate([1, 0, 2], 1):
        expected = np.atleast_3d(file[index])[..., :3]
        error = np.abs(decode_file(path.read_bytes(), page=page).pixels.astype(int) - expected)
        assert error.mean() < 5  # One has a profile.
