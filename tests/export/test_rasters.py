import json
import tracemalloc
from base64 import b64decode
from bisect import bisect_right
from dataclasses import replace
from io import BytesIO
from itertools import product

import numpy as np
import png
import pytest
import rasterio
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tests.imaging.image_factories import (
    decode_array,
    decode_file,
    encode_geotiff,
    encode_image,
    encode_tiff,
    make_photo,
    open_image,
)
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.labels import renumber_labels
from tvseg.errors import BadOption
from tvseg.export.png import encode_png
from tvseg.export.registry import FORMATS, IMAGE_FORMATS
from tvseg.imaging.label_maps import read_label_map
from tvseg.imaging.normalisation import convert_to_uint8, denormalise_planes, normalise_image

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def write_image(name, image):
    return IMAGE_FORMATS[name].write(image, IMAGE_FORMATS[name].params())


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("samples", [1, 2, 3, 4])
def test_png_writer_round_trips_through_pypng(bits, samples):
    pixels = np.random.default_rng(0).integers(0, 2**bits, (300, 501, samples), f"u{bits // 8}")
    *size, rows, info = png.Reader(bytes=encode_png(pixels, bits)).read()
    assert (size, info["planes"], info["bitdepth"]) == ([501, 300], samples, bits)
    assert np.array_equal(list(rows), pixels.reshape(300, -1))


def test_label_maps_round_trip(results, export):
    for result in results:
        assert np.array_equal(open_image(export("png", result)), result.labels)
        assert np.array_equal(open_image(export("rgb", result)) @ [1, 256, 65536], result.labels)
        assert np.array_equal(np.load(BytesIO(export("npy", result))), result.labels)
        with rasterio.open(BytesIO(export("tiff", result))) as file:
            assert file.dtypes == ("uint32",)
            assert np.array_equal(file.read(1), result.labels)
            assert np.array_equal(file.dataset_mask() > 0, result.labels > 0)
        for name in ("png", "rgb", "tiff", "npy"):
            assert np.array_equal(read_label_map(export(name, result)).labels, result.labels)


def test_formats_are_deterministic_and_have_unique_suffixes(results, export):
    for name in FORMATS:
        assert all(export(name, result) == export(name, result) for result in results[::3])
    for table in (FORMATS, IMAGE_FORMATS):
        assert len({row.suffix for row in table.values()}) == len(table)


@pytest.mark.parametrize("name", FORMATS)
def test_peak_memory_is_within_estimate(make_result, export, name):
    one_per_pixel = np.arange(1, 4901).reshape(70, 70)
    for result in map(
        make_result, (one_per_pixel, np.indices(one_per_pixel.shape).sum(axis=0) % 2 + 1)
    ):
        export(name, result)
        tracemalloc.start()
        export(name, result)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        buffers = 10 * one_per_pixel.size + 490_000
        assert peak < FORMATS[name].memory(result, FORMATS[name].params()) + buffers


def test_visualisations_show_means_colours_and_boundaries(results, export):
    result = results[-2]
    labels, pixels = result.labels, result.image.pixels
    mean, color, overlay = (
        open_image(export(name, result)) for name in ("mean", "color", "overlay")
    )
    for rgba in (mean, color, overlay):
        assert np.array_equal(rgba[..., 3] > 0, labels > 0)
    for label in range(1, result.count + 1):
        assert (
            np.abs(mean[labels == label][:, :3] - pixels[labels == label].mean(axis=0)).max() <= 0.5
        )
    assert len(np.unique(color[labels > 0], axis=0)) == result.count
    edges = (np.diff(labels, axis=0)[:, :-1] != 0) | (np.diff(labels, axis=1)[:-1] != 0)
    is_drawn = (overlay[..., :3] != pixels).any(axis=2)
    assert np.array_equal(is_drawn[:-1, :-1], edges | (labels == 0)[:-1, :-1])


@pytest.mark.parametrize("bands", [1, 2, 3, 5])
def test_float_and_uint8_images_are_displayed_alike(make_result, export, bands):
    uint8_pixels = np.dstack([make_photo(), make_photo()])[..., :bands]
    labels = np.arange(96 * 128).reshape(96, 128) // 2000 + 1
    images = [decode_array(pixels) for pixels in (uint8_pixels, uint8_pixels / 255)]
    for name in ("overlay", "mean"):
        from_uint8, from_float = (
            open_image(export(name, make_result(labels, image))) for image in images
        )
        assert np.array_equal(from_uint8, from_float)
    assert len({write_image("preview", image) for image in images}) == 1


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_tiny_images_are_not_mistaken_for_opencv_scalars(make_result, export, dtype):
    for height, width, bands in product((1, 3, 4), (1, 3, 4), (1, 2, 3, 4)):
        pixels = np.dstack([make_photo()] * 2)[40 : 40 + height, :width, :bands].astype(dtype)
        labels = np.arange(height * width).reshape(height, width) + (height == 1)
        image = decode_array(pixels, labels)
        smoothed = denormalise_planes(image, normalise_image(image, (height, width)).planes)
        assert np.array_equal(decode_file(write_image("tiff", smoothed)).pixels, pixels)
        assert denormalise_planes(image, normalise_image(image, (1, 1)).planes).shape == image.shape
        assert convert_to_uint8(image).shape == pixels.shape
        for name in ("overlay", "color", "mean", "rgb"):
            assert open_image(export(name, make_result(labels, image))).shape[:2] == image.shape


