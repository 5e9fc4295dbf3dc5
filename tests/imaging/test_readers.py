import json
import struct
import subprocess
import sys
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps
from PIL.PngImagePlugin import PngInfo

from tests.imaging import image_factories
from tests.imaging.image_factories import (
    decode_file,
    encode_exif,
    encode_image,
    encode_multiband_tiff,
    encode_npy,
    make_photo,
    open_image,
)
from tvseg.errors import BadFile, BadOption, TooLarge, TvsegError, UnsupportedFormat
from tvseg.export.images import JpegParams, write_jpeg, write_png, write_tiff
from tvseg.export.png import encode_png
from tvseg.imaging.readers.registry import open_page
from tvseg.imaging.uploads import REPORT_KEYS, read_header


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_pillow(orientation):
    content = encode_image(make_photo(), exif=encode_exif(orientation))
    expected = np.array(ImageOps.exif_transpose(Image.open(BytesIO(content))))
    assert np.array_equal(decode_file(content).pixels, expected)
    wide = encode_multiband_tiff(make_photo().astype(">f4"), extratags=[(274, 3, 1, orientation)])
    assert np.array_equal(decode_file(wide).pixels, expected)


def test_report_has_the_listed_keys():
    assert tuple(decode_file(encode_image(make_photo())).report) == REPORT_KEYS


def test_png_with_a_long_text_chunk_is_read():
    text = PngInfo()
    text.add_text("Raw profile type xmp", "history" * 500_000, zip=True)
    for image in Image.fromarray(make_photo()), Image.fromarray(make_photo()).quantize():
        assert np.array_equal(
            decode_file(encode_image(image, pnginfo=text)).pixels, image.convert("RGB")
        )


@pytest.mark.parametrize("bands", [1, 3, 4])
def test_high_bit_depth_avif_keeps_its_bits(bands):
    wide = np.random.default_rng(0).integers(1, 1024, (16, 18, bands), np.uint16)
    image = decode_file(imagecodecs.avif_encode(wide.squeeze(), level=100, bitspersample=10))
    assert np.array_equal(image.pixels >> 6, wide[..., :3])
    assert (image.alpha is not None) == (bands == 4)


def test_pnm_values_are_read_exactly():
    wide = make_photo().astype(np.uint16) * 16
    assert np.array_equal(
        decode_file(b"P6 128 96 4095\n" + wide.astype(">u2").tobytes()).pixels, wide
    )
    plain = b"P2\r\n# 9 9\r\n3 1\r\n15\r\n0 5 # 7\r\n15\r\n"
    assert decode_file(plain).pixels.ravel().tolist() == [0, 85, 255]
    assert decode_file(b"P1 2 1 1 0").pixels.ravel().tolist() == [0, 255]
    with pytest.raises(BadFile, match="truncated"):
        decode_file(b"P2 3 1 255 1 2")


def test_jpeg_with_stray_bytes_is_read():
    content = encode_image(make_photo(), "JPEG")
    for irregular in (
        content[:-2] + bytes(range(1, 30)) + content[-2:],
        content + b"a motion photo's video",
    ):
        assert np.array_equal(decode_file(irregular).pixels, open_image(content))


def test_corrupt_icc_profile_is_ignored():
    assert np.array_equal(
        decode_file(encode_image(make_photo(), icc_profile=b"nonsense" * 40)).pixels, make_photo()
    )


def test_icc_conversion_matches_little_cms():
    profile = imagecodecs.cms_profile("adobergb")
    srgb = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    pixels = np.array(
        ImageCms.profileToProfile(srgb, ImageCms.createProfile("sRGB"), BytesIO(profile))
    )
    expected = np.array(
        ImageCms.profileToProfile(
            Image.fromarray(pixels), BytesIO(profile), ImageCms.createProfile("sRGB")
        ),
        int,
    )
    assert (
        np.abs(decode_file(encode_image(pixels, icc_profile=profile)).pixels - expected).max() <= 1
    )
    wide = decode_file(encode_multiband_tiff(pixels * np.uint16(257), iccprofile=profile)).pixels
    assert np.abs(wide / 257 - expected).mean() < 0.5


def test_grey_icc_profile_is_applied():
    linear = imagecodecs.cms_profile("gray", gamma=1.0)
    image = decode_file(encode_image(np.array([[0, 55, 255]], np.uint8), icc_profile=linear))
    assert image.pixels.ravel().tolist() == [0, 128, 255]


def test_npy_rejects_what_is_not_an_image():
    assert np.array_equal(
        decode_file(encode_npy(np.asfortranarray(make_photo()))).pixels, make_photo()
    )
    for array in (np.zeros(5), np.zeros((2, 2), complex), np.zeros((0, 4))):
        with pytest.raises(BadFile, match="The array"):
            decode_file(encode_npy(array))


