"""Every smoother, by name."""

from collections.abc import Callable, Mapping
from typing import Any

from tvseg.core.arrays import Floats
from tvseg.core.image_stack import PlanarVolume
from tvseg.core.lazy_mapping import import_lazily
from tvseg.smoothing.smoother import Smoother

SMOOTHERS: Mapping[str, Smoother] = import_lazily(
    "tvseg.smoothing",
    {
        "none": "identity.IDENTITY",
        "cae": "cae.CAE",
        "cae_plus": "cae_plus.CAE_PLUS",
        "cae_structure": "cae_structure.CAE_STRUCTURE",
        "denoise": "denoise.DENOISE",
        "tv": "tv.TV",
        "gaussian": "gaussian.GAUSSIAN",
    },
)

VOLUME_SMOOTHERS: Mapping[str, Callable[[PlanarVolume, Any], Floats]] = import_lazily(
    "tvseg.smoothing",
    {
        "none": "identity.get_planes",
        "tv": "tv_volume.smooth_tv_volume",
        "gaussian": "gaussian.smooth_gaussian_volume",
    },
)
"""The smoothers that work under stack=volume, with the same options."""
