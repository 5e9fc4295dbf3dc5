"""The smoother `none`."""

from tvseg.core.arrays import Floats
from tvseg.core.image_stack import PlanarVolume
from tvseg.core.params import Params
from tvseg.core.planar_image import PlanarImage
from tvseg.smoothing.smoother import Smoother


def get_planes(image: PlanarImage | PlanarVolume, _: Params) -> Floats:
    return image.planes


IDENTITY = Smoother("No smoothing.", Params, get_planes, get_halo=lambda _: 0)
