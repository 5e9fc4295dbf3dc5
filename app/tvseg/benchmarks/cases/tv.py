"""`tv` at strength 0.1, per channel. Both implementations take and return float32 planes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from tvseg.benchmarks.cases.case import Baseline, BenchmarkCase, Metrics, Sample
from tvseg.core.arrays import Planes
from tvseg.core.planar_image import PlanarImage
from tvseg.smoothing.tv import TVParams, smooth_tv

STRENGTH = 0.1
COARSE_GAP = 0.15
"""The gap overstates the excess energy: this one still ends below scikit-image's energy."""


def _convert_to_planes(sample: Sample) -> Planes:
    return np.divide(sample.rgb.transpose(2, 0, 1), 255, dtype=np.float32, order="C")


def _prepare_ours(sample: Sample, **options: float) -> Callable[[], Planes]:
    image = PlanarImage(_convert_to_planes(sample))
    params = TVParams.model_validate({"strength": STRENGTH, "coupling": "channel"} | options)
    return lambda: smooth_tv(image, params)


def _prepare_scikit_image(sample: Sample) -> Callable[[], Planes]:
    from skimage.restoration import denoise_tv_chambolle

    planes = _convert_to_planes(sample)
    return lambda: denoise_tv_chambolle(planes, STRENGTH, channel_axis=0)


def _compute_energy(sample: Sample, u: Planes) -> Metrics:
    dy, dx = np.diff(u, axis=1, append=u[:, -1:]), np.diff(u, axis=2, append=u[:, :, -1:])
    energy = np.square(u - _convert_to_planes(sample)) / 2 + STRENGTH * np.hypot(dy, dx)
    return {"energy": float(energy.sum(dtype=np.float64))}


TV = BenchmarkCase(
    _prepare_ours, (Baseline("scikit-image", _prepare_scikit_image),), _compute_energy
)
TV_COARSE = replace(TV, ours=partial(_prepare_ours, gap=COARSE_GAP))
