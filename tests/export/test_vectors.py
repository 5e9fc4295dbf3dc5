import json
import re
from functools import reduce
from io import BytesIO
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pytest
import rasterio
import resvg_py
import shapely
from pyproj import Transformer
from rasterio.control import GroundControlPoint
from rasterio.features import rasterize
from rasterio.rpc import RPC
from roifile import ImagejRoi

from tests.imaging.image_factories import decode_file, encode_geotiff, encode_tiff, open_image
from tvseg.errors import BadFile, BadOption


def parse_features(content):
    features = json.loads(content)["features"]
    assert [feature["properties"]["id"] for feature in features] == [*range(1, len(features) + 1)]
    return np.array([shapely.geometry.shape(feature["geometry"]) for feature in features])


def rasterise_polygons(polygons, shape, transform=None):
    numbered = [(polygon, label) for label, polygon in enumerate(polygons, 1)]
    if not numbered:
        return np.zeros(shape)
    return rasterize(numbered, shape, transform=transform or rasterio.Affine.identity())


def parse_svg_paths(content):
    """Each path's rings, combined by the even-odd rule."""
    regions = []
    for path in ElementTree.fromstring(content)[1:]:
        region = shapely.Polygon()
        for ring in path.get("d").split("z")[:-1]:
            steps = np.array(re.findall(r"-?\d+", ring), int).reshape(-1, 2)
            region ^= shapely.Polygon(steps.cumsum(axis=0))
        regions.append(region)
    return regions


def test_geojson_is_exact_and_valid(results, export):
    for result in results:
        polygons = parse_features(export("geojson", result))
        assert np.array_equal(rasterise_polygons(polygons, result.labels.shape), result.labels)
        if result.count:
            assert shapely.is_valid(polygons).all()
            assert shapely.coverage_is_valid(polygons)
            assert np.array_equal(shapely.area(polygons), np.bincount(result.labels.flat)[1:])
            assert shapely.is_ccw(shapely.get_exterior_ring(shapely.get_parts(polygons))).all()


@pytest.mark.parametrize("simplify", [0.8, 3, 100])
def test_simplified_polygons_form_valid_coverage(results, export, simplify):
    for result in (result for result in results if result.count):
        polygons = parse_features(export("geojson", result, simplify=simplify))
        assert len(polygons) == result.count
        assert shapely.is_valid(polygons).all()
        assert shapely.coverage_is_valid(polygons)
        covered = np.count_nonzero(result.labels)
        assert shapely.area(polygons).sum() == shapely.union_all(polygons).area == covered


def test_simplify_removes_vertices_and_preserves_shape(results, export):
    result = results[-2]
    exact, simplified = (
        parse_features(export("geojson", result, simplify=tolerance)) for tolerance in (0, 1.5)
    )
    assert len(shapely.get_coordinates(simplified)) < 0.6 * len(shapely.get_coordinates(exact))
    assert (rasterise_polygons(simplified, result.labels.shape) == result.labels).mean() > 0.93


def test_svg_renders_like_mean_format(results, export):
    for result in results:
        rendered = open_image(bytes(resvg_py.svg_to_bytes(export("svg", result).decode())))
        assert np.array_equal(rendered[..., 3], 255 * (result.labels > 0))
        assert np.array_equal(rendered[..., :3], open_image(export("mean", result))[..., :3])


@pytest.mark.parametrize("simplify", [0, 2])
def test_svg_polygons_equal_geojson_polygons(results, export, simplify):
    for result in results[-4:]:
        rendered = parse_svg_paths(export("svg", result, simplify=simplify))
        assert shapely.equals(
            rendered, parse_features(export("geojson", result, simplify=simplify))
        ).all()


