"""GeoPackage 1.3: one layer of regions in the image's coordinate system, with a spatial index."""

import struct
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from io import BytesIO
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.decoded_image import Segmentation
from tvseg.core.georeferencing import WGS_84, get_crs
from tvseg.core.metadata import Georeference
from tvseg.core.tiled_image import TiledSegmentation
from tvseg.errors import BadOption
from tvseg.export.features import Features
from tvseg.export.georeferencing import is_georeferenced, transform_polygons
from tvseg.export.polygons import PolygonParams, RegionPolygons
from tvseg.measurement.properties import Table

if TYPE_CHECKING:
    import sqlite3

UNDEFINED_CARTESIAN_ID, CUSTOM_SYSTEM_ID = -1, 100_000
MAX_COLUMN_COUNT = 1998
COLUMN_TYPES = {"b": "BOOLEAN", "i": "INTEGER", "f": "REAL"}

GEOMETRY_HEADER = struct.Struct("<2sBBi4d")
"""The magic, the version, flags, the system's id, and the x and y ranges."""

LITTLE_ENDIAN_WITH_ENVELOPE = 0b11

# The tables and triggers are those that the standard prescribes. A fixed `last_change` makes the
# bytes reproducible.
SCHEMA = """
PRAGMA application_id = 0x47504B47;
PRAGMA user_version = 10300;
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE gpkg_spatial_ref_sys (
    srs_name TEXT NOT NULL, srs_id INTEGER NOT NULL PRIMARY KEY, organization TEXT NOT NULL,
    organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, description TEXT);
INSERT INTO gpkg_spatial_ref_sys VALUES
    ('Undefined Cartesian SRS', -1, 'NONE', -1, 'undefined', NULL),
    ('Undefined geographic SRS', 0, 'NONE', 0, 'undefined', NULL);
CREATE TABLE gpkg_contents (
    table_name TEXT NOT NULL PRIMARY KEY, data_type TEXT NOT NULL, identifier TEXT UNIQUE,
    description TEXT DEFAULT '',
    last_change DATETIME NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now')),
    min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE,
    srs_id INTEGER REFERENCES gpkg_spatial_ref_sys (srs_id));
INSERT INTO gpkg_contents (table_name, data_type, identifier, last_change)
    VALUES ('regions', 'features', 'regions', '1970-01-01T00:00:00.000Z');
CREATE TABLE gpkg_geometry_columns (
    table_name TEXT NOT NULL UNIQUE REFERENCES gpkg_contents (table_name),
    column_name TEXT NOT NULL, geometry_type_name TEXT NOT NULL,
    srs_id INTEGER NOT NULL REFERENCES gpkg_spatial_ref_sys (srs_id),
    z TINYINT NOT NULL, m TINYINT NOT NULL, PRIMARY KEY (table_name, column_name));
CREATE TABLE gpkg_extensions (
    table_name TEXT, column_name TEXT, extension_name TEXT NOT NULL, definition TEXT NOT NULL,
    scope TEXT NOT NULL, UNIQUE (table_name, column_name, extension_name));
INSERT INTO gpkg_extensions VALUES ('regions', 'geom', 'gpkg_rtree_index',
    'http://www.geopackage.org/spec120/#extension_rtree', 'write-only');
CREATE VIRTUAL TABLE rtree_regions_geom USING rtree(id, minx, maxx, miny, maxy);
"""
HAS_GEOMETRY = "(NEW.geom NOT NULL AND NOT ST_IsEmpty(NEW.geom))"
INDEX_NEW = """INSERT OR REPLACE INTO rtree_regions_geom VALUES
    (NEW.fid, ST_MinX(NEW.geom), ST_MaxX(NEW.geom), ST_MinY(NEW.geom), ST_MaxY(NEW.geom));"""
REMOVE_OLD = "DELETE FROM rtree_regions_geom WHERE id = OLD.fid;"
INDEX_TRIGGERS = {
    "insert": ("INSERT", HAS_GEOMETRY, INDEX_NEW),
    "update1": ("UPDATE OF geom", f"OLD.fid = NEW.fid AND {HAS_GEOMETRY}", INDEX_NEW),
    "update2": ("UPDATE OF geom", f"OLD.fid = NEW.fid AND NOT {HAS_GEOMETRY}", REMOVE_OLD),
    "update3": ("UPDATE", f"OLD.fid != NEW.fid AND {HAS_GEOMETRY}", REMOVE_OLD + INDEX_NEW),
    "update4": ("UPDATE", f"OLD.fid != NEW.fid AND NOT {HAS_GEOMETRY}", REMOVE_OLD),
    "delete": ("DELETE", "OLD.geom NOT NULL", REMOVE_OLD),
}
"""They keep the index correct when a GIS edits the layer."""


def write_geopackage(result: Segmentation, params: PolygonParams) -> bytes:
    _write_features(Features.from_segmentation(result, params.simplify, True), file := BytesIO())
    return file.getvalue()


