"""TIFFs from microscopes, slide scanners and tifffile."""

import re
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.imaging.image_factories import (
    decode_file,
    encode_image,
    encode_tiff,
    forge_tiff,
    make_photo,
    open_image,
)
from tvseg.core.metadata import PixelSpacing
from tvseg.errors import BadFile, BadOption, TooLarge, UnsupportedFormat
from tvseg.export.images import write_png, write_tiff
from tvseg.imaging.readers.registry import open_page
from tvseg.imaging.uploads import read_header
from tvseg.settings import get_settings

STACK = np.random.default_rng(0).integers(0, 4096, (2, 3, 4, 20, 30), np.uint16)
GREY = {"photometric": "minisblack"}


def encode_directories(*directories, **options):
    """Write each (array, options) pair to one TIFF."""
    with tifffile.TiffWriter(file := BytesIO(), **options) as writer:
        for array, directory_options in directories:
            writer.write(array, **directory_options)
    return file.getvalue()


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}, {}])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_channels_are_bands_and_other_axes_are_pages(kind, compression):
    content = encode_tiff(
        STACK, **kind, **GREY, compression=compression, metadata={"axes": "TZCYX"}
    )
    image = decode_file(content, page=5)
    assert np.array_equal(image.pixels, np.moveaxis(STACK[1, 1], 0, 2))
    assert (image.report["pages"], read_header(content)) == ("6", (20, 30, 4, 2))
    assert image.metadata.page_axes == {"T": 2, "Z": 3}


def test_channels_may_be_the_outer_axis():
    content = encode_tiff(STACK[0], ome=True, metadata={"axes": "CZYX"}, **GREY)
    assert np.array_equal(decode_file(content, page=3).pixels, np.moveaxis(STACK[0, :, 2], 0, 2))


def test_imagej_stack_with_one_directory_is_read():
    content = encode_tiff(
        STACK[0, 0], imagej=True, truncate=True, byteorder=">", metadata={"axes": "ZYX"}
    )
    assert np.array_equal(decode_file(content, page=4).pixels[..., 0], STACK[0, 0, 3])


def test_ome_images_are_pages_with_named_bands():
    options = {**GREY, "metadata": {"axes": "CYX", "Channel": {"Name": list("abcd")}}}
    content = encode_directories((STACK[0, 0], options), (STACK[0, 1, :, :9], options), ome=True)
    image = decode_file(content, page=2, bands="4,2")
    assert np.array_equal(image.pixels, np.moveaxis(STACK[0, 1, [3, 1], :9], 0, 2))
    assert ([band.name for band in image.metadata.bands], image.report["pages"]) == (
        ["d", "b"],
        "2",
    )


def test_ome_that_refers_to_its_own_file_name_is_read():
    content = encode_tiff(STACK[0, 0], ome=True, metadata={"axes": "CYX"}, **GREY)
    xml = re.sub(r' UUID="[^"]*"', "", tifffile.TiffFile(BytesIO(content)).ome_metadata)
    xml = re.sub(
        r"(<TiffData[^>]*)/>", r'\1><UUID FileName="a.ome.tif">urn:uuid:1</UUID></TiffData>', xml
    )
    assert decode_file(forge_tiff(content, ImageDescription=xml)).pixels.shape == (20, 30, 4)


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}, {}])
def test_description_with_an_impossible_plane_count_is_ignored(kind):
    content = encode_tiff(STACK[0], **kind, **GREY, metadata={"axes": "ZCYX"})
    text = tifffile.TiffFile(BytesIO(content)).pages[0].description
    text = re.sub(r'(SizeZ="|slices=|\[)\d+', r"\g<1>1200000000", text)
    assert decode_file(forge_tiff(content, ImageDescription=text)).report["pages"] == "12"


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_bands_that_tifffile_saved_as_one_directory_per_row_are_read(compression):
    five = np.dstack([make_photo(), make_photo()[..., :2]])
    assert np.array_equal(decode_file(encode_tiff(five, compression=compression)).pixels, five)
    many = np.tile(five, 5)
    content = encode_tiff(many, compression=compression)
    with pytest.raises(BadFile, match="axes=YXC"):
        decode_file(content)
    assert np.array_equal(decode_file(content, axes="YXC").pixels, many)


