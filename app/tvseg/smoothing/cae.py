"""The convolutional autoencoder with a total-variation loss (Wang, Yang and Liao 2017)."""

from math import ceil

from pydantic import Field

from tvseg.core.arrays import Planes
from tvseg.core.onnx import IMAGE_SPEC, get_session
from tvseg.core.planar_image import PlanarImage
from tvseg.core.tiles import Tiling
from tvseg.smoothing.learned import run_network, smooth_tiles
from tvseg.smoothing.smoother import LearnedParams, Smoother

TILE_SIZE = 248  # The feature maps of such a tile fit in the CPU's cache.
HALO_PER_PASS = 4


class CaeParams(LearnedParams):
    strength: float = Field(
        1, ge=0, le=10, description="Passes through the network. A fraction blends the last one in."
    )


def smooth_cae(image: PlanarImage, params: CaeParams) -> Planes:
    session = get_session(params.get_model_name("cae"), picture=IMAGE_SPEC)
    pass_count = ceil(params.strength)

    def smooth(planes: Planes) -> Planes:
        for index in range(pass_count):
            planes = run_network(session, planes, min(1, params.strength - index))
        return planes

    return smooth_tiles(image, Tiling(TILE_SIZE, HALO_PER_PASS * pass_count, stride=2), smooth)


CAE = Smoother(
    "Wang, Yang and Liao's autoencoder, trained with a total-variation loss.",
    CaeParams,
    smooth_cae,
    lambda params: 0.025 * ceil(params.strength),
    bytes_per_tile_pixel=35,
    models=("cae",),
    get_halo=lambda params: HALO_PER_PASS * ceil(params.strength),
)