def stream_geopackage(result: TiledSegmentation, params: PolygonParams, file: IO[bytes]) -> None:
    _write_features(Features.from_tiles(result, params.simplify, True), file)


def _write_features(features: Features, file: IO[bytes]) -> None:
    """Write to the empty `file`, through its path if it has one."""
    import sqlite3

    path = getattr(file, "name", None)
    georeference = features.image.metadata.georeference or Georeference()
    with closing(sqlite3.connect(path or ":memory:")) as database:
        try:
            database.executescript(SCHEMA)
            system_id = _add_coordinate_system(database, georeference)
            _insert_features(database, features, georeference, system_id)
            for name, (event, condition, action) in INDEX_TRIGGERS.items():
                database.execute(
                    f"CREATE TRIGGER rtree_regions_geom_{name} AFTER {event} ON regions "
                    f"WHEN {condition} BEGIN {action} END"
                )
            database.commit()
        except sqlite3.OperationalError as error:  # Such as a full disk.
            raise OSError(f"Cannot write the GeoPackage: {error}") from error
        if not path:
            file.write(database.serialize())


def _add_coordinate_system(database: sqlite3.Connection, georeference: Georeference) -> int:
    """Register WGS 84, which every GeoPackage needs, and the image's system. Return its id."""
    from rasterio import CRS

    crs = get_crs(georeference) if is_georeferenced(georeference) else None
    for system in filter(None, [CRS.from_user_input(WGS_84), crs]):
        code, definition = system.to_epsg(confidence_threshold=100), system.to_wkt()
        system_id = code or CUSTOM_SYSTEM_ID
        database.execute(
            "INSERT OR IGNORE INTO gpkg_spatial_ref_sys VALUES (?, ?, ?, ?, ?, NULL)",
            (
                definition.split('"')[1],
                system_id,
                "EPSG" if code else "NONE",
                system_id,
                definition,
            ),
        )
    system_id = system_id if crs else UNDEFINED_CARTESIAN_ID
    database.execute("UPDATE gpkg_contents SET srs_id = ?", [system_id])
    database.execute(
        "INSERT INTO gpkg_geometry_columns VALUES ('regions', 'geom', 'MULTIPOLYGON', ?, 0, 0)",
        [system_id],
    )
    return system_id


def _insert_features(
    database: sqlite3.Connection, features: Features, georeference: Georeference, system_id: int
) -> None:
    import shapely

    table, extents = features.table, []
    database.execute(
        "CREATE TABLE regions (fid INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, "
        f"geom MULTIPOLYGON, {', '.join(_define_columns(table))})"
    )
    statement = f"INSERT INTO regions VALUES (?, ?{', ?' * len(table)})"
    for labels, polygons in features.batches:
        regions = _convert_to_map(polygons, georeference).to_shapely()
        ranges = shapely.bounds(regions)[:, [0, 2, 1, 3]]
        extents.append([*ranges[:, ::2].min(0), *ranges[:, 1::2].max(0)])
        geometries = _encode_geometries(regions, ranges, system_id)
        columns = (column[labels - 1].tolist() for column in table.values())
        database.executemany(statement, zip(labels.tolist(), geometries, *columns, strict=True))
        database.executemany(
            "INSERT INTO rtree_regions_geom VALUES (?, ?, ?, ?, ?)",
            zip(labels.tolist(), *ranges.T.tolist(), strict=True),
        )
    if extents:
        database.execute(
            "UPDATE gpkg_contents SET min_x = ?, min_y = ?, max_x = ?, max_y = ?",
            [*np.min(extents, 0)[:2].tolist(), *np.max(extents, 0)[2:].tolist()],
        )


def _define_columns(table: Table) -> Iterator[str]:
    """Names come from the file's bands, and SQLite ignores their case."""
    if len(table) > MAX_COLUMN_COUNT:
        raise BadOption(
            f"The bands need {len(table):,} columns, and format=gpkg holds {MAX_COLUMN_COUNT:,}. "
            "Use format=geojson or csv."
        )
    used_names = set()
    for name, column in table.items():
        while name.lower() in used_names:
            name += "_"
        used_names.add(name.lower())
        yield f'"{name.replace('"', '""')}" {COLUMN_TYPES[column.dtype.kind]}'


def _convert_to_map(polygons: RegionPolygons, georeference: Georeference) -> RegionPolygons:
    if is_georeferenced(georeference):
        return transform_polygons(polygons, georeference, "native")
    return replace(polygons, points=polygons.points * (1, -1))  # Where QGIS draws a plain image.


def _encode_geometries(regions: Any, ranges: Array, system_id: int) -> Iterator[bytes]:
    import shapely

    for content, envelope in zip(shapely.to_wkb(regions), ranges.tolist(), strict=True):
        header = GEOMETRY_HEADER.pack(b"GP", 0, LITTLE_ENDIAN_WITH_ENVELOPE, system_id, *envelope)
        yield header + content