@pytest.mark.parametrize("metadata", [{}, None])
def test_axes_option_turns_pages_into_bands(metadata):
    content = encode_tiff(STACK[0, 0], **GREY, metadata=metadata)
    assert decode_file(content).report["pages"] == "4"
    assert np.array_equal(decode_file(content, axes="CYX").pixels, np.moveaxis(STACK[0, 0], 0, 2))


@pytest.mark.parametrize(
    "description",
    ['{"shape": "x"}', '{"shape": [7, 7]}', "ImageJ=1\nslices=x", "<OME><Image></OME>", "Aperio "],
)
def test_corrupt_description_is_ignored(description):
    content = encode_tiff(STACK[0, 0, 0], description=description, metadata=None)
    for each in content, forge_tiff(content, XResolution=(0, 0), ResolutionUnit=2):
        assert np.array_equal(decode_file(each).pixels[..., 0], STACK[0, 0, 0])


def test_undescribed_pages_keep_their_order_and_sizes():
    pages = [make_photo(), make_photo()[::2, ::2], make_photo()[::-1]]
    content = encode_directories(*((page, {"metadata": None}) for page in pages))
    for number, page in enumerate(pages, 1):
        assert np.array_equal(decode_file(content, page=number).pixels, page)


def test_mask_stack_follows_the_page():
    content, mask = (encode_tiff(each, **GREY) for each in (STACK[0, 0], STACK[0, 0] % 2))
    assert np.array_equal(decode_file(content, mask, page=3).valid, STACK[0, 0, 2] % 2)


def test_slide_has_one_page_and_names_the_overview_that_fits(monkeypatch):
    base = np.tile(make_photo(), (4, 4, 1))
    options = {"description": "Aperio Image Library v12\r\n512x384|MPP = 0.5", "metadata": None}
    tiled = options | {"tile": (64, 64)}
    content = encode_directories((base, tiled), (base[::8, ::8], options), (base[::4, ::4], tiled))
    assert decode_file(content).report["pages"] == "1"
    monkeypatch.setitem(vars(get_settings()), "max_megapixels", 0.1)
    with pytest.raises(TooLarge, match="overview=1, which is 128x96"):
        decode_file(content)
    image = decode_file(content, overview=1)
    assert np.array_equal(image.pixels, base[::4, ::4])
    assert image.metadata.spacing == PixelSpacing(2, 2, "micrometer")
    with pytest.raises(BadOption, match="no overview 2"):
        decode_file(content, overview=2)


