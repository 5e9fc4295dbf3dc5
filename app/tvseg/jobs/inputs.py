"""The input files of a job, named as the uploads of the HTTP API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from tvseg.imaging.raster import Content, load_content
from tvseg.imaging.readers.registry import has_windowed_format
from tvseg.imaging.readers.sidecars import read_sidecars
from tvseg.imaging.readers.vrt import is_vrt
from tvseg.imaging.uploads import Uploads

UPLOADS = {
    "image": "The image: JPEG, PNG, TIFF, WebP, AVIF, HEIC, JP2, JXL, GIF, BMP, PNM or NPY.",
    "mask": "An image of the same size. Pixels where it is 0 are masked.",
    "depth": "A depth map of the same size, used as an additional band.",
    "markers": "Seeds for method=watershed: a label map of the same size, 0 elsewhere.",
    "labels": "An existing label map: to score in place of segmenting an image, or to measure.",
    "truth": "Ground-truth label maps: any number of PNG, TIFF, NPY or BSDS .mat files.",
    "extra_bands": "The other band files of a scene: of the same area, at any resolution.",
}
REPEATABLE_UPLOADS = "truth", "extra_bands"
WINDOWED_UPLOADS = "image", "mask", "extra_bands"
MAX_LOADED_BYTES = 1 << 24
"""A larger local file among `WINDOWED_UPLOADS` is not loaded, if it can be read in parts."""

REPEATABLE_OPTION = "point"


@dataclass(frozen=True)
class InputFiles:
    contents: Mapping[str, Sequence[Content]]
    """The content of each file, by upload name."""

    name: str = "image"
    """The file name of the primary input."""

    sidecars: Mapping[str, bytes] = field(default_factory=dict)
    """The files beside the image that georeference it."""

    image_id: str | None = None
    cache_directory: Path | None = None
    """Where a server keeps the image between requests. If it has it, `contents` may be empty."""

    band_file_names: Sequence[str] = ()
    """The file name of each of `extra_bands`."""

    @property
    def loaded_bytes(self) -> int:
        files = chain(*self.contents.values())
        return sum(len(file) for file in files if not isinstance(file, Path))

    def get_content(self, upload: str) -> Content | None:
        return self.contents[upload][0] if upload in self.contents else None

    def load(self) -> InputFiles:
        """Return the files as bytes, for a worker that may be on another machine."""
        contents = {name: list(map(load_content, files)) for name, files in self.contents.items()}
        return replace(self, contents=contents)

    def to_uploads(self) -> Uploads:
        mask, depth, markers = map(self.get_content, ("mask", "depth", "markers"))
        bands = list(zip(self.band_file_names, self.contents.get("extra_bands", ()), strict=True))
        image = self.contents["image"][0]
        return Uploads(image, mask, depth, markers, self.name, self.sidecars, bands)


def read_input_files(paths: Mapping[str, list[Path]], name: str) -> InputFiles:
    paths = dict(paths)
    if "extra_bands" in paths:  # A shell glob may match the image too.
        image = paths["image"][0]
        paths["extra_bands"] = [path for path in paths["extra_bands"] if not path.samefile(image)]
    contents = {key: [read_content(key, path) for path in paths[key]] for key in paths}
    sidecars = read_sidecars(paths["image"][0]) if "image" in paths else {}
    band_file_names = [path.name for path in paths.get("extra_bands", ())]
    return InputFiles(contents, name, sidecars, band_file_names=band_file_names)


def read_content(upload: str, path: Path) -> Content:
    """Return the bytes of the file for `upload`, or `path` itself if it is read in parts."""
    is_large = path.stat().st_size > MAX_LOADED_BYTES
    if upload in WINDOWED_UPLOADS and (is_vrt(path) or (is_large and has_windowed_format(path))):
        return path
    return path.read_bytes()
