"""The interface of a segmentation method."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from tvseg.core.arrays import Labels
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.params import Params
from tvseg.core.planar_image import PlanarImage

OutputKind = Literal["partition", "instances"]
"""A partition labels every valid pixel. Instances lie on a background, which has label 0."""

MinSize = Annotated[int, Field(ge=1, le=2**30, description="No region has fewer pixels.")]

AGGLOMERATION_MODELS = "cae_structure", "merge_weights"
"""What `regions` and `format=tree` need, with any method."""


class MethodParams(Params):
    """Options common to all methods. Postprocessing applies them, so `run` may ignore them."""

    regions: int | None = Field(None, ge=1, le=2**30, description="The exact number of regions.")
    min_size: MinSize = 1
    connected: bool = Field(
        True, description="False returns the method's clusters, which may be disconnected."
    )


@dataclass(frozen=True)
class Method:
    summary: str
    params: type[MethodParams]

    run: Callable[[PlanarImage, Any], Labels | Hierarchy]
    """Return positive cluster labels, in any order and with any gaps; or a hierarchy."""

    smoother: str
    """The name of the default smoother."""

    output: OutputKind = "partition"

    has_fixed_scale: bool = False
    """Whether maps, slides and jobs with `region_area` take the model in `maps/`, not `run`."""

    calibrate: Callable[[Iterable[PlanarImage], Any], MethodParams] | None = None
    """Return options under which `run` estimates nothing from its image, given some of the pages
    or tiles that will share them."""

    takes_markers: bool = False
    defaults_with_markers: Mapping[str, Any] = field(default_factory=dict)

    needs_component_labelling: bool = True
    """False if `run` returns a canonical label map when `connected` is set."""

    bytes_per_pixel: int = 70
    """Peak memory of a whole job on an RGB image, for admission."""

    bytes_per_tile_pixel: int = 0
    """Further memory for each pixel of the tile that a network is processing."""

    microseconds_per_pixel: float = 0.1
    """Time of the method on one core at its defaults, for admission."""

    get_relative_time: Callable[[Any], float] = lambda _: 1
    """Return the run time with the given options, relative to the defaults."""

    get_fixed_bytes: Callable[[Any], float] = lambda _: 0
    """Return the part of the memory that does not grow with the pixel count."""

    get_fixed_seconds: Callable[[Any], float] = lambda _: 0
    """Return the part of the run time that does not grow with the pixel count."""

    working_pixels: Callable[[Any], int] | None = None
    """Return the pixel count to which larger images are downsampled. None: full resolution."""

    region_count_steps: tuple[int, ...] = ()
    """The values of `regions` after which `working_pixels` grows."""

    models: tuple[str, ...] = AGGLOMERATION_MODELS
    """The names of all models that the method or its postprocessing may load."""

    get_install_hint: Callable[[], str | None] = lambda: None
    """Return installation instructions if a required model is missing."""
