"""Zeiss CZI, through czifile. The mosaic tiles of a scene are composed."""

from io import BytesIO
from math import prod

from tvseg.core.arrays import Array
from tvseg.errors import UnsupportedFormat
from tvseg.imaging.raster import PageHeader, PageSelection
from tvseg.imaging.readers.axes import Layout
from tvseg.imaging.readers.scenes import (
    MICROMETRES_PER_METRE,
    Scene,
    import_library,
    locate_page,
    open_scene,
)
from tvseg.imaging.sizes import check_total


def open_czi(content: bytes, selection: PageSelection) -> PageHeader:
    czifile = import_library("czifile", "Zeiss CZI", "czi")
    images = list(czifile.CziFile(BytesIO(content), squeeze=False).scenes.values())
    layouts = [Layout(image.shape, image.axes) for image in images]
    page_counts = [layout.page_count for layout in layouts]
    scene_index, page_index = locate_page(page_counts, selection.page)
    image, layout = images[scene_index], layouts[scene_index]
    if image.dtype.kind == "c":
        raise UnsupportedFormat("The CZI file's samples are complex. Export them as floats.")
    check_total(max(prod(entry.stored_shape) for entry in image.directory_entries), "a tile")

    def read_page(indices: dict[str, int]) -> Array:
        starts = dict(zip(layout.axes, image.start, strict=True))
        page = image(**{axis: starts[axis] + index for axis, index in indices.items()})
        values: Array = page.asarray(maxworkers=1)
        return values

    names = [name for name in image.channels if not name.startswith("Channel:")]
    x, y, z = (image.coord_scales.get(axis, 0) * MICROMETRES_PER_METRE for axis in "XYZ")
    scene = Scene(layout, image.dtype, read_page, names, (x, y, z), image.coord_scales.get("T"))
    return open_scene("CZI", scene, page_index, sum(page_counts))