def test_ycbcr_is_converted_to_rgb():
    ycbcr = Image.fromarray(make_photo()).convert("YCbCr")
    tile = imagecodecs.jpeg2k_encode(np.array(ycbcr), codecformat="j2k", reversible=True)
    aperio = encode_tiff(
        iter([tile]),
        shape=(96, 128, 3),
        dtype="u1",
        tile=(96, 128),
        compression=33003,
        photometric="rgb",
    )
    for content in encode_image(ycbcr, "TIFF"), aperio:
        assert np.abs(decode_file(content).pixels.astype(int) - make_photo()).max() <= 3


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_fourth_channel_is_alpha_only_if_it_looks_like_it(dtype):
    channels = (STACK[0, 0] // 20 * (STACK[0, 1] > 3000)).astype(dtype)
    image = decode_file(encode_tiff(channels, photometric="rgb", planarconfig="separate"))
    assert (image.pixels.shape[2], image.valid, image.colour) == (4, None, False)
    channels[3] = np.where(channels[3], np.iinfo(dtype).max, 0)
    image = decode_file(encode_tiff(channels, photometric="rgb", planarconfig="separate"))
    assert np.array_equal(image.valid, channels[3] > 0)


def test_two_channels_declared_as_rgb_are_bands():
    pixels = make_photo()[..., :2]
    content = encode_tiff(pixels, **GREY, planarconfig="contig", metadata=None)
    image = decode_file(forge_tiff(content, PhotometricInterpretation=2))
    assert (image.pixels.tolist(), image.colour) == (pixels.tolist(), False)


def test_soft_alpha_from_an_image_editor_is_alpha():
    rgba = np.dstack([make_photo(), make_photo()[..., 0] // 2])
    assert np.array_equal(decode_file(encode_image(rgba, "TIFF")).alpha, rgba[..., 3])


def test_imagej_lut_is_not_applied():
    grey, colormap = make_photo()[..., 0], STACK.ravel()[:768].reshape(3, 256) * 16
    content = encode_tiff(grey, imagej=True, colormap=colormap)
    assert np.array_equal(decode_file(content).pixels[..., 0], grey)
    assert decode_file(encode_tiff(grey, colormap=colormap)).pixels.shape[2] == 3


def test_white_is_zero_keeps_its_values_and_its_appearance():
    values = STACK[0, 0, 0]
    image = decode_file(encode_tiff(values, photometric="miniswhite"))
    assert np.array_equal(image.measured_pixels[..., 0], values)
    written = tifffile.TiffFile(BytesIO(write_tiff(image, None))).pages.first
    assert (written.photometric, written.asarray().tolist()) == (0, values.tolist())
    assert np.array_equal(open_image(write_png(image, None)), 65535 - values)


def test_imagej_calibration_is_read():
    def decode_calibrated(offset, scale):
        description = f"ImageJ=1.54f\ncf=0\nc0={offset}\nc1={scale}\nvunit=HU\n"
        return decode_file(encode_tiff(STACK[0, 0, 0], description=description, metadata=None))

    signed = decode_calibrated(-32768.0, 1.0)
    assert np.array_equal(signed.pixels[..., 0], STACK[0, 0, 0].astype(int) - 32768)
    assert signed.metadata.bands[0].offset == 0
    (band,) = decode_calibrated(-1000, 0.5).metadata.bands
    assert (band.scale, band.offset, band.unit) == (0.5, -1000, "HU")


@pytest.mark.parametrize(
    ("options", "unit"),
    [
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "um"}}, "micrometer"),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}}, "micrometer"),
        ({"resolution": (4, 2), "resolutionunit": "centimeter"}, "centimeter"),
    ],
)
@pytest.mark.parametrize("bands", [0, slice(3)])
def test_pixel_spacing_is_read_and_written(options, unit, bands):
    image = decode_file(encode_tiff(make_photo()[..., bands], **options))
    assert image.metadata.spacing == PixelSpacing(0.25, 0.5, unit)
    content = write_tiff(image, None)
    assert Image.open(BytesIO(content)).tag_v2[282] == 4
    assert decode_file(content).metadata.spacing == image.metadata.spacing


def test_smoothed_channels_with_spacing_are_read_back():
    metadata = {"axes": "CYX", "unit": "um"}
    image = decode_file(encode_tiff(STACK[0, 0], imagej=True, resolution=(4, 2), metadata=metadata))
    copy = decode_file(write_tiff(image, None))
    assert np.array_equal(copy.pixels, image.pixels)
    assert copy.metadata.spacing == image.metadata.spacing


@pytest.mark.parametrize(
    ("compression", "arguments", "lossy"),
    [
        ("zlib", {}, False),
        ("jpeg", {}, True),
        ("webp", {"lossless": True}, False),
        ("webp", {"lossless": False, "level": 50}, True),
        ("jpeg2000", {"reversible": True}, False),
        ("jpeg2000", {"reversible": False}, True),
        ("jpegxl", {"lossless": True}, False),
        ("jpegxl", {"distance": 2}, True),
    ],
)
def test_lossy_compression_is_flagged(compression, arguments, lossy):
    content = encode_tiff(make_photo(), compression=compression, compressionargs=arguments)
    assert open_page(content).decode().lossy == lossy


def test_thumbnail_of_a_raw_file_is_not_taken_for_the_image():
    thumbnail = make_photo()[::8, ::8], {"subfiletype": 1, "subifds": 1, "metadata": None}
    with pytest.raises(UnsupportedFormat, match="raw"):
        decode_file(encode_directories(thumbnail, (make_photo()[..., 0], {"metadata": None})))
