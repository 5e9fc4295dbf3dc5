"""A window of any file must equal that part of the file when it is decoded whole."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile

from tests.imaging.image_factories import (
    UTM,
    encode_geotiff,
    encode_image,
    encode_tiff,
    make_photo,
)
from tvseg.core.windows import list_grid_tiles
from tvseg.errors import BadFile, UnsupportedFormat
from tvseg.imaging import block_cache, windows
from tvseg.imaging.options import ReadParams
from tvseg.imaging.raster_source import WindowedRaster
from tvseg.imaging.uploads import Uploads, decode_uploads

PHOTO = np.tile(make_photo(), (2, 3, 1))[:181, :301]
BANDS = np.dstack([PHOTO, PHOTO[::-1, :, 0]]).astype(np.uint16) * 37 + 1
CHANNELS = np.moveaxis(BANDS, 2, 0)
HAS_DATA = np.tri(*PHOTO.shape[:2], 150, bool)
TILED = {"tiled": True, "blockxsize": 32, "blockysize": 32}
WINDOWS = np.s_[0:181, 0:301], np.s_[170:181, 290:301], np.s_[31:99, 60:200], np.s_[0:1, 0:1]
APERIO = {"description": "Aperio Image Library v12\r\n301x181|MPP = 0.5", "metadata": None}


def encode_ome_pyramid():
    with tifffile.TiffWriter(path := Path("pyramid.tif"), ome=True) as writer:
        options = {"tile": (32, 32), "compression": "zlib", "photometric": "minisblack"}
        writer.write(CHANNELS, subifds=1, metadata={"axes": "CYX"}, **options)
        writer.write(CHANNELS[:, ::2, ::2], subfiletype=1, **options)
    return path.read_bytes()


def encode_cog():
    Path("plain.tif").write_bytes(encode_geotiff(BANDS))
    rasterio.shutil.copy("plain.tif", "cog.tif", driver="COG", blocksize=128)
    return Path("cog.tif").read_bytes()


FILES = {
    "striped": lambda: encode_geotiff(BANDS, compress="lzw"),
    "tiled": lambda: encode_geotiff(BANDS, compress="deflate", interleave="band", **TILED),
    "COG": encode_cog,
    "nodata": lambda: encode_geotiff(
        BANDS * HAS_DATA[..., None], nodata=0, sparse_ok=True, **TILED
    ),
    "NaN": lambda: encode_geotiff(np.where(HAS_DATA[..., None], BANDS, np.nan).astype("f4")),
    "mask band": lambda: encode_geotiff(PHOTO, lambda file: file.write_mask(HAS_DATA)),
    "alpha": lambda: encode_geotiff(np.dstack([PHOTO, HAS_DATA * np.uint8(255)])),
    "near infrared": lambda: encode_geotiff(
        np.dstack([PHOTO, PHOTO[..., 0] | ~HAS_DATA * np.uint8(255)]) // 2 * 2
    ),
    "JPEG 2000": lambda: imagecodecs.jpeg2k_encode(BANDS, reversible=True, colorspace="gray"),
    "big-endian": lambda: encode_tiff(BANDS[..., 0], byteorder=">"),
    "planar": lambda: encode_tiff(
        CHANNELS[:3], photometric="rgb", planarconfig="separate", compression="zlib", rowsperstrip=7
    ),
    "ImageJ": lambda: encode_tiff(CHANNELS, imagej=True, metadata={"axes": "CYX"}),
    "bilevel": lambda: encode_tiff(PHOTO[..., 0] > 99, rowsperstrip=9),
    "profile": lambda: encode_tiff(PHOTO // 2 + 60, iccprofile=imagecodecs.cms_profile("adobergb")),
    "SVS": lambda: encode_tiff(PHOTO, tile=(48, 48), compression="jpeg", **APERIO),
    "SVS JPEG 2000": lambda: encode_tiff(PHOTO, tile=(48, 48), compression=33005, **APERIO),
    "OME-TIFF": encode_ome_pyramid,
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, tmp_path):
    """The test images then have many blocks, and are sampled in patches."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(block_cache, "BLOCK_SIDE", 64)
    monkeypatch.setattr(windows, "MAX_UNSAMPLED_PIXELS", 100)
    for module in block_cache, windows:
        monkeypatch.setattr(module, "MIN_CACHED_PIXELS", 0)


def assert_windows_match(uploads, expected=None, **options):
    source = WindowedRaster(uploads, ReadParams(**options))
    whole = decode_uploads(expected or uploads, ReadParams(**options))
    assert source.header.open_windows
    assert (source.shape, source.band_count) == (whole.shape, whole.pixels.shape[2])
    assert source.metadata.georeference == whole.metadata.georeference
    assert source.metadata.spacing == whole.metadata.spacing
    valid = np.ones(whole.shape, bool) if whole.valid is None else whole.valid
    clipped = (
        [np.s_[0 : whole.shape[0], 0 : whole.shape[1]]] if options.get("overview") else WINDOWS
    )
    with ThreadPoolExecutor(3) as pool:
        for window, image in zip(clipped, pool.map(source.read, clipped), strict=True):
            np.testing.assert_array_equal(image.pixels, whole.pixels[window], strict=True)
            assert (valid[window] == (True if image.valid is None else image.valid)).all()
            assert (image.colour, image.scaling) == (whole.colour, source.sample.scaling)
    return source


@pytest.mark.parametrize("kind", FILES)
def test_windows_equal_whole_image(kind):
    content, path = FILES[kind](), Path("a #1?!.tif")
    path.write_bytes(content)
    assert_windows_match(Uploads(content))
    source = assert_windows_match(Uploads(path), Uploads(content))
    assert source.metadata.is_slide == kind.startswith(("SVS", "OME"))
    copy = pickle.loads(pickle.dumps(source))
    np.testing.assert_array_equal(copy.read(WINDOWS[2]).pixels, source.read(WINDOWS[2]).pixels)


