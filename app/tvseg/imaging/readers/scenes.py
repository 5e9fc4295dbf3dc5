"""What the microscope vendors' formats share: a file of scenes, each with its own pages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.metadata import BandMetadata, ImageMetadata, PixelSpacing
from tvseg.errors import UnsupportedFormat
from tvseg.imaging.raster import PageHeader, Raster
from tvseg.imaging.readers.axes import Layout
from tvseg.imaging.sizes import check_page

MICROMETRES_PER_METRE = 1e6


@dataclass(frozen=True)
class Scene:
    """One image of a file, such as a well or a stage position. Its S axis is RGB."""

    layout: Layout
    dtype: np.dtype

    read_page: Callable[[dict[str, int]], Array]
    """Return the values of the page with these indices by axis, in the order of `layout`."""

    channel_names: Sequence[str] = ()

    spacing: tuple[float, float, float] = (0, 0, 0)
    """Along X, Y and Z, in micrometres. 0 is unknown."""

    frame_interval: float | None = None
    """In seconds."""


def import_library(module_name: str, format_name: str, extra: str) -> Any:
    try:
        return import_module(module_name)
    except ModuleNotFoundError:
        raise UnsupportedFormat(
            f"Reading {format_name} needs the {extra} extra. Install it with: "
            f"pip install '.[{extra}]'. Or export the file as OME-TIFF."
        ) from None


def locate_page(page_counts: Sequence[int], page: int) -> tuple[int, int]:
    """Return the index of the scene that holds `page`, counted from 1, and its index there."""
    check_page(page, sum(page_counts))
    scene_index = int(np.searchsorted(np.cumsum(page_counts), page))
    return scene_index, page - 1 - sum(page_counts[:scene_index])


def open_scene(format_name: str, scene: Scene, page_index: int, page_count: int) -> PageHeader:
    """Return the header of a page of `scene`, in a file with `page_count` pages in all."""
    layout = scene.layout
    stack = [partial(_decode_page, scene, index) for index in range(layout.page_count)]
    fields = *layout.page_shape, 8 * scene.dtype.itemsize, stack[page_index]
    return PageHeader(format_name, page_count, *fields, stack=stack, page_axes=layout.page_axes)


def _decode_page(scene: Scene, page_index: int) -> Raster:
    layout = scene.layout
    slices = dict(zip(layout.axes, layout.get_page_slices(page_index), strict=True))
    values = scene.read_page({axis: slices[axis].start for axis in layout.page_axes})
    samples = layout.arrange_page(values.reshape([s.stop - s.start for s in slices.values()]))
    has_names = len(scene.channel_names) == samples.shape[2]
    x, y, z = (float(f"{step:.6g}") for step in scene.spacing)
    metadata = ImageMetadata(
        spacing=PixelSpacing(x, y, "micrometer", z if z > 0 else None) if min(x, y) > 0 else None,
        bands=tuple(map(BandMetadata, scene.channel_names)) if has_names else (),
        page_axes=layout.page_axes,
        frame_interval=scene.frame_interval,
    )
    if slices.get("S", slice(1)).stop == samples.shape[2]:
        return Raster.from_interleaved(samples, metadata=metadata)
    return Raster(samples, metadata=metadata)