def test_bands_tiles_and_frames_are_limited():
    with pytest.raises(TooLarge, match="100 bands of 5000x5000"):
        read_header(image_factories.forge_npy((5000, 5000, 100)))
    with pytest.raises(TooLarge, match="side"):
        read_header(image_factories.forge_npy((1, 50_000_000)))
    with pytest.raises(TooLarge, match="tiles"):
        read_header(image_factories.forge_tiff(TileWidth=60_000, TileLength=60_000))
    frames = [Image.new("L", (2, 2), grey) for grey in range(40)]
    gif = encode_image(frames[0], "GIF", save_all=True, append_images=frames[1:])
    with pytest.raises(TooLarge, match="40 frames"):
        decode_file(gif[:6] + struct.pack("<HH", 10_000, 10_000) + gif[10:], page=40)


def test_inapplicable_options_are_rejected():
    for options in (
        {"depth_weight": 1},
        {"bands": "1,1"},
        {"page": 2},
        {"axes": "CYX"},
        {"overview": 1},
    ):
        with pytest.raises(BadOption):
            decode_file(encode_image(make_photo()), **options)


def test_error_names_the_auxiliary_upload():
    with pytest.raises(BadFile, match="In the mask upload: The file is empty"):
        decode_file(encode_image(make_photo()), b"")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "format_", ["JPEG", "PNG", "TIFF", "GIF", "WEBP", "AVIF", "BMP", "PPM", "JPEG2000"]
)
def test_corrupt_file_gives_an_image_or_a_tvseg_error(format_):
    rng, content, rejected_count = (
        np.random.default_rng(0),
        encode_image(make_photo()[:24, :24], format_),
        0,
    )
    for _ in range(100):
        corrupt = np.frombuffer(content, np.uint8).copy()
        corrupt[rng.integers(0, min(len(content), 300), 3)] = rng.integers(0, 256, 3)
        try:
            assert decode_file(corrupt.tobytes()).pixels.ndim == 3
        except TvsegError:
            rejected_count += 1
    assert rejected_count


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_jpeg_without_end_marker_is_read_only_if_complete(options):
    content = encode_image(make_photo(), "JPEG", **options)
    for length in -1, -2:
        assert np.array_equal(decode_file(content[:length]).pixels, open_image(content))
    for length in -9, -300, len(content) // 2:
        with pytest.raises(BadFile, match="truncated"):
            decode_file(content[:length])


@pytest.mark.parametrize("bands", [0, slice(3)])
def test_12_bit_jpeg_keeps_its_bits(bands):
    pixels = np.ascontiguousarray(make_photo()[..., bands]).astype(np.uint16) * 16
    content = imagecodecs.jpeg_encode(pixels, 100, bitspersample=12, subsampling="444")
    image = decode_file(content)
    assert np.abs(image.pixels.astype(int) - np.atleast_3d(pixels)).max() < 8
    assert image.report["depth"] == "12"
    with pytest.raises(BadFile, match="truncated"):
        decode_file(content[: len(content) // 2])


def test_later_frame_of_16_bit_apng_is_not_cut_to_8_bits():
    frames = np.random.default_rng(0).integers(0, 65536, (2, 8, 9, 3), np.uint16)
    content = imagecodecs.apng_encode(frames)
    assert np.array_equal(decode_file(content).pixels, frames[0])
    with pytest.raises(UnsupportedFormat, match="16-bit animated PNG"):
        decode_file(content, page=2)


@pytest.mark.parametrize("codec", ["jpeg2k", "jpegxl"])
@pytest.mark.parametrize(("dtype", "band_count"), [("u1", 1), ("u1", 3), ("u1", 4), ("u2", 3)])
def test_lossless_jpeg_2000_and_jpeg_xl_are_read_exactly(codec, dtype, band_count):
    pixels = np.random.default_rng(0).integers(1, np.iinfo(dtype).max, (20, 30, band_count), dtype)
    encode = getattr(imagecodecs, f"{codec}_encode")
    options = {"lossless": True} if codec == "jpegxl" else {"reversible": True}
    content = encode(pixels.squeeze(), **options)
    image = decode_file(content)
    assert np.array_equal(image.pixels, pixels[..., :3])
    assert (image.alpha is not None) == (band_count == 4)
    assert not open_page(content).decode().lossy


def test_lossy_jpeg_2000_and_jpeg_xl_are_flagged():
    for content in (
        encode_image(make_photo(), "JPEG2000", irreversible=True),
        imagecodecs.jpegxl_encode(make_photo(), distance=2),
    ):
        assert open_page(content).decode().lossy


def test_orientation_in_xmp_alone_is_ignored():
    xmp = b'<rdf:Description tiff:Orientation="6"/>'
    for format_ in "JPEG", "WEBP":
        assert decode_file(encode_image(make_photo(), format_, xmp=xmp)).shape == (96, 128)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_colours_outside_srgb_keep_their_values_and_profile(dtype):
    profile, white = imagecodecs.cms_profile("adobergb"), np.iinfo(dtype).max
    greens = np.repeat([[[0, 0.9, 0.1], [0.4, 0.9, 0.1]]], 9, axis=0)
    pixels = (greens * white).astype(dtype)
    image = decode_file(encode_multiband_tiff(pixels, iccprofile=profile))
    assert np.array_equal(image.pixels, pixels)
    assert image.report["colour"] == "RGB with ICC profile"
    for write in [write_png, write_tiff] + [write_jpeg] * (dtype == np.uint8):
        assert Image.open(BytesIO(write(image, JpegParams()))).info["icc_profile"] == profile


def test_measured_pixels_precede_the_icc_conversion():
    pixels = make_photo() // 8 + 100
    content = encode_image(pixels, icc_profile=imagecodecs.cms_profile("adobergb"))
    image = decode_file(content, bands="3,1")
    assert not np.array_equal(image.pixels, pixels[..., [2, 0]])
    assert np.array_equal(image.measured_pixels, pixels[..., [2, 0]])


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 3)])
def test_smoothed_image_keeps_the_gamma_of_a_png(shape):
    linear = [(b"gAMA", struct.pack(">I", 100_000))]
    image = decode_file(encode_png(np.full(shape, 55, np.uint8), chunks=linear))
    assert Image.open(BytesIO(write_png(image, None))).info["gamma"] == 1
    for write in write_tiff, write_jpeg:  # A linear 55 is displayed like 128 in sRGB.
        assert np.abs(decode_file(write(image, JpegParams())).pixels.astype(int) - 128).max() <= 1


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"II*\0".ljust(128, b"\0") + b"DICM\2\0\0\0", "DICOM"),
        (struct.pack("<I", 348).ljust(344, b"\0") + b"n+1\0", "NIfTI"),
        (b"\x1f\x8b\x08", "NIfTI"),
        (b'<VRTDataset rasterXSize="1" rasterYSize="1"/>', "VRT"),
    ],
    ids=["dcm", "nii", "nii.gz", "vrt"],
)
def test_unsupported_format_is_named(content, name):
    with pytest.raises(UnsupportedFormat, match=name):
        decode_file(content)


