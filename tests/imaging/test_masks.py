import numpy as np
import pytest
import rasterio
from PIL import Image
from scipy.ndimage import gaussian_filter

from tests.imaging.image_factories import (
    decode_file,
    encode_geotiff,
    encode_image,
    encode_npy,
    encode_tiff,
    make_photo,
    open_image,
)
from tvseg.errors import BadFile

ROWS, COLUMNS = np.indices((96, 128))
DISC = np.hypot(ROWS - 40, COLUMNS - 50) < 20
ONES = DISC.astype(np.uint8)
WHITE, BLACK, RED = (255, 255, 255), (0, 0, 0), (200, 0, 0)
INVERTING_LUT = np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 256, (3, 1))
NOISE = np.random.default_rng(0).integers(0, 4, DISC.shape, np.uint8)
GRID = np.arange(96 * 128).reshape(96, 128)


def encode_palette(indices, colours, **options):
    image = Image.fromarray(indices.astype(np.uint8)).convert("P")
    image.putpalette(np.ravel(colours).tolist())
    return encode_image(image, **options)


def decode_valid(mask):
    valid = decode_file(encode_image(make_photo()), mask).valid
    return np.ones(DISC.shape, bool) if valid is None else valid


EXACT_MASKS = {
    "one bit": encode_image(DISC),
    "zero and one": encode_image(ONES),
    "blue": encode_image(np.dstack([0 * ONES, 0 * ONES, 200 * ONES])),
    "CMYK": encode_image(Image.fromarray(255 * ONES).convert("CMYK"), "TIFF"),
    "black paint": encode_image(np.dstack([0 * make_photo(), 255 * ONES])),
    "cut-out": encode_image(np.dstack([make_photo() | 1, 255 * ONES])),
    "black on white": encode_palette(DISC, [WHITE, BLACK]),
    "red on white": encode_palette(DISC, [WHITE, RED]),
    "white at index 1": encode_palette(DISC, [BLACK, WHITE]),
    "white at index 0": encode_palette(~DISC, [WHITE, BLACK]),
    "all-black palette": encode_palette(DISC, [BLACK, BLACK]),
    "transparent index": encode_palette(~DISC, [BLACK, WHITE], transparency=1),
    "inverting LUT": encode_tiff(255 * ONES, imagej=True, colormap=INVERTING_LUT),
    "white is zero": encode_tiff(255 * ONES, photometric="miniswhite"),
    "tifffile's booleans": encode_tiff(DISC),
    "near black": encode_image(np.where(DISC, 255, NOISE + 1)),
    "near black with zeros": encode_image(np.where(DISC, 255, NOISE)),
    "video range": encode_image(16 + 219 * ONES),
    "near black in 16 bits": encode_tiff(np.where(DISC, 60_000, 100 * NOISE.astype(np.uint16))),
    "once a JPEG": encode_image(open_image(encode_image(255 * ONES, "JPEG"))),
    "small labels": encode_image(ONES * (1 + NOISE)),
    "small labels and 255": encode_image(ONES * np.uint8([1, 2, 255, 1])[COLUMNS // 16 % 4]),
    "many labels": encode_tiff((GRID + 1) * DISC),
    "nodata": encode_geotiff(np.where(DISC, 1, 255).astype(np.uint8), nodata=255),
    "NaN": encode_npy(np.where(DISC, 0.5, np.nan)),
}
LOSSY_MASKS = {
    "JPEG": encode_image(255 * ONES, "JPEG"),
    "JPEG of zero and one": encode_image(ONES, "JPEG", quality=100),
    "dark red JPEG": encode_image(
        np.dstack([120 * ONES, 0 * ONES, 0 * ONES]), "JPEG", subsampling=0
    ),
    "WebP in TIFF": encode_tiff(
        np.dstack([255 * ONES] * 3),
        compression="webp",
        compressionargs={"level": 60, "lossless": False},
    ),
}
LOW_CONTRAST = "JPEG of zero and one", "dark red JPEG"
"""Compression errors exceed half the contrast at a few of the 1,245 pixels."""


@pytest.mark.parametrize("name", EXACT_MASKS)
def test_mask_selects_disc(name):
    assert np.array_equal(decode_valid(EXACT_MASKS[name]), DISC)


@pytest.mark.parametrize("name", LOSSY_MASKS)
def test_lossy_mask_selects_disc(name):
    errors = decode_valid(LOSSY_MASKS[name]) != DISC
    assert np.count_nonzero(errors) <= (30 if name in LOW_CONTRAST else 0)


def test_soft_mask_keeps_every_nonzero_pixel():
    soft = gaussian_filter(255 * ONES, 1)
    assert np.array_equal(decode_valid(encode_image(soft)), soft > 0)


def test_all_white_palette_selects_everything():
    assert decode_valid(encode_palette(0 * ONES, [WHITE])).all()


@pytest.mark.parametrize("upload", ["mask", "markers", "depth"])
def test_upload_on_another_grid_is_rejected(upload):
    def decode(x=500_000, size=30, crs="EPSG:32618", y=4_000_000):
        transform = rasterio.Affine(size, 0, x, 0, -size, y)
        content = encode_geotiff(ONES, crs=crs, transform=transform)
        return decode_file(encode_geotiff(make_photo()), **{upload: content})

    decode(x=500_015)
    decode(crs="EPSG:32718", y=14_000_000)  # The same grid, with the southern false northing.
    for grid in {"x": 500_060}, {"size": 31}, {"crs": "EPSG:32619"}, {"crs": "EPSG:4326"}:
        with pytest.raises(BadFile, match=f"{upload} is georeferenced on another grid"):
            decode(**grid)


@pytest.mark.parametrize(
    "encode",
    [
        lambda dots: encode_image(255 * dots),
        lambda dots: encode_tiff(255 * dots, photometric="miniswhite"),
        lambda dots: encode_geotiff(np.where(dots, 7, -9999).astype(np.int16), nodata=-9999),
    ],
)
def test_markers_of_one_value_are_numbered_by_component(encode):
    dots = ((ROWS % 40 < 3) & (COLUMNS % 40 < 3)).astype(np.uint8)
    markers = decode_file(encode_image(make_photo()), markers=encode(dots)).markers
    assert np.array_equal(markers, dots * (1 + ROWS // 40 * 4 + COLUMNS // 40))


def test_markers_of_several_values_keep_their_grouping():
    markers = (ROWS % 40 == 0) * (1 + (COLUMNS > 60)).astype(np.uint8)
    assert np.array_equal(
        decode_file(encode_image(make_photo()), markers=encode_image(markers)).markers, markers
    )
