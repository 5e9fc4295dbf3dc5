"""The declaration of a smoother."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import Field

from tvseg.core.arrays import Planes
from tvseg.core.params import Params
from tvseg.core.planar_image import PlanarImage

MODEL_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"


class LearnedParams(Params):
    """The options of every smoother that runs a network."""

    model: str | None = Field(
        None,
        pattern=MODEL_NAME_PATTERN,
        description="One of your own trained models: the name of a subdirectory of "
        "TVSEG_MODEL_DIR.",
    )

    def get_model_name(self, network: str) -> str:
        """Return the name under which the model store has the selected weights of `network`."""
        return f"{self.model}/{network}" if self.model else network


@dataclass(frozen=True)
class Smoother:
    summary: str
    params: type[Params]

    run: Callable[[PlanarImage, Any], Planes]
    """Returns planes of the same shape as the image's, which it does not modify."""

    microseconds_per_pixel: Callable[[Any], float] = lambda _: 0.01
    """The time on one core with these options, on a large RGB image, for admission control."""

    models: tuple[str, ...] = ()
    """The networks that `run` may load. If there are any, `params` extends `LearnedParams`."""

    method_defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By method name, the option values that replace the method's defaults after this smoother."""

    bytes_per_tile_pixel: int = 0
    """The peak memory of a network's activations on one tile, for admission control."""

    get_halo: Callable[[Any], int] = lambda _: 192
    """The distance in pixels beyond which the image has next to no effect on a pixel."""

    fade_width: int = 0
    """The pixels of that halo over which tiles are cross-faded, if the effect can be visible."""

    select_for_tiles: Callable[[Iterable[PlanarImage], Any], tuple[str, Params]] | None = None
    """If `run` adapts to its image: the smoother and options for all tiles, given some windows."""

    def apply(self, image: PlanarImage, params: Any) -> PlanarImage:
        return replace(image, planes=self.run(image, params))

    def get_model_names(self, params: Any) -> list[str]:
        """Return the names of the models that `run` may load with the options `params`."""
        return [params.get_model_name(network) for network in self.models]
