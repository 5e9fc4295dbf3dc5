import cv2
import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

import tvseg
from tests.imaging.image_factories import (
    decode_array,
    decode_file,
    encode_geotiff,
    encode_tiff,
    make_photo,
    make_shapes,
    separates_shapes,
)
from tvseg.errors import BadFile, BadOption
from tvseg.imaging.normalisation import convert_to_uint8, denormalise_planes, normalise_image
from tvseg.imaging.options import ReadParams

SHAPE = 96, 128
make_rng = np.random.default_rng


def compute_planes(array, shape=None, **inputs):
    return normalise_image(decode_array(array, **inputs), shape or array.shape[:2]).planes


def test_uint8_is_normalised_exactly_and_not_copied():
    image = decode_array(make_photo())
    planes = normalise_image(image, SHAPE).planes
    assert np.array_equal(planes, make_photo().transpose(2, 0, 1) / np.float32(255))
    assert (planes.dtype, planes.flags.c_contiguous) == (np.float32, True)
    assert convert_to_uint8(image) is image.pixels


@pytest.mark.parametrize("shape", [(48, 64), (37, 51), (95, 128), (1, 1), (7, 100)])
def test_downsampling_matches_opencv_area_mean(shape):
    expected = cv2.resize(make_photo() / 255, shape[::-1], interpolation=cv2.INTER_AREA)
    for pixels in (make_photo(), make_photo() * np.uint16(257)):
        assert np.allclose(compute_planes(pixels, shape), expected.transpose(2, 0, 1), atol=1e-5)


def test_downsampling_averages_only_valid_pixels():
    valid = make_rng(0).random(SHAPE) < 0.1
    planar = normalise_image(decode_array(make_photo(), valid), (24, 32))
    blocks = (
        np.ma.array(make_photo()[..., 0] / 255, mask=~valid).reshape(24, 4, 32, 4).mean(axis=(1, 3))
    )
    assert np.array_equal(planar.valid, ~blocks.mask)
    assert np.allclose(planar.planes[0][planar.valid], blocks.compressed(), atol=1e-5)


def test_masked_pixels_take_the_nearest_valid_value():
    valid = make_rng(0).random(SHAPE) < 0.01
    coordinates = np.indices(SHAPE)
    planes = compute_planes(np.dstack(coordinates).astype(np.uint8), mask=valid)
    sources = np.rint(planes * 255).astype(int)
    assert valid[tuple(sources)].all()
    assert (np.hypot(*(sources - coordinates)) <= 1.05 * distance_transform_edt(~valid)).all()


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "f4"])
@pytest.mark.parametrize("shape", [SHAPE, (31, 40)])
def test_masked_values_do_not_influence_the_planes(dtype, shape):
    valid, results = make_rng(0).random(SHAPE) < 0.6, []
    for fill_value in (0, np.nan if dtype == "f4" else np.iinfo(dtype).max):
        pixels, depth = make_photo().astype(dtype) // 2, make_photo()[..., 0].astype(dtype)
        pixels[~valid] = depth[~valid] = fill_value
        image = decode_array(pixels, valid, depth)
        results.append((normalise_image(image, shape).planes, convert_to_uint8(image)))
    assert all(map(np.array_equal, *results, strict=True))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i2", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_denormalising_unchanged_planes_restores_the_pixels(dtype):
    pixels = np.frombuffer(make_rng(0).bytes(800 * np.dtype(dtype).itemsize), dtype).reshape(
        20, 20, 2
    )
    with np.errstate(invalid="ignore"):
        image = decode_array(pixels)
    planes = normalise_image(image, (20, 20)).planes
    assert np.abs(planes).max() < 6
    assert denormalise_planes(image, planes).pixels.tobytes() == image.pixels.tobytes()
    smoothed = denormalise_planes(image, normalise_image(image, (7, 7)).planes).pixels
    assert np.isfinite(smoothed[... if image.valid is None else image.valid]).all()


def test_denormalising_creates_no_nodata():
    pixels = np.array([[0, 1, 200]], np.uint8)
    image = decode_file(encode_geotiff(pixels, nodata=0))
    assert denormalise_planes(image, np.zeros((1, 1, 3), np.float32)).pixels.ravel().tolist() == [
        0,
        1,
        200,
    ]


