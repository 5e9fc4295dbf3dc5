"""Each format that streams must give what its in-memory writer gives, whatever the tiles are."""

import csv
import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from io import BytesIO, StringIO

import numpy as np
import pytest
import rasterio
import shapely
import tifffile
from pyproj import Geod, Transformer

from tests.export.test_vectors import rasterise_polygons
from tests.imaging.image_factories import UTM, decode_file, encode_geotiff
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.metadata import ImageMetadata, PixelSpacing
from tvseg.core.tile_runner import TileRunner
from tvseg.core.tiled_image import TiledImage, TiledSegmentation
from tvseg.core.windows import list_grid_windows
from tvseg.export.registry import FORMATS
from tvseg.measurement.image_metadata import get_calibration

GEOMETRY_HEADER_LENGTH = 40


def stream(name, result, tile_shape=(7, 9), **options):
    image, labels = result.image, result.labels
    windows = list_grid_windows(tile_shape, image.shape)
    ranges = np.full((result.count + 1, 2), -1, np.int32)
    for index, window in enumerate(windows):
        present = np.unique(labels[window])
        ranges[present[ranges[present, 0] < 0], 0] = ranges[present, 1] = index

    def read_image(window):
        return replace(image, pixels=image.pixels[window], valid=None)

    tiled_image = TiledImage(image.shape, read_image(np.s_[:1, :1]), read_image, TileRunner(2))
    tiled = TiledSegmentation(
        tiled_image, windows, lambda window: labels[window].copy(), result.count, ranges, True
    )
    FORMATS[name].stream(tiled, FORMATS[name].params(**options), file := BytesIO())
    return file.getvalue()


def parse_geojson(content):
    features = sorted(json.loads(content)["features"], key=lambda each: each["properties"]["id"])
    polygons = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    return np.array(polygons), [feature["properties"] for feature in features]


def query_geopackage(content, statement):
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(content)
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(statement)]


def parse_geopackage(content):
    rows = query_geopackage(content, "SELECT * FROM regions ORDER BY fid")
    return shapely.from_wkb([row.pop("geom")[GEOMETRY_HEADER_LENGTH:] for row in rows]), rows


def assert_tables_equal(actual, expected):
    actual, expected = (
        list(csv.DictReader(StringIO(each.decode()))) for each in (actual, expected)
    )
    for row, expected_row in zip(actual, expected, strict=True):
        assert list(row) == list(expected_row)
        for name in "neighbours", "touches_border":
            assert row.pop(name) == expected_row.pop(name)
        # A square root amplifies rounding errors of 1e-16 in a degenerate region's moments.
        values = (
            [float(value or "nan") for value in each.values()] for each in (row, expected_row)
        )
        np.testing.assert_allclose(*values, 1e-9, 1e-5)


@pytest.fixture
def make_map(make_result, results):
    def make(**profile):
        labels = results[-2].labels
        pixels = np.random.default_rng(0).normal(1000, 50, (*labels.shape, 2)).astype(np.float32)
        image = decode_file(encode_geotiff(pixels, **profile))
        image.pixels[:12, :30, 1] = np.nan
        return make_result(labels, image)

    return make


def test_streamed_csv_equals_whole_table(results, make_map, export):
    geographic = make_map(crs="EPSG:4326", transform=rasterio.Affine(1, 0, 0, 0, -1, 80))
    for result in *results[:10], *results[14:], make_map(), geographic:
        assert_tables_equal(stream("csv", result), export("csv", result))


@pytest.mark.parametrize("simplify", [0, 2])
def test_streamed_polygons_share_edges_across_tiles(results, simplify):
    for result in (result for result in results if result.count and result.labels.size < 5000):
        polygons, _ = parse_geojson(stream("geojson", result, simplify=simplify))
        assert len(polygons) == result.count
        assert shapely.is_valid(polygons).all()
        assert shapely.coverage_is_valid(polygons)
        assert shapely.is_ccw(shapely.get_exterior_ring(shapely.get_parts(polygons))).all()
        assert shapely.area(polygons).sum() == np.count_nonzero(result.labels)
        if not simplify:
            assert np.array_equal(rasterise_polygons(polygons, result.labels.shape), result.labels)


def test_streamed_polygons_share_edges_after_reprojection(make_map):
    polygons, properties = parse_geojson(stream("geojson", make_map(), (20, 40)))
    assert shapely.coverage_is_valid(polygons)
    assert all(row["area_m2"] == 900 * row["area"] for row in properties)


