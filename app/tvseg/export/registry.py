"""The output formats. Suffixes are unique within each registry."""

from tvseg.core.decoded_image import DecodedImage, Segmentation
from tvseg.export import images, label_maps, memory, tables, visualisation
from tvseg.export.coco import ClassParams, write_coco
from tvseg.export.cvat import write_cvat
from tvseg.export.format import Format
from tvseg.export.geojson import GeoJsonParams, stream_geojson, write_geojson
from tvseg.export.geopackage import stream_geopackage, write_geopackage
from tvseg.export.imagej import write_roi_set
from tvseg.export.labelstudio import LabelStudioParams, write_labelstudio
from tvseg.export.polygons import PolygonParams
from tvseg.export.qupath import QuPathParams, write_qupath
from tvseg.export.svg import write_svg
from tvseg.export.tree import write_tree
from tvseg.measurement.image_metadata import Measurements

PNG, TIFF = "image/png", "image/tiff"
JSON, GEOJSON = "application/json", "application/geo+json"

FORMATS: dict[str, Format[Segmentation]] = {
    "png": Format("Labels as a 16-bit grey PNG.", PNG, ".png", label_maps.write_png),
    "rgb": Format(
        "Labels as R + 256 G + 65536 B, for a canvas.", PNG, ".rgb.png", label_maps.write_rgb
    ),
    "tiff": Format(
        "Labels as a 32-bit TIFF, georeferenced if the image is.",
        TIFF,
        ".tif",
        label_maps.write_tiff,
        stream=label_maps.stream_tiff,
    ),
    "npy": Format(
        "Labels as a NumPy array.", "application/octet-stream", ".npy", label_maps.write_npy
    ),
    "overlay": Format(
        "Boundaries drawn on the image.", PNG, ".overlay.png", visualisation.write_overlay
    ),
    "color": Format(
        "Each region in a distinct colour.",
        PNG,
        ".color.png",
        visualisation.write_color,
        memory=memory.estimate_color_bytes,
    ),
    "mean": Format(
        "Each region in its mean colour.",
        PNG,
        ".mean.png",
        visualisation.write_mean,
        memory=memory.estimate_mean_bytes,
    ),
    "json": Format(
        "Each region's shape, intensities and neighbours.",
        JSON,
        ".json",
        tables.write_json,
        tables.JsonParams,
        memory=memory.estimate_table_bytes,
        schema_name="RegionTable",
    ),
    "csv": Format(
        "The same table, for a spreadsheet.",
        "text/csv",
        ".csv",
        tables.write_csv,
        memory=memory.estimate_table_bytes,
        stream=tables.stream_csv,
    ),
    "coco": Format(
        "COCO instance masks, for CVAT.",
        JSON,
        ".coco.json",
        write_coco,
        ClassParams,
        memory=memory.estimate_coco_bytes,
        schema_name="CocoDataset",
    ),
    "geojson": Format(
        "Polygons, georeferenced if the image is.",
        GEOJSON,
        ".geojson",
        write_geojson,
        GeoJsonParams,
        memory=memory.estimate_geojson_bytes,
        schema_name="RegionFeatureCollection",
        stream=stream_geojson,
    ),
    "gpkg": Format(
        "A GeoPackage of polygons with their measurements.",
        "application/geopackage+sqlite3",
        ".gpkg",
        write_geopackage,
        PolygonParams,
        memory=memory.estimate_feature_bytes,
        stream=stream_geopackage,
    ),
    "svg": Format(
        "Polygons in their mean colours.",
        "image/svg+xml",
        ".svg",
        write_svg,
        PolygonParams,
        memory=memory.estimate_polygon_bytes,
    ),
    "labelstudio": Format(
        "A Label Studio task with brush masks.",
        JSON,
        ".labelstudio.json",
        write_labelstudio,
        LabelStudioParams,
        memory=memory.estimate_labelstudio_bytes,
        schema_name="LabelStudioTasks",
    ),
    "cvat": Format(
        "Masks as the response of a CVAT interactor.",
        JSON,
        ".cvat.json",
        write_cvat,
        memory=memory.estimate_cvat_bytes,
        schema_name="CvatShapes",
    ),
    "qupath": Format(
        "QuPath objects with their measurements.",
        GEOJSON,
        ".qupath.geojson",
        write_qupath,
        QuPathParams,
        memory=memory.estimate_feature_bytes,
        schema_name="QuPathFeatureCollection",
    ),
    "roi": Format(
        "An ImageJ ROI set.",
        "application/zip",
        ".zip",
        write_roi_set,
        PolygonParams,
        memory=memory.estimate_polygon_bytes,
    ),
    "tree": Format(
        "The region hierarchy, for a client to cut.",
        JSON,
        ".tree.json",
        write_tree,
        schema_name="RegionTree",
    ),
}

IMAGE_FORMATS: dict[str, Format[DecodedImage]] = {
    "png": Format("Grey or colour, 8 or 16 bits, with alpha.", PNG, ".png", images.write_png),
    "jpeg": Format(
        "Grey or colour, 8 bits.", "image/jpeg", ".jpg", images.write_jpeg, images.JpegParams
    ),
    "tiff": Format(
        "Any bit depth and bands, with alpha and georeferencing.",
        TIFF,
        ".tif",
        images.write_tiff,
        stream=images.stream_tiff,
    ),
    "preview": Format(
        "An 8-bit PNG of any image, for display.", PNG, ".preview.png", visualisation.write_preview
    ),
}

MEASUREMENT_FORMATS: dict[str, Format[Measurements]] = {
    "csv": Format("One row per region.", "text/csv", ".csv", tables.write_measurements_csv),
    "json": Format(
        "One array per column.",
        JSON,
        ".json",
        tables.write_measurements_json,
        schema_name="MeasurementTable",
    ),
}