@pytest.mark.parametrize(
    "convert",
    [lambda v: v * 257, lambda v: v << 4, lambda v: np.rint(v * (4095 / 255)), lambda v: v / 255],
)
def test_values_converted_from_8_bits_keep_their_contrast(convert):
    low_contrast = make_photo() // 5 + 20
    assert np.array_equal(
        compute_planes(convert(low_contrast.astype(np.uint16))), compute_planes(low_contrast)
    )


@pytest.mark.parametrize("outlier", [65535, -9999, 3e38])
def test_outliers_are_compressed_and_excluded_from_the_range(outlier):
    pixels = (500.0 + make_photo()[..., 0] + make_rng(0).random(SHAPE)).astype(np.float32)
    clean = compute_planes(pixels)[0]
    pixels[40:45, 40:45] = outlier
    plane, is_outlier = compute_planes(pixels)[0], pixels == np.float32(outlier)
    assert np.abs(plane - clean)[~is_outlier].max() < 0.01
    assert (np.abs(plane[is_outlier] - 0.5) > 0.5).all()
    assert np.abs(plane).max() < 6


def test_sparse_objects_set_the_range_and_noise_does_not():
    pixels = make_rng(0).normal(100, 3, (300, 300)).astype(np.uint16)
    pixels[50:56, 50:56], pixels[200:206, 90:96], pixels[9, 9] = 2100, 1100, 65535
    plane = compute_planes(pixels)[0]
    assert (plane[52, 52], plane[202, 92]) == pytest.approx((1, 0.5), abs=0.01)
    assert plane[100:150].std() < 0.005


def test_depth_is_the_last_plane_with_gaps_filled():
    depth = np.full(SHAPE, 1000, np.uint16)
    depth[:, 64:] = 3000
    gaps = depth.copy()
    gaps[10:20, 10:20] = 0
    half = ReadParams(depth_weight=0.5)
    for inputs in (depth, gaps, np.where(gaps, gaps, np.nan)):
        planes = compute_planes(make_photo(), depth=inputs, read=half)
        assert np.array_equal(planes[3], (depth == 3000) * 0.5)
    image = decode_array(make_photo(), depth=depth)
    assert np.array_equal(
        denormalise_planes(image, normalise_image(image, SHAPE).planes).pixels, make_photo()
    )
    with pytest.raises(BadFile, match="in colour"):
        decode_array(make_photo(), depth=make_photo())


def test_downsampling_keeps_every_marker():
    markers = np.zeros(SHAPE, np.int64)
    markers[:30, :30] = 2**40
    markers[8, 8:13] = 1, 2, 3, 4, 5
    image = decode_array(make_photo(), markers=markers)
    downsampled = normalise_image(image, (12, 16)).markers
    assert set(downsampled.flat) == set(range(7))
    assert np.argwhere(downsampled).max() <= 3
    with pytest.raises(BadOption, match="max_side"):
        normalise_image(image, (2, 2))


def test_low_counts_keep_distinct_levels():
    counts = np.random.default_rng(0).integers(0, 9, (40, 50), np.uint16)
    image = decode_array(counts)
    assert len(np.unique(normalise_image(image, image.shape).planes)) == 9


def test_masked_array_masks_pixels():
    is_masked = make_photo()[..., 0] > 200
    assert np.array_equal(
        decode_array(np.ma.array(make_photo()[..., 1], mask=is_masked)).valid, ~is_masked
    )


def test_three_bands_share_a_range_unless_it_hides_one():
    band = make_photo()[..., :1] + make_rng(0).random((*SHAPE, 1))
    spans = [
        np.ptp(compute_planes(band * gains), axis=(1, 2))
        for gains in ([10, 5, 4], [10, 5, 0.1], [10, 5, 4, 9])
    ]
    assert spans[0] == pytest.approx([1, 0.5, 0.4], rel=0.05)
    assert min(spans[1].min(), spans[2].min()) > 0.95


@pytest.mark.parametrize("photometric", ["rgb", "minisblack"])
def test_three_band_file_and_array_give_the_same_shapes(photometric):
    values = [[900, 1000, 280], [2600, 1000, 280], [900, 2400, 280], [900, 1000, 430]]
    pixels, truth = make_shapes(values, np.uint16, noise=8)
    content = encode_tiff(pixels, photometric=photometric, planarconfig="contig")
    assert np.array_equal(
        normalise_image(decode_file(content), SHAPE).planes, compute_planes(pixels)
    )
    assert separates_shapes(tvseg.segment(pixels), truth)


