"""SVG: one path per region, filled with the region's mean colour."""

from html import escape
from itertools import pairwise

import numpy as np
import orjson

from tvseg.core.decoded_image import Segmentation
from tvseg.core.runs import Runs
from tvseg.export.polygons import PolygonParams, RegionPolygons, trace_polygons
from tvseg.export.visualisation import compute_mean_colours


def write_svg(result: Segmentation, params: PolygonParams) -> bytes:
    height, width = result.labels.shape
    runs = Runs.from_labels(result.labels)
    polygons = trace_polygons(runs, result.count, params.simplify)
    colours = np.broadcast_to(compute_mean_colours(result, runs), (result.count + 1, 3))
    fills = (colours @ [65536, 256, 1]).tolist()
    title = escape("".join(char if char.isprintable() else " " for char in result.image.name))
    header = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" fill-rule="evenodd" shape-rendering="crispEdges">\n'
        f"<title>{title}</title>"
    )
    paths = [
        b'<path id="region-%d" fill="#%06x" d="%b"/>'
        % (label, fills[label], b"".join(map(b"".join, region)))
        for label, region in enumerate(polygons.group_rings(_format_subpaths(polygons)), 1)
    ]
    return b"\n".join([header.encode(), *paths, b"</svg>\n"])


def _format_subpaths(polygons: RegionPolygons) -> list[bytes]:
    """Return the path data of each ring, in relative coordinates, which are shorter."""
    steps = np.diff(polygons.points, axis=0).ravel()
    starts = polygons.points[polygons.ring_offsets[:-1]].tolist()
    step_lists = (
        orjson.dumps(steps[2 * start : 2 * stop - 4], option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
        for start, stop in pairwise(polygons.ring_offsets.tolist())
    )
    return [b"M%d,%dl%bz" % (x, y, text) for (x, y), text in zip(starts, step_lists, strict=True)]
