"""Detecting the format of a file from its content, and opening a page with the format's reader."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tvseg.errors import BadFile, BadOption, TooLarge, TvsegError, UnsupportedFormat
from tvseg.imaging.orientation import apply_orientation
from tvseg.imaging.raster import (
    Content,
    PageHeader,
    PageSelection,
    Raster,
    Source,
    WindowReader,
    load_content,
    read_prefix,
)
from tvseg.imaging.readers import (
    czi,
    heif,
    jpeg,
    jpeg_2000,
    jpeg_xl,
    lif,
    nd2,
    npy,
    pillow,
    png,
    tiff,
    vrt,
)
from tvseg.imaging.readers.sidecars import apply_sidecars
from tvseg.imaging.sizes import check_limits, check_overview


@dataclass(frozen=True)
class Reader:
    signature: bytes
    """A regular expression for the start of a file."""

    open: Callable[[Any, PageSelection], PageHeader]
    """Takes the bytes of the file or, if `takes_path`, also its path."""

    takes_axes: bool = False
    takes_path: bool = False


READERS = {
    "JPEG": Reader(rb"\xff\xd8\xff", jpeg.open_jpeg),
    "PNG": Reader(rb"\x89PNG", png.open_png),
    # The 128-byte preamble of a DICOM file may start like a TIFF.
    "TIFF": Reader(
        rb"(?!.{128}DICM\x02\0)(II[*+]\0|MM\0[*+])",
        tiff.open_tiff,
        takes_axes=True,
        takes_path=True,
    ),
    "WebP": Reader(rb"RIFF....WEBP", pillow.open_webp),
    "AVIF": Reader(rb"....ftyp(avi[fs]|m[is]f1(....){1,8}?avi[fs])", heif.open_avif),
    "HEIC": Reader(rb"....ftyp(he[iv][cxms]|m[is]f1)", heif.open_heic),
    "JPEG 2000": Reader(
        rb"\0\0\0\x0cjP|\xff\x4f\xff\x51", jpeg_2000.open_jpeg_2000, takes_path=True
    ),
    "JPEG XL": Reader(rb"\0\0\0\x0cJXL|\xff\x0a", jpeg_xl.open_jpeg_xl),
    "GIF": Reader(rb"GIF8[79]a", pillow.open_gif),
    "BMP": Reader(rb"BM.{12}.\0\0\0", pillow.open_bmp),
    "PNM": Reader(rb"P[1-6f]\s", pillow.open_pnm),
    "CZI": Reader(rb"ZISRAWFILE", czi.open_czi),
    "ND2": Reader(rb"\xda\xce\xbe\x0a", nd2.open_nd2),
    "LIF": Reader(rb"\x70\0\0\0....\x2a", lif.open_lif),
    "NPY": Reader(rb"\x93NUMPY", npy.open_npy, takes_axes=True),
}
VRT_READER = Reader(b"", vrt.open_vrt, takes_path=True)
"""Not in `READERS`, since no content may select it."""

UNSUPPORTED_SIGNATURES = {
    "a VRT, which names other files and is read only from a local .vrt path": rb".*<VRTDataset",
    "DICOM": rb".{128}DICM",
    "NIfTI": rb".{344}n[+i]1\0|....n[+i]2\0",
    "a PDF document": rb"%PDF",
    "PostScript or EPS": rb"%!|\xc5\xd0\xd3\xc6",
    "SVG, HTML or XML text": rb"(\xef\xbb\xbf)?\s*<",
    "a ZIP or NPZ archive": rb"PK\x03\x04",
    "a gzip archive, such as a compressed NIfTI volume": rb"\x1f\x8b",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a MATLAB file, which is read only as a truth": rb"MATLAB",
    "a Photoshop document": rb"8BPS",
    "HDF5 or netCDF": rb"\x89HDF|CDF[\x01\x02\x05]",
    "a video or a camera's raw file": rb"....ftyp",
    "a Git LFS pointer, without the image itself": rb"version https://git-lfs",
}
SIGNATURE_LENGTH = 512


def open_page(
    source: Source,
    page: int = 1,
    axes: str | None = None,
    overview: int = 0,
    sidecars: Mapping[str, bytes] | None = None,
    is_tiled: bool = False,
) -> PageHeader:
    """Return the header of a page that is within the limits. Its `decode` also orients.

    `page`, `axes` and `overview` are the options of those names. If `is_tiled`, the caller reads
    only windows of a page that has them, so that page may be larger.
    """
    if isinstance(source, PageHeader):
        return source
    selection = PageSelection(page, axes, overview)
    if isinstance(source, bytes | Path):
        header = _open_file(source, selection)
        check_page_limits(header, is_tiled)
    else:
        header = npy.open_array(source, selection)
    check_overview(overview, len(header.level_shapes[1:]))
    translate_errors = translate_decode_errors(header.format)

    def georeference(raster: Raster) -> Raster:
        shape = header.height, header.width
        full_shape = header.level_shapes[0] if overview else shape
        return apply_sidecars(raster, sidecars, shape, full_shape) if sidecars else raster

    def decode_oriented(decode: Callable[[], Raster]) -> Raster:
        return apply_orientation(georeference(translate_errors(decode)()))

    def open_windows(open_reader: Callable[[], WindowReader]) -> WindowReader:
        reader = translate_errors(open_reader)()
        return WindowReader(
            translate_errors(reader.read),
            lambda samples: georeference(translate_errors(reader.interpret)(samples)),
            reader.chunk_shape,
        )

    return replace(
        header,
        decode=partial(decode_oriented, header.decode),
        stack=[partial(decode_oriented, decode) for decode in header.stack],
        open_windows=partial(open_windows, header.open_windows) if header.open_windows else None,
    )


def _open_file(content: Content, selection: PageSelection) -> PageHeader:
    name = detect_format(content)
    reader, axes = _get_reader(name), selection.axes
    if not (reader.takes_axes or (axes or "YX").upper() in ("YX", "YXC", "YXS")):
        raise BadOption(f"axes={axes} applies to TIFF, NPY and arrays, not to a {name} file.")
    content = content if reader.takes_path else load_content(content)
    with translate_decode_errors(name):
        return reader.open(content, selection)


def has_windowed_format(source: Source) -> bool:
    """Return whether `source` is a file whose reader can decode only the parts that are needed."""
    with suppress(TvsegError):
        return isinstance(source, bytes | Path) and _get_reader(detect_format(source)).takes_path
    return False


def _get_reader(format_name: str) -> Reader:
    return VRT_READER if format_name == "VRT" else READERS[format_name]


def detect_format(content: Content) -> str:
    """Return the key in `READERS` for a file, or "VRT"."""
    if not (start := read_prefix(content, SIGNATURE_LENGTH)):
        raise BadFile("The file is empty. Send an image.")
    if vrt.is_vrt(content):
        return "VRT"
    for name, reader in READERS.items():
        if re.match(reader.signature, start, re.DOTALL):
            return name
    descriptions = (
        description
        for description, signature in UNSUPPORTED_SIGNATURES.items()
        if re.match(signature, start, re.DOTALL)
    )
    raise UnsupportedFormat(
        f"The file is {next(descriptions, 'not an image of a known format')}. "
        f"Send one of: {', '.join(READERS)}."
    )


@contextmanager
def translate_decode_errors(format_name: str) -> Iterator[None]:
    """Raise `BadFile` for the many types of exception that decoders raise on a corrupt file."""
    try:
        yield
    except TvsegError, MemoryError:
        raise
    except Exception as error:
        from PIL.Image import DecompressionBombError

        if isinstance(error, DecompressionBombError):  # Pillow's limit, on a frame of an animation.
            raise TooLarge(f"The {format_name} file is too large: {error}") from error
        # rasterio says only "Read failed", and chains GDAL's message.
        message = str(error.__cause__ or error if isinstance(error, OSError) else error)
        cause = " ".join(message.split())[:200].rstrip(".") or type(error).__name__
        raise BadFile(
            f"The {format_name} file is corrupt or truncated ({cause}). Save or copy it again."
        ) from error


def check_page_limits(header: PageHeader, is_tiled: bool) -> None:
    """Reject a page over the limits, and name its largest overview within them."""
    try:
        is_tiled = is_tiled and header.open_windows is not None
        check_limits(header.height, header.width, header.sample_count, is_tiled)
    except TooLarge as error:
        for overview, (height, width) in enumerate(header.level_shapes):
            with suppress(TooLarge):
                check_limits(height, width, header.sample_count)
                error.args = (f"{error} Or use overview={overview}, which is {width}x{height}.",)
                break
        raise