@pytest.mark.parametrize(
    ("fill_value", "dtype"),
    [(-9999, "f4"), (-3.4e38, "f4"), (-32768, "i2"), (65535, "u2"), (0, "u2")],
)
@pytest.mark.parametrize("width", [32, 400])
def test_undeclared_nodata_does_not_set_the_range(fill_value, dtype, width):
    pixels, truth = make_shapes([310, 340, 370, 400], dtype, noise=1)
    padded = np.hstack([np.full((96, width), fill_value, dtype), pixels])
    assert np.abs(compute_planes(padded)[0, :, width:] - compute_planes(pixels)[0]).max() < 0.02
    assert separates_shapes(tvseg.segment(padded)[:, width:], truth)


def test_undeclared_nodata_does_not_hide_sparse_objects():
    pixels = make_rng(0).normal(100, 1, SHAPE).astype(np.float32)
    pixels[:, :32], pixels[50:55, 70:75] = -9999, 300
    assert decode_array(pixels).scaling.get_range(0) == pytest.approx((96, 300), abs=1)


def make_float_image(kind):
    if kind == "8-bit values":
        return (make_photo() // 2 + 9) / 255
    if kind == "continuous":
        return make_shapes([0.05, 0.3, 0.6, 0.9], float, noise=0.01)[0]
    beads = make_rng(0).normal(0.1, 0.003, SHAPE)
    beads[50:55, 50:55] = 0.8
    return beads


@pytest.mark.parametrize("kind", ["8-bit values", "continuous", "sparse"])
@pytest.mark.parametrize(
    ("unit", "dtype"), [(1e-39, "f4"), (3.7, "f4"), (1e30, "f4"), (1e-200, "f8"), (1e200, "f8")]
)
def test_result_does_not_depend_on_the_unit(kind, unit, dtype):
    pixels = make_float_image(kind)
    scaled = (pixels * unit).astype(dtype)
    assert np.abs(compute_planes(scaled) - compute_planes(pixels)).max() < 1e-5
    assert np.mean(tvseg.segment(scaled) == tvseg.segment(pixels)) > 0.995
    assert np.allclose(
        tvseg.smooth(scaled, "tv").astype(float) / unit, tvseg.smooth(pixels, "tv"), atol=1e-4
    )


def test_planes_hold_no_value_whose_square_is_subnormal():
    gaussian = np.exp(-(np.hypot(*np.indices(SHAPE)) ** 2) / 50).astype(np.float32)
    assert 0 < gaussian[gaussian > 0].min() < np.finfo(np.float32).tiny
    for pixels in gaussian, np.full(SHAPE, 1e-39, np.float32):
        planes = compute_planes(pixels)
        assert (np.square(planes[planes != 0]) >= np.finfo(np.float32).tiny).all()


@pytest.mark.parametrize(
    "options", [{}, {"imagej": True, "metadata": {"axes": "ZYX"}}, {"metadata": None}]
)
def test_pages_of_a_stack_share_one_range(options):
    signal, _ = make_shapes([100, 900, 1800, 3000], np.uint16, noise=5)
    noise, _ = make_shapes([100] * 4, np.uint16, noise=5)
    content = encode_tiff(np.stack([signal, noise, signal // 2, noise, noise]), **options)
    images = [decode_file(content, page=page) for page in range(1, 6)]
    assert len({image.report["scaling"] for image in images}) == 1
    assert normalise_image(images[1], SHAPE).planes.std() < 0.01
    assert tvseg.segment(np.stack([signal, noise]), axes="ZYX", page=2).max() == 1


def test_page_outside_the_sampled_range_of_its_stack_keeps_its_own():
    stack = make_rng(0).normal(100, 5, (200, 24, 32)).astype(np.uint16)
    stack[1] = make_shapes([100, 900, 1800, 3000], np.uint16)[0][::4, ::4]
    scaling = decode_file(encode_tiff(stack), page=2).scaling
    assert scaling.get_range(0) == (100, 3000)