@pytest.mark.parametrize("kind", ["COG", "OME-TIFF"])
def test_windows_follow_overview_and_bands(kind):
    assert_windows_match(Uploads(FILES[kind]()), overview=1, bands="4,1")


@pytest.mark.parametrize("format_", ["TIFF", "JPEG"])
def test_windows_apply_mask_upload(format_):
    mask = encode_image(HAS_DATA * np.uint8(255), format_)
    source = assert_windows_match(Uploads(FILES["striped"](), mask))
    assert not source.read(WINDOWS[0]).valid[0, -1]


def test_scaling_of_nearly_empty_raster_comes_from_its_data(monkeypatch):
    monkeypatch.setattr(windows, "MAX_PATCH_ATTEMPTS", 1)
    pixels = np.zeros_like(BANDS)
    pixels[-30:, -20:] = BANDS[:30, :20]
    scaling = WindowedRaster(Uploads(encode_geotiff(pixels, nodata=0)), ReadParams()).sample.scaling
    assert (scaling.high > pixels.max((0, 1)) / 2).all()


@pytest.mark.parametrize("chunk_shape", [(1, 301), (16, 16), (100, 100)])
def test_cache_decodes_each_block_once_and_keeps_few(chunk_shape):
    pixels, decoded_counts = np.tile(BANDS, (8, 1, 1)), np.zeros((8 * 181, 301), int)

    def decode(window):
        decoded_counts[window] += 1
        return pixels[window], pixels[window][..., 0] > 999

    cache = block_cache.BlockCache(decode, decoded_counts.shape, chunk_shape)
    for tile in list_grid_tiles(decoded_counts.shape, 64, 16, stride=1):
        samples, valid = cache.read(tile.input_window)
        assert np.array_equal(samples, pixels[tile.input_window])
        assert np.array_equal(valid, samples[..., 0] > 999)
    assert (decoded_counts == 1).all()
    assert np.array_equal(cache.read(WINDOWS[2])[0], pixels[WINDOWS[2]])
    assert (decoded_counts[WINDOWS[2]] == 2).all()


def test_gdal_reads_no_file_beside_the_image():
    Path("a.tif").write_bytes(FILES["striped"]())
    band = '<PAMRasterBand band="1"><NoDataValue>1</NoDataValue></PAMRasterBand>'
    Path("a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert WindowedRaster(Uploads(Path("a.tif")), ReadParams()).sample.nodata is None


def test_truncated_file_is_rejected_before_any_window_is_read():
    content = encode_tiff(BANDS[..., 0], tile=(32, 32), compression="zlib")
    with pytest.raises(BadFile, match="truncated"):
        WindowedRaster(Uploads(content[:-500]), ReadParams()).read(WINDOWS[3])


@pytest.mark.parametrize("kind", ["nodata", "alpha", "mask band"])
def test_vrt_equals_its_source(kind):
    Path("a.tif").write_bytes(content := FILES[kind]())
    rasterio.shutil.copy("a.tif", "a.vrt", driver="VRT")
    assert_windows_match(Uploads(Path("a.vrt")), Uploads(content))


def test_vrt_is_read_only_from_a_path_with_its_suffix():
    Path("a.tif").write_bytes(FILES["striped"]())
    rasterio.shutil.copy("a.tif", "disguised.tif", driver="VRT")
    for source in Path("disguised.tif"), Path("disguised.tif").read_bytes():
        with pytest.raises(UnsupportedFormat, match="VRT"):
            decode_uploads(Uploads(source, name="a.vrt"), ReadParams())


def encode_band(values, pixel_size, x=500_000, **options):
    transform = rasterio.Affine(pixel_size, 0, x, 0, -pixel_size, 4_000_000)
    return encode_geotiff(values[..., None], transform=transform, **options)


def test_band_files_are_resampled_to_the_finest_grid():
    fine, coarse = np.tile(BANDS[:180, :300, 0], (2, 2)), BANDS[:120, :200, 1].copy()
    coarse[20, 30] = 0
    extra_bands = [("S2_B02.tif", encode_band(fine, 30))]
    uploads = Uploads(encode_band(coarse, 90, nodata=0), name="S2_B11.jp2", extra_bands=extra_bands)
    source, image = WindowedRaster(uploads, ReadParams()), decode_uploads(uploads, ReadParams())
    assert [band.name for band in image.metadata.bands] == ["B11", "B02"]
    assert image.metadata.georeference.transform == tuple(UTM["transform"])[:6]
    assert np.array_equal(np.argwhere(~image.valid) // 3, [[20, 30]] * 9)
    assert np.array_equal(image.pixels[..., 1], fine)
    with rasterio.MemoryFile(uploads.image) as file, file.open() as dataset:
        expected = dataset.read(
            1, out_shape=fine.shape, resampling=rasterio.enums.Resampling.bilinear
        )
    assert np.abs(image.pixels[70:, :, 0].astype(int) - expected[70:]).max() <= 1
    for window in WINDOWS:
        assert np.array_equal(source.read(window).pixels, image.pixels[window])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: encode_band(BANDS[:90, :150, 0], 60, x=503_000), "another grid"),
        (lambda: encode_image(PHOTO[:90, :90, 0]), "same area"),
        (lambda: b"", "empty"),
    ],
)
def test_band_file_of_another_area_is_named(content, message):
    uploads = Uploads(encode_band(BANDS[:180, :300, 0], 30), extra_bands=[("b.tif", content())])
    with pytest.raises(BadFile, match=f"'b.tif'.*{message}"):
        decode_uploads(uploads, ReadParams())
