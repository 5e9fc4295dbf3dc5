"""Leica LIF, through liffile. Each image of the project is a scene, and so is each mosaic tile."""

import re
from io import BytesIO
from typing import Any

import numpy as np

from tvseg.core.arrays import Array
from tvseg.errors import BadFile
from tvseg.imaging.raster import PageHeader, PageSelection
from tvseg.imaging.readers.axes import Layout
from tvseg.imaging.readers.scenes import (
    MICROMETRES_PER_METRE,
    Scene,
    import_library,
    locate_page,
    open_scene,
)


def open_lif(content: bytes, selection: PageSelection) -> PageHeader:
    file = import_library("liffile", "Leica LIF", "lif").LifFile(BytesIO(content))
    images = [each for each in file.images if not each.is_flim]
    images = [each for each in images if each.frames.frame_dims[:2] == ("Y", "X")]
    if not images:
        raise BadFile("The LIF file has no XY image: only line scans, XZ scans or FLIM data.")
    page_counts = [_build_layout(each).page_count * each.sizes.get("M", 1) for each in images]
    image_index, page_index = locate_page(page_counts, selection.page)
    image = images[image_index]
    layout = _build_layout(image)
    tile_index, page_index = divmod(page_index, layout.page_count)

    def read_page(indices: dict[str, int]) -> Array:
        frames = []
        for channel in range(image.sizes.get("C", 1)):
            frame_indices = indices | {"M": tile_index, "C": channel}
            frames.append(
                image.frame(**{a: i for a, i in frame_indices.items() if a in image.dims})
            )
        return np.stack(frames)

    def get_step(axis: str) -> float:
        coordinates = image.coords.get(axis, (0, 0))
        return abs(float(coordinates[1] - coordinates[0]))

    names = [str(name) for name in image.coords.get("C", ()) if not re.fullmatch(r"Ch\d+", name)]
    x, y, z = (get_step(axis) * MICROMETRES_PER_METRE for axis in "XYZ")
    scene = Scene(layout, image.dtype, read_page, names, (x, y, z), get_step("T") or None)
    return open_scene("LIF", scene, page_index, sum(page_counts))


def _build_layout(image: Any) -> Layout:
    axes = [axis for axis in image.dims if axis not in "MCYXS"] + list("CYXS")
    return Layout(tuple(image.sizes.get(axis, 1) for axis in axes), "".join(axes))
