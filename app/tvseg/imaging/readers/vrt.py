"""GDAL's virtual raster. It names other files, so it is read from a path and never from bytes."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tvseg.core.arrays import Array, Mask, Shape
from tvseg.core.tiles import Window
from tvseg.errors import UnsupportedFormat
from tvseg.imaging.raster import PageHeader, PageSelection, Raster, WindowReader
from tvseg.imaging.readers import gdal
from tvseg.imaging.readers.tiff_colour import looks_like_alpha
from tvseg.imaging.sizes import check_overview, check_page

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

SUFFIX = ".vrt"
CHUNK_SHAPE = 1024, 1024


def is_vrt(source: object) -> bool:
    """The suffix decides, so that a file which passes for an image cannot name other files."""
    return isinstance(source, Path) and source.suffix.lower() == SUFFIX


def open_vrt(path: Path, selection: PageSelection) -> PageHeader:
    check_page(selection.page, 1)
    with gdal.open_content(path, "VRT") as dataset:
        shapes = [dataset.shape]
        for level in range(1, 1 + len(dataset.overviews(1))):
            with gdal.open_content(path, "VRT", overview=level) as overview:
                shapes.append(overview.shape)
    check_overview(selection.overview, len(shapes) - 1)
    open_dataset = partial(gdal.open_content, path, "VRT", overview=selection.overview)
    with open_dataset() as dataset:
        if any(name.startswith("complex") for name in dataset.dtypes):
            raise UnsupportedFormat("The VRT's samples are complex. Use integers or floats.")
        dtype, count = np.result_type(*dataset.dtypes), dataset.count
        roles = [role.name for role in dataset.colorinterp]
        template = gdal.describe_dataset(_describe_colours(dataset, roles, dtype), dataset)
        mask_numbers = [1] if gdal.has_mask_band(dataset) else []
        if len(set(map(str, dataset.nodatavals))) > 1:
            template, mask_numbers = replace(template, nodata=None), dataset.indexes

    def read(window: Window) -> tuple[Array, Mask | None]:
        with open_dataset() as dataset:
            masks = [gdal.read_mask(dataset, window, number) for number in mask_numbers]
            return gdal.read_samples(dataset, window), np.all(masks, 0) if masks else None

    def interpret(samples: Array) -> Raster:
        has_alpha = "alpha" in roles[1:] and looks_like_alpha(samples[..., roles.index("alpha")])
        alpha_index = roles.index("alpha") if has_alpha else None
        return replace(template, samples=samples, alpha_index=alpha_index)

    shape = shapes[selection.overview]
    reader = WindowReader(read, interpret, _get_chunk_shape(path, shape[1]))
    decode = partial(reader.decode, shape)
    size = shape[0], shape[1], count, 8 * dtype.itemsize
    return PageHeader("VRT", 1, *size, decode, shapes, open_windows=lambda: reader)


def list_named_files(path: Path) -> list[Path] | None:
    """Return `path` and, for a VRT, every file that it names, directly or through another VRT.

    Return None if one of them is not a local file, such as a URL or a subdataset.
    """
    paths = [path]
    for source in _parse_xml(path).iter() if is_vrt(path) else ():
        if source.tag in ("SourceFilename", "SourceDataset"):
            is_relative = source.get("relativeToVRT") == "1"
            named = Path(path.resolve().parent if is_relative else "", source.text or "")
            if not named.is_file() or not (named_paths := list_named_files(named)):
                return None
            paths += named_paths
    return list(dict.fromkeys(paths))


def _parse_xml(path: Path) -> Element:
    """Parse GDAL's serialisation, which is well-formed whatever GDAL tolerated in the file."""
    from xml.etree import ElementTree

    with gdal.open_content(path, "VRT") as dataset:
        return ElementTree.fromstring(dataset.tags(ns="xml:VRT")["xml:VRT"])


def _describe_colours(dataset: Any, roles: list[str], dtype: np.dtype) -> Raster:
    palette = (
        np.array([*dataset.colormap(1).values()], np.uint8) if "palette" in roles[:1] else None
    )
    is_rgb = roles[:3] == ["red", "green", "blue"]
    samples = np.empty((0, 0, dataset.count), dtype)
    return Raster(samples, "rgb" if is_rgb else "bands", palette=palette)


def _get_chunk_shape(path: Path, width: int) -> Shape:
    """Return whole rows if the VRT says that a source is stored in wide strips."""
    for source in _parse_xml(path).iter("SourceProperties"):
        source_width = source.get("RasterXSize", "0")
        if source.get("BlockXSize") == source_width and int(source_width) > CHUNK_SHAPE[1]:
            return 1, width
    return CHUNK_SHAPE
