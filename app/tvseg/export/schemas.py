"""The structure of each JSON format, for OpenAPI. Writers do not use them: validation is slow."""

from typing import Literal

from pydantic import ConfigDict, Field, RootModel

from tvseg.core.params import Schema


class MeasurementTable(Schema):
    width: int
    height: int
    bands: list[int]
    """The numbers of the selected bands, from 1."""
    region_count: int
    spacing: list[float] | None = None
    """The height and width of a pixel, after its depth in a volume, if the file is calibrated."""
    spacing_unit: str | None = None
    band_units: list[str] | None = None
    measurements: dict[str, list[bool | float | None]]
    """Columns with one value per region, named as in scikit-image's regionprops_table."""


class RegionSummary(Schema):
    page: int | None = None
    """With stack=pages: the page, from 1. `frame` and `slice` give its position in a hyperstack."""
    frame: int | None = None
    slice: int | None = None
    id: int
    area: int
    bbox: list[int]
    """min_row, min_col, max_row, max_col. The maxima are exclusive."""
    centroid: list[float]
    """Row and column."""
    mean: list[float | None]
    """One value for each of `bands`."""
    neighbours: list[int]


class RegionTable(MeasurementTable):
    regions: list[RegionSummary] | None = None
    """Absent with stack=volume."""
    labels_format: Literal["png", "rgb"] | None = None
    labels_png: str | None = None
    """With include_labels: the label map in base64."""
    timings_ms: dict[str, float] | None = None
    """With include_labels: the time of each stage before encoding."""


class RegionTree(Schema):
    format: Literal["tvseg-tree"]
    version: int
    width: int
    height: int
    leaf_count: int
    regions: int
    leaves_png: str
    merges: list[list[int]]
    levels: list[float]


class CocoMask(Schema):
    size: list[int]
    counts: str


class CocoAnnotation(Schema):
    id: int
    image_id: int
    category_id: int
    segmentation: CocoMask
    area: int
    bbox: list[int]
    iscrowd: int


class CocoImage(Schema):
    id: int
    file_name: str
    width: int
    height: int


class CocoCategory(Schema):
    id: int
    name: str
    supercategory: str


class CocoDataset(Schema):
    annotations: list[CocoAnnotation]
    images: list[CocoImage]
    categories: list[CocoCategory]
    info: dict[str, str]
    licenses: list[dict[str, str]]


class BrushValue(Schema):
    format: Literal["rle"]
    rle: list[int]
    brushlabels: list[str]


class BrushResult(Schema):
    id: str
    type: Literal["brushlabels"]
    from_name: str
    to_name: str
    original_width: int
    original_height: int
    image_rotation: int
    value: BrushValue
    item_index: int | None = None
    """From the ML back end, for a task with several images: the index of the image."""


class LabelStudioPrediction(Schema):
    model_version: str
    result: list[BrushResult]


class LabelStudioTask(Schema):
    data: dict[str, str]
    predictions: list[LabelStudioPrediction]


class LabelStudioTasks(RootModel[list[LabelStudioTask]]):
    model_config = ConfigDict(defer_build=True)


class CvatMask(Schema):
    type: Literal["mask"]
    points: list[int]
    """Run lengths within the bounding box, then its left, top, right and bottom, inclusive."""


class CvatShapes(Schema):
    shapes: list[CvatMask]


class PolygonGeometry(Schema):
    type: Literal["Polygon"]
    coordinates: list[list[list[float]]]
    plane: dict[str, int] | None = None
    """Only for QuPath."""


class MultiPolygonGeometry(Schema):
    type: Literal["MultiPolygon"]
    coordinates: list[list[list[list[float]]]]
    plane: dict[str, int] | None = None


class RegionFeature(Schema):
    type: Literal["Feature"]
    properties: dict[str, bool | float | None]
    geometry: PolygonGeometry | MultiPolygonGeometry


class NamedCrs(Schema):
    type: Literal["name"]
    properties: dict[str, str]


class RegionFeatureCollection(Schema):
    type: Literal["FeatureCollection"]
    crs: NamedCrs | None = None
    features: list[RegionFeature]


class QuPathProperties(Schema):
    object_type: str = Field(alias="objectType")
    name: str
    classification: dict[str, str]
    measurements: dict[str, float]


class QuPathFeature(Schema):
    type: Literal["Feature"]
    properties: QuPathProperties
    geometry: PolygonGeometry | MultiPolygonGeometry


class QuPathFeatureCollection(Schema):
    type: Literal["FeatureCollection"]
    features: list[QuPathFeature]
