"""The files beside an image that georeference it: a world file, a .prj file and GDAL's .aux.xml.

Only their text is parsed. GDAL never sees them, since an .aux.xml can refer to other files.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tvseg.core.arrays import Shape
from tvseg.core.georeferencing import compute_spacing
from tvseg.core.metadata import Georeference
from tvseg.errors import BadFile
from tvseg.imaging.raster import Raster


def find_sidecars(path: Path) -> dict[str, Path]:
    """Return the sidecars of the image at `path`, under the keys "world", "prj" and "aux"."""
    stem, suffix = os.path.splitext(path)
    candidates = {
        "world": [(stem, f".{suffix[1:2]}{suffix[-1:]}w"), (stem, f"{suffix}w"), (stem, ".wld")],
        "prj": [(stem, ".prj")],
        "aux": [(stem + suffix, ".aux.xml")],
    }
    sidecars: dict[str, Path] = {}
    for kind, names in candidates.items():
        for base, ending in names:
            for candidate in base + ending.lower(), base + ending.upper():
                if os.path.isfile(candidate):
                    sidecars.setdefault(kind, Path(candidate))
    return sidecars


def read_sidecars(path: Path) -> dict[str, bytes]:
    return {kind: sidecar.read_bytes() for kind, sidecar in find_sidecars(path).items()}


def apply_sidecars(
    raster: Raster, sidecars: Mapping[str, bytes], shape: Shape, full_shape: Shape
) -> Raster:
    """Georeference `raster`, of a page of `shape`, which may be an overview of `full_shape`.

    As in GDAL, the .aux.xml takes precedence over the file's own tags, and those over the rest.
    """
    from xml.etree import ElementTree

    import affine
    import rasterio

    own = raster.metadata.georeference or Georeference()
    texts = {kind: content.decode("utf-8-sig", "replace") for kind, content in sidecars.items()}
    try:
        aux = ElementTree.fromstring(texts.get("aux", "<PAMDataset/>"))
        transform = None
        if coefficients := aux.findtext("GeoTransform"):
            transform = affine.Affine.from_gdal(*map(float, coefficients.split(",")))
        elif "world" in texts and not (own.transform or own.gcps):
            transform = affine.loadsw(texts["world"].replace(",", "."))
        if wkt := aux.findtext("SRS") or (not own.crs and texts.get("prj", "").strip()):
            with rasterio.Env():
                own = replace(own, crs=rasterio.CRS.from_wkt(wkt).to_wkt())
    except (ValueError, TypeError, SyntaxError) as error:
        raise BadFile(
            f"The world file, .prj or .aux.xml beside the image cannot be parsed ({error}). "
            "Correct or remove it."
        ) from error
    if transform is not None:
        transform @= affine.Affine.scale(full_shape[1] / shape[1], full_shape[0] / shape[0])
        own = replace(own, transform=tuple(transform)[:6])
    if not (own.transform or own.gcps):
        return raster
    metadata = replace(raster.metadata, georeference=own, spacing=compute_spacing(own, shape))
    return replace(raster, metadata=metadata)
