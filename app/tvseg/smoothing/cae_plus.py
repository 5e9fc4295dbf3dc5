"""An autoencoder that removes noise and JPEG artefacts, and preserves edges.

Median filters then attenuate texture that is coarser than the network can remove.
"""

import numpy as np
from pydantic import Field

from tvseg.core.arrays import Planes
from tvseg.core.onnx import IMAGE_SPEC, get_session
from tvseg.core.planar_image import PlanarImage
from tvseg.core.tiles import Tiling
from tvseg.smoothing.learned import run_network, smooth_tiles
from tvseg.smoothing.smoother import LearnedParams, Smoother
from tvseg.smoothing.texture import MEDIAN_RADIUS, attenuate_texture

NETWORK_RADIUS = 42
TILING = Tiling(size=512, halo=NETWORK_RADIUS + MEDIAN_RADIUS, stride=4)
MIN_NETWORK_STRENGTH, MAX_NETWORK_STRENGTH = 0.25, 1
"""The range that the network is trained on. Below it, the output is blended with the input."""

MEDIAN_FRACTIONS = {0.5: 0, 1: 0.12, 2: 0.5, 4: 0.75}
"""By strength. On BSDS500 `train`, 0.12 keeps edges sharper than `cae`, and 0.5 segments best."""


class CaePlusParams(LearnedParams):
    strength: float = Field(
        2,
        ge=0,
        le=max(MEDIAN_FRACTIONS),
        description="Larger values flatten more texture. Noise is removed from 0.25 up.",
    )


def smooth_cae_plus(image: PlanarImage, params: CaePlusParams) -> Planes:
    name = params.get_model_name("cae_plus")
    session = get_session(name, picture=IMAGE_SPEC, strength="float[1,1,1,1]")
    clipped_strength = np.clip(params.strength, MIN_NETWORK_STRENGTH, MAX_NETWORK_STRENGTH)
    strength = np.full((1, 1, 1, 1), clipped_strength, np.float32)
    network_fraction = min(1, params.strength / MIN_NETWORK_STRENGTH)
    median_fraction = float(
        np.interp(params.strength, list(MEDIAN_FRACTIONS), list(MEDIAN_FRACTIONS.values()))
    )

    def smooth(planes: Planes) -> Planes:
        planes = run_network(session, planes, network_fraction, strength=strength)
        if median_fraction:
            attenuate_texture(planes, median_fraction)
        return planes

    return smooth_tiles(image, TILING, smooth)


CAE_PLUS = Smoother(
    "Removes noise and JPEG artefacts, fades texture, and keeps edges.",
    CaePlusParams,
    smooth_cae_plus,
    lambda _: 0.13,
    bytes_per_tile_pixel=250,
    models=("cae_plus",),
    get_halo=lambda _: TILING.halo,
)