def test_raster_without_regions_gives_empty_files(make_result):
    result = make_result(np.zeros((9, 20)))
    assert json.loads(stream("geojson", result))["features"] == []
    assert query_geopackage(stream("gpkg", result), "SELECT * FROM regions") == []
    assert stream("csv", result).count(b"\n") == 1


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", (0.01, 0, 10, 0, -0.01, 70)),
        ("EPSG:4326", (2, 0, -70, 0, -1.7, 88)),
        ("EPSG:3857", (900, 0, 1e6, 0, -900, 9e6)),
        ("EPSG:3413", (1000, 0, 1e5, 0, -1000, 2e5)),
        ("EPSG:2263", (100, 0, 1e6, 0, -100, 2e5)),
    ],
    ids=["degrees", "continent", "Web Mercator", "polar", "feet"],
)
def test_area_is_on_the_ground(make_map, export, crs, transform):
    result = make_map(crs=crs, transform=rasterio.Affine(*transform))
    polygons, properties = parse_geojson(export("geojson", result, coordinates="native"))
    convert = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
    dense = shapely.segmentize(polygons, transform[0] / 4)
    ellipsoid, dense = Geod(ellps="WGS84"), shapely.transform(dense, convert, interleaved=False)
    expected = [ellipsoid.geometry_area_perimeter(polygon)[0] for polygon in dense]
    assert [row["area_m2"] for row in properties] == pytest.approx(expected, 2e-3)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_geopackage_has_polygons_properties_and_index(make_map, export, is_streamed):
    result = make_map()
    content = (stream if is_streamed else export)("gpkg", result)
    polygons, rows = parse_geopackage(content)
    drawn = rasterise_polygons(polygons, result.labels.shape, UTM["transform"])
    assert np.array_equal(drawn, result.labels)
    for row, expected in zip(rows, parse_geojson(export("geojson", result))[1], strict=True):
        expected |= {"fid": expected["id"], "touches_border": int(expected["touches_border"])}
        assert row == pytest.approx(expected, abs=1e-5)
    (contents,) = query_geopackage(content, "SELECT * FROM gpkg_contents")
    assert [contents[name] for name in ("min_x", "min_y", "max_x", "max_y", "srs_id")] == [
        *shapely.total_bounds(polygons),
        32618,
    ]
    index = query_geopackage(
        content, "SELECT minx, miny, maxx, maxy FROM rtree_regions_geom ORDER BY id"
    )
    assert [list(row.values()) for row in index] == pytest.approx(shapely.bounds(polygons))


def test_geopackage_keeps_band_names_as_text(make_result, export):
    def name_bands(file):
        file.descriptions = 'a" TEXT) --', "nir", "NIR"

    image = decode_file(encode_geotiff(np.ones((4, 4, 3), np.uint16), name_bands))
    _, (row,) = parse_geopackage(export("gpkg", make_result(np.ones((4, 4)), image)))
    names = [name for name in row if name.startswith("intensity_max")]
    assert names == ['intensity_max-a" TEXT) --', "intensity_max-nir", "intensity_max-NIR_"]


def test_label_tiff_is_tiled_and_has_overviews(make_result, export):
    rows, columns = np.indices((1031, 1100))
    labels = 1 + rows // 64 * 100 + columns // 64
    result = make_result(labels, decode_file(encode_geotiff(np.ones((*labels.shape, 1), np.uint8))))
    content = stream("tiff", result, (1024, 1024))
    assert content == export("tiff", result)
    with rasterio.open(BytesIO(content)) as file:
        assert (file.crs, file.transform, file.nodata) == (UTM["crs"], UTM["transform"], 0)
        assert (file.block_shapes, file.overviews(1)) == ([(512, 512)], [2, 4])
        assert np.array_equal(file.read(1), labels)
    for level in 1, 2:
        overview = tifffile.imread(BytesIO(content), key=level)
        assert np.array_equal(overview, labels[:: 2**level, :: 2**level])


def test_label_tiff_of_slide_is_one_calibrated_page(make_result, export):
    labels = 1 + np.indices((600, 40))[0] // 64
    metadata = ImageMetadata(spacing=PixelSpacing(0.25, 0.5, "micrometer"), is_slide=True)
    image = DecodedImage(np.zeros((*labels.shape, 1), np.uint8), metadata=metadata)
    content = export("tiff", make_result(labels, image))
    assert np.array_equal(tifffile.imread(BytesIO(content)), labels)
    decoded = decode_file(content)
    assert (decoded.page_count, decode_file(content, overview=1).shape) == (1, (300, 20))
    assert get_calibration(decoded).spacing == pytest.approx((0.5, 0.25))
