"""A decoded image, and its segmentation."""

from dataclasses import dataclass, field

from tvseg.core.arrays import Array, Floats, Labels, Mask, Shape
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.metadata import BandMetadata, ImageMetadata


@dataclass(frozen=True)
class Scaling:
    """The value of each band that is normalised to 0 (`low`) and to 1 (`high`)."""

    low: Array
    high: Array

    from_8_bit: Array
    """Whether each band holds 8-bit values that were converted to a wider dtype."""

    def get_range(self, band: int) -> tuple[float, float]:
        return float(self.low[band]), float(self.high[band])


@dataclass(frozen=True)
class DecodedImage:
    pixels: Array
    """(height, width, bands): oriented, without alpha, in the file's own dtype and units."""

    colour: bool = False
    """Whether the first three bands are red, green and blue."""

    valid: Mask | None = None
    """False where transparent, NaN, nodata or masked. None if every pixel is valid."""

    scaling: Scaling | None = None
    """None for uint8 pixels that range from 0 to 255."""

    alpha: Array | None = None
    """(height, width), of the dtype of `pixels`."""

    nodata: float | None = None

    metadata: ImageMetadata = field(default_factory=ImageMetadata)
    """Its `bands` describe those of `pixels`."""

    band_numbers: tuple[int, ...] | None = None
    """The numbers of the bands in the file, from 1, if `bands` selected some."""

    source_pixels: Array | None = None
    """All bands before selection and ICC conversion. None if they are `pixels`."""

    source_bands: tuple[BandMetadata, ...] = ()
    """The metadata of all bands before selection, if the file has any."""

    depth: Floats | None = None
    """(height, width): the depth upload, normalised and weighted."""

    markers: Labels | None = None
    name: str = "image"
    page: int = 1
    page_count: int = 1

    full_shape: Shape | None = None
    """The shape of the full-resolution level, if `pixels` are an overview."""

    report: dict[str, str] = field(default_factory=dict)
    """How the file was read, for the X-Image-* headers."""

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def numbered_bands(self) -> tuple[int, ...]:
        return self.band_numbers or tuple(range(1, self.pixels.shape[2] + 1))

    def get_page_position(self) -> dict[str, int]:
        """Return the index of the page on each of `metadata.page_axes`, from 0."""
        position, remainder = {}, self.page - 1
        for axis, size in reversed(self.metadata.page_axes.items()):
            remainder, position[axis] = divmod(remainder, size)
        return position

    @property
    def measured_pixels(self) -> Array:
        """The selected bands in the file's own values, before any ICC conversion."""
        if self.source_pixels is None:
            return self.pixels
        if self.band_numbers is None:
            return self.source_pixels
        return self.source_pixels.take([number - 1 for number in self.band_numbers], axis=2)


@dataclass(frozen=True)
class Segmentation:
    image: DecodedImage
    labels: Labels
    count: int
    hierarchy: Hierarchy

    timings_ms: dict[str, float] = field(default_factory=dict)
    """The time of each stage that produced it."""