def test_heic_without_the_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UnsupportedFormat, match=r"\.\[heic\]"):
        decode_file(b"\0\0\0\x18ftypheic")


@pytest.mark.parametrize("bands", ["red", "", "1,,2", "1;2", "0", "-1", "4", "1,1", "1.5"])
def test_bad_bands_error_states_the_band_count(bands):
    with pytest.raises(BadOption, match="The image has 3 bands"):
        decode_file(encode_image(make_photo()), bands=bands)


@pytest.mark.parametrize(
    "shape", [(1, 1, 96, 128, 1), (1, 96, 128), (96, 1, 128), (1, 96, 128, 3), (96, 128, 3, 1)]
)
def test_array_axes_of_size_one_are_dropped(shape):
    pixels = make_photo() if 3 in shape else make_photo()[..., :1]
    assert np.array_equal(decode_file(encode_npy(pixels.reshape(shape))).pixels, pixels)


@pytest.mark.parametrize("band_count", [3, 24])
def test_ambiguous_array_needs_the_axes_option(band_count):
    array = np.random.default_rng(0).integers(0, 256, (band_count, 48, 64), np.uint8)
    content = encode_npy(array)
    with pytest.raises(BadFile, match="axes=CYX"):
        decode_file(content)
    assert np.array_equal(decode_file(content, axes="CYX").pixels, np.moveaxis(array, 0, 2))
    assert np.array_equal(decode_file(content, axes="zxy", page=2).pixels[..., 0], array[1].T)
    for axes in "YX", "CCX", "C,X":
        with pytest.raises(BadOption, match="does not fit the shape"):
            decode_file(content, axes=axes)


@pytest.mark.parametrize("format_", ["JPEG", "PNG", "AVIF"])
def test_pillows_size_limit_is_neither_applied_nor_changed(monkeypatch, format_):
    content = encode_image(make_photo(), format_)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert decode_file(content).shape == (96, 128)
    assert Image.MAX_IMAGE_PIXELS == 100


PROCESS_STATE_SCRIPT = """
import json, logging, sys, warnings
from pathlib import Path
from PIL import Image, PngImagePlugin

def get_state():
    levels = [logging.getLogger(name).level for name in ("tifffile", "imagecodecs", "rasterio")]
    return [Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, sorted(Image.OPEN), levels]

Image.init()
before, has_rasterio = get_state(), []
from tvseg.imaging.options import ReadParams
from tvseg.imaging.uploads import Uploads, decode_uploads
for path in sys.argv[1:]:
    decode_uploads(Uploads(Path(path).read_bytes()), ReadParams())
    has_rasterio.append("rasterio" in sys.modules)
from rasterio.env import hasenv
print(json.dumps([get_state() == before and not hasenv(), has_rasterio]))
"""


def test_decoding_changes_no_process_state_and_imports_gdal_only_for_a_geotiff(tmp_path):
    contents = [encode_image(make_photo(), format_) for format_ in ("JPEG", "PNG", "TIFF")]
    contents.append(image_factories.encode_geotiff(make_photo()))
    paths = [tmp_path / str(index) for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    output = subprocess.check_output([sys.executable, "-c", PROCESS_STATE_SCRIPT, *paths])
    assert json.loads(output) == [True, [False, False, False, True]]
