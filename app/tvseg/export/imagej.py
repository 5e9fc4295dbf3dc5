"""An ImageJ ROI set: a ZIP archive with one `.roi` file per region, named by its label."""

from io import BytesIO
from itertools import chain
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.decoded_image import DecodedImage, Segmentation
from tvseg.core.runs import Runs
from tvseg.export.polygons import PolygonParams, trace_polygons

MAX_POLYGON_VALUE = 2**15 - 1
"""A polygon ROI stores its coordinates and its vertex count in 16 bits."""

MOVE_TO, LINE_TO, CLOSE = 0, 1, 4
"""The segment types of java.awt.geom.PathIterator."""


def write_roi_set(result: Segmentation, params: PolygonParams) -> bytes:
    from roifile import ROI_TYPE, ImagejRoi

    polygons = trace_polygons(Runs.from_labels(result.labels), result.count, params.simplify)
    position, file = _get_position_fields(result.image), BytesIO()
    with ZipFile(file, "w") as archive:
        for label, parts in enumerate(polygons.group_rings(polygons.split_rings()), 1):
            rings = [ring[:-1] for ring in chain.from_iterable(parts)]
            roi = ImagejRoi(name=f"{label:0{len(str(result.count))}}", **position)
            origin, end = rings[0].min(0), rings[0].max(0)
            if len(rings) == 1 and max(*end, len(rings[0])) <= MAX_POLYGON_VALUE:
                # ImageJ corrects the perimeter of a traced ROI for its pixel staircase.
                roi.roitype = ROI_TYPE.POLYGON if params.simplify else ROI_TYPE.TRACED
                (roi.left, roi.top), (roi.right, roi.bottom) = origin.tolist(), end.tolist()
                roi.integer_coordinates, roi.n_coordinates = rings[0] - origin, len(rings[0])
            else:  # A composite ROI, which has float coordinates and derives its own bounds.
                path = np.concatenate([_encode_subpath(ring) for ring in rings])
                roi.roitype, roi.multi_coordinates = ROI_TYPE.RECT, path
                roi.shape_roi_size = len(path)
            archive.writestr(ZipInfo(f"{roi.name}.roi"), roi.tobytes())  # With a fixed timestamp.
    return file.getvalue()


def _encode_subpath(ring: Array) -> Array:
    segments = np.column_stack([np.full(len(ring), LINE_TO), ring])
    segments[0, 0] = MOVE_TO
    return np.append(segments, CLOSE).astype(np.float32)


def _get_position_fields(image: DecodedImage) -> dict[str, Any]:
    """Return the slice and frame, from 1. 0 shows an ROI at every position, as on all channels."""
    position = image.get_page_position()
    fields = {f"{axis.lower()}_position": position[axis] + 1 for axis in "ZT" if axis in position}
    return fields or {"position": image.page if position else 0}
