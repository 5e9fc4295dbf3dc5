"""What a file says about its pixels, beyond their values. Plain data, so that it pickles."""

from dataclasses import dataclass, field

Chunk = tuple[bytes, bytes]
"""The type and the data of a PNG chunk."""


@dataclass(frozen=True)
class Georeference:
    """The position of an image on a map. Pixel (0, 0) is its top left corner."""

    crs: str | None = None
    """The coordinate reference system of `transform` or `gcps`, as WKT."""

    transform: tuple[float, ...] | None = None
    """The six coefficients from (column, row) to (x, y), in the order of `rasterio.Affine`."""

    gcps: tuple[tuple[float, ...], ...] = ()
    """Ground control points: (row, column, x, y, z)."""

    rpcs: dict[str, str] | None = None
    """Rational polynomial coefficients, as in GDAL's RPC metadata domain."""


@dataclass(frozen=True)
class PixelSpacing:
    """The distance between the centres of adjacent pixels."""

    x: float
    y: float

    unit: str
    """As tifffile spells it, such as micrometer, inch or meter."""

    z: float | None = None
    """The distance between the slices of a stack."""

    varies: bool = False
    """Whether `x` and `y` hold only at the centre of a map, as in degrees or in Web Mercator."""


@dataclass(frozen=True)
class BandMetadata:
    """A stored value stands for `value * scale + offset`, in `unit`."""

    name: str | None = None
    unit: str | None = None
    scale: float = 1.0
    offset: float = 0.0

    tags: dict[str, str] = field(default_factory=dict)
    """GDAL's metadata items, such as the wavelength."""


@dataclass(frozen=True)
class ImageMetadata:
    georeference: Georeference | None = None
    spacing: PixelSpacing | None = None

    bands: tuple[BandMetadata, ...] = ()
    """One entry for each band, or none if the file describes no band."""

    page_axes: dict[str, int] = field(default_factory=dict)
    """The sizes of the axes that the pages of this stack span, slowest first: {"T": 2, "Z": 5}."""

    axes: str = ""
    """The order of all axes of a TIFF, such as TZCYX."""

    frame_interval: float | None = None
    """The seconds between the time points of a stack."""

    tags: dict[str, str] = field(default_factory=dict)
    """GDAL's metadata items."""

    is_slide: bool = False
    """Whether the file is a whole-slide image."""

    white_is_zero: bool = False
    """Whether a viewer shows the values inverted."""

    icc_profile: bytes | None = None
    """The colour space of the pixels, if they were not converted to sRGB."""

    png_chunks: tuple[Chunk, ...] = ()
    """The gamma and other colour chunks of a PNG, which are not applied to the pixels."""

    @property
    def is_map_or_slide(self) -> bool:
        return self.georeference is not None or self.is_slide

    def get_geometry(self) -> ImageMetadata:
        """Return the part that also holds for a label map of the image."""
        tags = {key: value for key, value in self.tags.items() if key == "AREA_OR_POINT"}
        return ImageMetadata(self.georeference, self.spacing, tags=tags)
