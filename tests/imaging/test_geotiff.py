"""Georeferenced files: what GDAL reads from them, and what a smoothed TIFF keeps."""

from io import BytesIO

import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

from tests.imaging.image_factories import (
    UTM,
    decode_file,
    encode_geotiff,
    encode_image,
    encode_tiff,
    make_photo,
    open_image,
)
from tvseg.cli.main import main
from tvseg.core.metadata import PixelSpacing
from tvseg.errors import BadFile, BadOption, UnsupportedFormat
from tvseg.export.images import JpegParams, write_jpeg, write_png, write_tiff

VALID = np.indices((96, 128))[1] >= 32
TILED = {"tiled": True, "blockxsize": 32, "blockysize": 32}
WORLD_FILE = "30\r\n0\r\n0\r\n-30\r\n500015\r\n3999985\r\n"


@pytest.mark.parametrize(
    "options",
    [
        {"compress": "lzw", "predictor": 2},
        {"compress": "zstd", "interleave": "band"},
        {"compress": "lerc", **TILED},
        {"bigtiff": "yes", "endianness": "big"},
    ],
)
def test_gdal_layouts_are_read(options):
    pixels = make_photo().astype(np.int16) * 9 - 500
    image = decode_file(encode_geotiff(pixels, **options))
    assert np.array_equal(image.pixels, pixels)
    assert image.metadata.spacing == PixelSpacing(30, 30, "meter")


@pytest.mark.parametrize(("compression", "page"), [("jpegxl", 1), ("zlib", 2)])
def test_geotiff_that_gdal_did_not_write_is_read(compression, page):
    tags = [(33550, 12, 3, (30, 30, 0), False), (33922, 12, 6, (0, 0, 0, 5e5, 4e6, 0), False)]
    pages = np.stack([make_photo(), make_photo()[::-1]])
    arguments = {"lossless": True} if compression == "jpegxl" else {}
    content = encode_tiff(
        pages, compression=compression, compressionargs=arguments, extratags=tags, metadata=None
    )
    image = decode_file(content, page=page)
    assert np.array_equal(image.pixels, pages[page - 1])
    assert image.metadata.georeference.transform == UTM["transform"][:6]


def test_mask_band_after_overviews_is_read_at_each_level():
    def add_mask(file):
        file.build_overviews([2, 4])
        file.write_mask(VALID)

    assert np.array_equal(decode_file(encode_geotiff(make_photo(), add_mask)).valid, VALID)
    content = encode_geotiff(
        make_photo(), lambda file: (file.write_mask(VALID), file.build_overviews([2, 4]))
    )
    image = decode_file(content, overview=2)
    assert np.array_equal(image.valid, VALID[::4, ::4])
    assert image.metadata.georeference.transform == (120, 0, 500_000, 0, -120, 4_000_000)


def test_alpha_is_a_band_if_selected():
    content = encode_geotiff(np.dstack([make_photo(), VALID * np.uint8(255)]))
    assert np.array_equal(decode_file(content).valid, VALID)
    assert decode_file(content, bands="1,2,3,4").valid is None