def test_jpeg_round_trips_and_rejects_unsupported_data():
    for pixels in (make_photo(), make_photo()[..., 0]):
        decoded = open_image(write_image("jpeg", decode_array(pixels)))
        assert np.abs(decoded.astype(int) - pixels).mean() < 4
    with pytest.raises(BadOption, match=r"transparency.*format=png"):
        write_image(
            "jpeg", decode_file(encode_image(np.dstack([make_photo(), make_photo()[..., 0]])))
        )
    with pytest.raises(BadOption, match=r"uint16.*format=png"):
        write_image("jpeg", decode_array(make_photo().astype(np.uint16)))
    with pytest.raises(BadOption, match=r"float64.*format=tiff"):
        write_image("png", decode_array(make_photo() / 255))


def test_smoothed_tiff_preserves_georeference_and_nodata(shared):
    for path in (shared / "formats/rasterio").glob("*.tif"):
        written = BytesIO(write_image("tiff", decode_file(path.read_bytes())))
        with rasterio.open(path) as source, rasterio.open(written) as copy:
            assert (copy.crs, copy.transform) == (source.crs, source.transform), path.name
            np.testing.assert_equal(copy.nodata, source.nodata)
            expected = source.read()
            if source.colorinterp[-1].name == "alpha":  # Transparent pixels hold no colours.
                expected *= expected[-1] > 0
            np.testing.assert_array_equal(copy.read(), expected)
            assert np.array_equal(copy.dataset_mask(), source.dataset_mask())


def test_smoothed_tiff_preserves_band_metadata():
    def describe(file):
        file.scales, file.descriptions = (0.5,), ("Höhe",)
        file.update_tags(1, STATISTICS_MEAN=3)

    image = decode_file(encode_geotiff(make_photo()[..., 0].astype(np.int16), describe))
    with rasterio.open(BytesIO(write_image("tiff", image))) as file:
        assert (file.scales, file.descriptions, file.tags(1)) == ((0.5,), ("Höhe",), {})


def test_client_cut_of_tree_equals_server_cut(make_result, export):
    rng = np.random.default_rng(0)
    leaves = np.arange(1, 301, dtype=np.int32).reshape(1, -1)
    merges = (rng.permutation(299)[:, None] + [1, 2]).astype(np.int32)
    hierarchy = Hierarchy(leaves, merges, np.sort(rng.integers(1, 101, 299) / 100).astype("f4"))
    tree = json.loads(export("tree", replace(make_result(leaves), hierarchy=hierarchy)))
    assert (tree["version"], tree["leaf_count"]) == (1, 300)
    leaf_map = open_image(b64decode(tree["leaves_png"])) @ [1, 256, 65536]

    def cut(count):
        pairs = np.array(tree["merges"])[:count].T
        graph = coo_array((np.ones(count), pairs), (301, 301))
        return renumber_labels(connected_components(graph, directed=False)[1][leaf_map])

    thresholds = np.array(tree["levels"][::9])
    for level in [
        *np.arange(101) / 100,
        *thresholds,
        *np.nextafter(thresholds, 0),
        *np.nextafter(thresholds, 1),
    ]:
        assert np.array_equal(cut(bisect_right(tree["levels"], level)), hierarchy.cut(level=level))
    for regions in (1, 7, 300):
        assert np.array_equal(cut(300 - regions), hierarchy.cut(regions=regions))


@pytest.mark.parametrize("band_count", [1, 3])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_transparent_pixels_hold_no_colours(make_result, export, band_count, dtype):
    mask = np.indices((96, 128)).sum(0) % 50 < 20
    image = decode_array(make_photo()[..., :band_count].astype(dtype), mask)
    outputs = [export(name, make_result(mask, image)) for name in ("overlay", "mean", "color")]
    for pixels in map(open_image, [*outputs, write_image("preview", image)]):
        assert not pixels[~mask].any()
        assert (pixels[mask][:, -1] == 255).all()


def test_partial_transparency_is_preserved(make_result, export):
    alpha = np.resize(np.arange(256, dtype=np.uint8), (96, 128))
    image = decode_file(encode_image(np.dstack([make_photo(), alpha])))
    outputs = [export(name, make_result(alpha > 0, image)) for name in ("overlay", "mean")]
    for pixels in map(open_image, [*outputs, write_image("preview", image)]):
        assert np.array_equal(pixels[..., 3], alpha)


def test_white_is_zero_image_is_displayed_inverted(make_result, export):
    pixels = make_photo()[..., 0]
    image = decode_file(encode_tiff(pixels, photometric="miniswhite"))
    assert np.array_equal(open_image(write_image("preview", image)), 255 - pixels)
    mean = open_image(export("mean", make_result(np.ones(pixels.shape), image)))
    assert mean[0, 0] == 255 - round(pixels.mean())
