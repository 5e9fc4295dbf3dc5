"""Gaussian blur: the baseline for the other smoothers."""

from math import ceil

from pydantic import Field

from tvseg.core.arrays import Planes
from tvseg.core.blur import SIGMAS_IN_RADIUS, blur_planes
from tvseg.core.image_stack import PlanarVolume
from tvseg.core.params import Params
from tvseg.core.planar_image import PlanarImage
from tvseg.smoothing.smoother import Smoother


class GaussianParams(Params):
    strength: float = Field(1.2, ge=0, le=50, description="Sigma, in pixels.")


def smooth_gaussian(image: PlanarImage, params: GaussianParams) -> Planes:
    return blur_planes(image.planes, params.strength)


def smooth_gaussian_volume(volume: PlanarVolume, params: GaussianParams) -> Planes:
    from scipy.ndimage import gaussian_filter

    planes, z_sigma = volume.planes, params.strength / volume.anisotropy
    blurred = blur_planes(planes.reshape(-1, *planes.shape[2:]), params.strength)
    return gaussian_filter(blurred.reshape(planes.shape), min(z_sigma, planes.shape[1]), axes=[1])


GAUSSIAN = Smoother(
    "Gaussian blur.",
    GaussianParams,
    smooth_gaussian,
    lambda params: 0.003 * params.strength,
    get_halo=lambda params: ceil(SIGMAS_IN_RADIUS * params.strength),
)
