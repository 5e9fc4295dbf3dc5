"""Runs in QGIS's own Python. Arguments: an image, its label TIFF, and its vector files."""

import json
import random
import sys

from qgis import core


def probe_vector_layer(layer, image, labels):
    project = core.QgsProject.instance()
    to_layer = core.QgsCoordinateTransform(image.crs(), layer.crs(), project)
    extent, rng, matches = image.extent(), random.Random(0), []
    for _ in range(200):  # The polygon under a pixel's centre must have the pixel's label.
        column, row = rng.randrange(image.width()) + 0.5, rng.randrange(image.height()) + 0.5
        point = core.QgsPointXY(
            extent.xMinimum() + column * image.rasterUnitsPerPixelX(),
            extent.yMaximum() - row * image.rasterUnitsPerPixelY(),
        )
        moved = to_layer.transform(point)
        nearby = layer.getFeatures(core.QgsRectangle(moved, moved).buffered(1e-9))
        found = [feature["id"] for feature in nearby if feature.geometry().contains(moved)]
        matches.append(found == [labels.dataProvider().sample(point, 1)[0]])
    calculator, features = core.QgsDistanceArea(), list(layer.getFeatures())
    if layer.crs().isValid() and image.crs().isValid():
        calculator.setSourceCrs(layer.crs(), project.transformContext())
        calculator.setEllipsoid("WGS84")
    name = "area_m2" if image.crs().isValid() else "area"
    errors = [abs(calculator.measureArea(each.geometry()) / each[name] - 1) for each in features]
    return {
        "feature_count": layer.featureCount(),
        "valid_count": sum(feature.geometry().isGeosValid() for feature in features),
        "matching_point_fraction": sum(matches) / len(matches),
        "max_area_error": max(errors),
        "index_follows_edit": move_first_feature(layer),
    }


def move_first_feature(layer):
    """Return whether a spatial query finds the feature after it is moved off the image."""
    feature = next(layer.getFeatures())
    geometry = feature.geometry()
    geometry.translate(2 * layer.extent().width(), 0)
    layer.dataProvider().changeGeometryValues({feature.id(): geometry})
    return [each.id() for each in layer.getFeatures(geometry.boundingBox())] == [feature.id()]


def probe_files(image_path, labels_path, *vector_paths):
    image, labels = core.QgsRasterLayer(image_path), core.QgsRasterLayer(labels_path)
    has_same_grid = labels.extent() == image.extent() and labels.crs() == image.crs()
    has_overviews = labels.dataProvider().hasPyramids()
    report = {labels_path: {"has_same_grid": has_same_grid, "has_overviews": has_overviews}}
    for path in vector_paths:
        report[path] = probe_vector_layer(core.QgsVectorLayer(path), image, labels)
    return report


application = core.QgsApplication([], False)
application.initQgis()
print(json.dumps(probe_files(*sys.argv[1:])))
application.exitQgis()