def check_georeferencing(data, make_result, export):
    image = decode_file(data)
    rows, columns = np.indices(image.shape)
    labels = 1 + (rows > image.shape[0] // 3) + 2 * (columns > image.shape[1] // 2)
    result = make_result(labels, image)
    with rasterio.open(BytesIO(data)) as file:
        crs, transform = file.crs, file.transform
    native = export("geojson", result, coordinates="native")
    assert np.array_equal(
        rasterise_polygons(parse_features(native), labels.shape, transform), labels
    )
    if not crs:
        return
    polygons = parse_features(lonlat := export("geojson", result))
    assert shapely.is_valid(polygons).all()
    assert shapely.coverage_is_valid(polygons)
    assert shapely.is_ccw(shapely.get_exterior_ring(polygons)).all()
    assert "crs" not in json.loads(lonlat)
    assert rasterio.CRS.from_user_input(json.loads(native)["crs"]["properties"]["name"]) == crs
    project = Transformer.from_crs(4326, crs.to_wkt(), always_xy=True).transform
    polygons = shapely.transform(polygons, project, interleaved=False)
    assert np.array_equal(rasterise_polygons(polygons, labels.shape, transform), labels)


@pytest.mark.parametrize(
    "name",
    ["RGB.byte", "byte", "world.byte", "rotated", "rgb-byte-tenth", "float_raster_with_nodata"],
)
def test_public_geotiffs_are_georeferenced(shared, make_result, export, name):
    check_georeferencing(
        (shared / f"formats/rasterio/{name}.tif").read_bytes(), make_result, export
    )


def test_pixel_is_point_grid_is_georeferenced(make_result, export):
    data = encode_geotiff(
        np.ones((9, 9), np.uint8), lambda file: file.update_tags(AREA_OR_POINT="Point")
    )
    check_georeferencing(data, make_result, export)


def test_ground_control_points_georeference_polygons(make_result, export):
    corners = [(0, 0), (0, 20), (10, 0), (10, 20)]
    gcps = [GroundControlPoint(row, col, 5 + col / 10, 50 - row / 10) for row, col in corners]
    image = decode_file(
        encode_geotiff(np.ones((10, 20), np.uint8), gcps=gcps, crs="EPSG:4326", transform=None)
    )
    (polygon,) = parse_features(export("geojson", make_result(np.ones((10, 20)), image)))
    assert polygon.bounds == pytest.approx((5, 49, 7, 50))


def test_lonlat_requires_georeference(results, make_result, export):
    with pytest.raises(BadOption, match="needs a georeferenced"):
        export("geojson", results[0], coordinates="lonlat")
    result = make_result(np.ones((4, 6)), decode_file(encode_geotiff(np.ones((4, 6), np.uint8))))
    assert parse_features(export("geojson", result, coordinates="pixel"))[0].bounds == (0, 0, 6, 4)


def make_quadrants(make_result, **profile):
    """Four regions, with a hole in the first that spans the image's centre column."""
    rows, columns = np.indices((48, 64))
    labels = 1 + (rows > 30) + 2 * (columns > 50)
    labels[5:9, 10:45] = 5
    return make_result(labels, decode_file(encode_geotiff(np.ones((48, 64), np.uint8), **profile)))


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32660", (2000, 0, 650_000, 0, -2000, 5_800_000)),
        ("EPSG:3832", (320_000, 0, -8e6, 0, -200_000, 4.8e6)),  # 184 degrees of the Pacific.
        ("EPSG:3832", (626_172.1357, 0, -20_037_508.342, 0, -200_000, 4.8e6)),  # The whole equator.
        ("EPSG:3413", (5000, 0, -1.2e6, 0, -5000, 1.2e6)),  # Beside the pole.
        ("EPSG:4326", (5.625, 0, 0, 0, -3.75, 90)),  # Longitudes from 0 to 360.
        ("EPSG:4326", (5.625, 0, -2.8125, 0, -3.8, 91.2)),  # Cells that overhang the poles.
        ("EPSG:4269", (0.5, 0, -190, 0, -0.5, 60)),
    ],
)
def test_polygons_are_cut_at_antimeridian(make_result, export, crs, transform):
    transform = rasterio.Affine(*transform)
    result = make_quadrants(make_result, crs=crs, transform=transform)
    polygons = parse_features(export("geojson", result))
    assert shapely.is_valid(polygons).all()
    assert shapely.is_ccw(shapely.get_exterior_ring(shapely.get_parts(polygons))).all()
    assert shapely.total_bounds(polygons)[[0, 2]].tolist() == [-180, 180]
    assert np.abs(shapely.get_coordinates(polygons)[:, 1]).max() <= 90
    centres = rasterio.transform.xy(transform, *np.indices(result.labels.shape).reshape(2, -1))
    longitudes, latitudes = Transformer.from_crs(crs, 4326, always_xy=True).transform(*centres)
    longitudes = (longitudes + 180) % 360 - 180
    for label, polygon in enumerate(polygons, 1):
        is_inside = shapely.intersects_xy(polygon, longitudes, latitudes)
        assert np.array_equal(is_inside, result.labels.ravel() == label)


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ({"crs": "EPSG:3413", "transform": rasterio.Affine(5e3, 0, -1e5, 0, -5e3, 1e5)}, "pole"),
        (
            {"crs": "EPSG:3031", "transform": rasterio.Affine(5e3, 0, -255e3, 0, -5e3, 155e3)},
            "pole",
        ),
        ({"crs": None}, "no geographic or projected"),
        ({"crs": 'LOCAL_CS["site",UNIT["metre",1]]'}, "no geographic or projected"),
        ({"crs": "EPSG:4326"}, "not degrees"),
    ],
)
def test_impossible_lonlat_is_rejected_in_favour_of_native(make_result, export, profile, cause):
    result = make_quadrants(make_result, **profile)
    with pytest.raises(BadFile, match=f"{cause}.*coordinates=native"):
        export("geojson", result)
    assert shapely.is_valid(parse_features(export("geojson", result, coordinates="native"))).all()