@pytest.mark.parametrize(
    ("dtype", "nodata", "options"),
    [
        ("f4", np.nan, {"compress": "lerc"}),
        ("f4", float(np.finfo("f4").min), {"sparse_ok": True, **TILED}),
        ("u1", 15, {"nbits": 4}),
    ],
)
def test_nodata_is_masked_in_every_encoding(dtype, nodata, options):
    pixels = np.where(VALID, make_photo()[..., 0] // 20, np.float64(nodata)).astype(dtype)
    image = decode_file(encode_geotiff(pixels, nodata=nodata, **options))
    assert np.array_equal(image.valid, VALID)
    assert np.array_equal(decode_file(write_tiff(image, None)).valid, VALID)


@pytest.mark.parametrize(
    ("dtype", "nodata", "expected"), [("i2", -9999, [0, 1]), ("u2", 0, [0, 1]), ("u1", 0, [1])]
)
def test_nodata_in_one_band_masks_the_pixel_unless_8_bit(dtype, nodata, expected):
    pixels = make_photo().astype(dtype) | 1
    pixels[0, 0, 1] = pixels[0, 1] = nodata
    content = encode_geotiff(pixels, nodata=nodata)
    assert np.flatnonzero(~decode_file(content).valid).tolist() == expected
    assert np.flatnonzero(~decode_file(content, bands="1,3").valid).tolist() == [1]


def test_nodata_becomes_transparent_in_png_and_is_rejected_in_jpeg():
    image = decode_file(
        encode_geotiff(np.where(VALID[..., None], make_photo() // 2, 255), nodata=255)
    )
    rgba = open_image(write_png(image, None))
    assert np.array_equal(rgba[..., 3], VALID * 255)
    assert not rgba[~VALID].any()
    with pytest.raises(BadOption, match="nodata"):
        write_jpeg(image, JpegParams())


def test_smoothed_tiff_keeps_the_metadata_of_the_selected_bands():
    def describe(file):
        file.scales, file.offsets, file.descriptions = (1, 2, 3), (-1, -2, -3), ("a", "<b>", "c")
        file.update_tags(3, wavelength="842")
        file.update_tags(AREA_OR_POINT="Point")

    image = decode_file(encode_geotiff(make_photo().astype(np.uint16), describe), bands="3,2")
    with rasterio.open(BytesIO(write_tiff(image, None))) as file:
        assert (file.scales, file.offsets, file.descriptions) == ((3, 2), (-3, -2), ("c", "<b>"))
        assert (file.tags(1), file.tags()["AREA_OR_POINT"]) == ({"wavelength": "842"}, "Point")
        assert file.transform == UTM["transform"]


def test_smoothed_tiff_keeps_gcps_and_rpcs():
    points = [
        GroundControlPoint(row, column, column * 3, -row * 3)
        for row, column in ((0, 0), (0, 9), (9, 0))
    ]
    coefficients = [1.0] + [0.0] * 19
    rpcs = RPC(
        0, 1, 45, 1, coefficients, coefficients, 0, 1, 9, 1, coefficients, coefficients, 0, 1
    )
    for options in {"gcps": points}, {"rpcs": rpcs, "crs": None}:
        image = decode_file(encode_geotiff(make_photo(), transform=None, **options))
        georeference = image.metadata.georeference
        assert len(georeference.gcps) == 3 or georeference.rpcs["LAT_OFF"] == "45"
        assert decode_file(write_tiff(image, None)).metadata.georeference == georeference


def test_georeferenced_jpeg_2000_is_read():
    options = {"quality": 100, "reversible": True, "dtype": "uint8", **UTM}
    with rasterio.MemoryFile(ext=".jp2") as memory:
        with memory.open("JP2OpenJPEG", 128, 96, 3, **options) as file:
            file.write(np.moveaxis(make_photo(), 2, 0))
        image = decode_file(memory.read())
    assert np.array_equal(image.pixels, make_photo())
    assert image.metadata.georeference.transform == UTM["transform"][:6]


def test_reference_to_an_overview_file_is_rejected(tmp_path):
    other = tmp_path / "other.tif"
    other.write_bytes(encode_geotiff(make_photo()[::2, ::2]))
    item = f'<Item name="OVERVIEW_FILE" domain="OVERVIEWS">{other}</Item>'
    content = encode_tiff(
        make_photo(), extratags=[(42112, 2, 0, f"<GDALMetadata>{item}</GDALMetadata>")]
    )
    with pytest.raises(UnsupportedFormat, match="refers to another file"):
        decode_file(content)


def test_truncated_geotiff_is_rejected():
    content = encode_geotiff(make_photo(), compress="deflate")
    with pytest.raises(BadFile, match="truncated"):
        decode_file(content[:-500])


def segment_to_tiff(directory, name, sidecars):
    (directory / name).write_bytes(
        encode_image(make_photo(), {"png": "PNG", "jpg": "JPEG", "tif": "TIFF"}[name[-3:].lower()])
    )
    for sidecar_name, text in sidecars.items():
        (directory / sidecar_name).write_text(text)
    return main(["segment", str(directory / name), "-o", str(directory / "labels.tif")])


@pytest.mark.parametrize(
    ("name", "world_name"),
    [("a.png", "a.pgw"), ("a.JPG", "a.JGW"), ("a.tif", "a.tfw"), ("a.png", "a.wld")],
)
def test_world_file_and_prj_georeference_the_labels(tmp_path, name, world_name):
    esri_wkt = rasterio.CRS.from_string(UTM["crs"]).to_wkt(version="WKT1_ESRI")
    assert segment_to_tiff(tmp_path, name, {world_name: WORLD_FILE, "a.prj": esri_wkt}) == 0
    with rasterio.open(tmp_path / "labels.tif") as file:
        assert (file.crs.to_epsg(), file.transform) == (32618, UTM["transform"])


def test_aux_xml_georeferences_the_labels(tmp_path):
    wkt = rasterio.CRS.from_string(UTM["crs"]).to_wkt()
    transform = "<GeoTransform>5e5, 30, 0, 4e6, 0, -30</GeoTransform>"
    xml = f"<PAMDataset><SRS>{wkt}</SRS>{transform}</PAMDataset>"
    assert segment_to_tiff(tmp_path, "a.png", {"a.png.aux.xml": xml}) == 0
    with rasterio.open(tmp_path / "labels.tif") as file:
        assert (file.crs, file.transform) == (UTM["crs"], UTM["transform"])


def test_corrupt_world_file_is_an_error(tmp_path, capsys):
    assert segment_to_tiff(tmp_path, "a.png", {"a.pgw": "30\n0\n"}) != 0
    assert "world file" in capsys.readouterr().err