def test_rpcs_georeference_polygons(make_result, export):
    constant, longitude, latitude = np.eye(3, 20).tolist()
    rpcs = RPC(
        *(100, 500, 45, 0.24, constant, [-value for value in latitude], 23.5, 24),
        *(7, 0.32, constant, longitude, 31.5, 32),
    )
    result = make_quadrants(make_result, crs=None, transform=None, rpcs=rpcs)
    bounds = shapely.total_bounds(parse_features(export("geojson", result)))
    assert bounds == pytest.approx((6.68, 44.76, 7.32, 45.24), abs=1e-3)


def parse_roi_set(content):
    with ZipFile(BytesIO(content)) as archive:
        return [ImagejRoi.frombytes(archive.read(name)) for name in archive.namelist()]


def test_imagej_rois_equal_geojson_polygons(results, make_result, export):
    for result in [*results, make_result(np.repeat([[1, 2]], 40_000, 1))]:
        rois = parse_roi_set(export("roi", result))
        assert [int(roi.name) for roi in rois] == [*range(1, result.count + 1)]
        for roi, expected in zip(rois, parse_features(export("geojson", result)), strict=True):
            rings = map(shapely.Polygon, roi.coordinates(multi=True))
            assert reduce(shapely.symmetric_difference, rings).equals(expected)


def test_imagej_and_qupath_objects_have_their_stack_position(make_result, export):
    stack = encode_tiff(np.ones((2, 3, 8, 8), np.uint8), imagej=True, metadata={"axes": "TZYX"})
    result = make_result(np.ones((8, 8)), decode_file(stack, page=6))
    (roi,) = parse_roi_set(export("roi", result))
    assert (roi.t_position, roi.z_position) == (2, 3)
    (feature,) = json.loads(export("qupath", result))["features"]
    assert feature["geometry"]["plane"] == {"c": -1, "t": 1, "z": 2}


def test_qupath_objects_of_an_overview_are_in_full_resolution_pixels(make_result, export):
    pyramid = encode_geotiff(np.ones((32, 64), np.uint8), lambda file: file.build_overviews([4]))
    result = make_result(np.ones((8, 16)), decode_file(pyramid, overview=1))
    (feature,) = json.loads(export("qupath", result, label="Tumor"))["features"]
    assert shapely.geometry.shape(feature["geometry"]).bounds == (0, 0, 64, 32)
    assert feature["properties"]["classification"] == {"name": "Tumor"}
    assert feature["properties"]["measurements"]["area_m2"] == 32 * 64 * 30**2
