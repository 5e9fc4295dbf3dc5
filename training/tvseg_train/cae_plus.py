"""`cae_plus`: a denoising autoencoder with skip connections that preserves edges.

It predicts a residual for each pixel and a conductance between neighbouring 2x2 blocks. A few
steps of diffusion with that conductance flatten regions wider than the receptive field.
"""

from collections.abc import Sequence

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from tvseg.core.arrays import Array
from tvseg.smoothing.cae_plus import MAX_NETWORK_STRENGTH, MIN_NETWORK_STRENGTH
from tvseg_train.crops import stack_batch
from tvseg_train.degradation import degrade_randomly
from tvseg_train.losses import compute_colour_error, compute_concave_variation
from tvseg_train.network import Forward, Network
from tvseg_train.recipes import Stage

CHANNEL_COUNT = 32
STRIDE = 4
GAIN = 8
"""Scales the differences between neighbouring pixels to about 1, and the residual back."""

INITIAL_CONDUCTANCE_LOGIT = 3
DIFFUSION_STEPS = 4
ROW_AXIS, COLUMN_AXIS = 2, 3


class CaePlus(Network):
    """Has zero-mean input kernels and maps zero to zero, so it preserves every flat colour.

    `strength` divides the image and multiplies the residual, like the weight of TV denoising.
    """

    name = "cae_plus"

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Conv2d(3, CHANNEL_COUNT, 4, stride=2, bias=False)
        self.context = nn.Sequential(
            ThresholdConv(2, stride=2),
            ThresholdConv(3),
            nn.Conv2d(CHANNEL_COUNT, CHANNEL_COUNT, 1, bias=False),
            nn.Upsample(scale_factor=2),
        )
        self.refinement = ThresholdConv(1)
        # Its blocks are offset by one pixel from the encoder's, so they cover the padding too.
        self.decoder = nn.Conv2d(CHANNEL_COUNT, 3 * 4 + 2, 2, padding=1, bias=False)
        nn.init.zeros_(self.decoder.weight)

    def forward(self, image: Tensor, strength: Tensor) -> Tensor:
        height, width = image.shape[2:]
        padding = 1, 1 + -width % STRIDE, 1, 1 + -height % STRIDE
        scaled = functional.pad(image / strength, padding, "replicate")
        detail, logits = self._run_autoencoder(scaled).split([3 * 4, 2], 1)
        detail = detail.unflatten(1, (3, 4)) / GAIN
        conductance = (logits + INITIAL_CONDUCTANCE_LOGIT).sigmoid()
        blocks = functional.avg_pool2d(scaled, 2).contiguous() + detail.mean(2)
        diffused = _diffuse(blocks, conductance[:, :1], COLUMN_AXIS)
        diffused = _diffuse(diffused, conductance[:, 1:], ROW_AXIS)
        residual = (detail + (diffused - blocks)[:, :, None]).flatten(1, 2)
        residual = functional.pixel_shuffle(residual, 2)[:, :, 1 : 1 + height, 1 : 1 + width]
        return image + strength * residual

    def get_inputs(self, image: Tensor) -> dict[str, Tensor]:
        return super().get_inputs(image) | {"strength": torch.ones(1, 1, 1, 1)}

    @staticmethod
    def compute_loss(
        forward: Forward, crops: Sequence[Array], stage: Stage, rng: Generator
    ) -> Tensor:
        degraded = stack_batch([degrade_randomly(crop, rng) for crop in crops])
        strength_ratio = MAX_NETWORK_STRENGTH / MIN_NETWORK_STRENGTH
        strength = MIN_NETWORK_STRENGTH * strength_ratio ** torch.rand(len(crops), 1, 1, 1)
        output = forward(degraded, strength)
        error = compute_colour_error(output, stack_batch(crops)) / strength
        variation = strength * compute_concave_variation(output / strength)
        return error.mean() + stage.tv_weight * variation.mean()

    def _run_autoencoder(self, image: Tensor) -> Tensor:
        zero_mean_kernels = self.encoder.weight - self.encoder.weight.mean((2, 3), keepdim=True)
        features = functional.conv2d(image, GAIN * zero_mean_kernels, stride=2)
        features = features + self.context(features)
        return self.decoder(features + self.refinement(features)).contiguous()


class ThresholdConv(nn.Conv2d):
    """Convolution and ReLU with a non-positive bias, so that a zero input gives a zero output."""

    def __init__(self, size: int, stride: int = 1) -> None:
        super().__init__(CHANNEL_COUNT, CHANNEL_COUNT, size, stride, padding=(size - 1) // 2)
        nn.init.kaiming_normal_(self.weight, nonlinearity="linear")

    def forward(self, features: Tensor) -> Tensor:
        assert self.bias is not None
        return self._conv_forward(features, self.weight, -self.bias.abs()).relu()


def _diffuse(colours: Tensor, conductance: Tensor, axis: int) -> Tensor:
    """Exchange colour along `axis` at the distances 8, 4, 2 and 1.

    `conductance[i]` is that between i and i + 1. Over a longer distance, the values multiply.
    """
    conductances = [_shift_backward(_shift_forward(conductance, 1, axis), 1, axis)]  # 0 at the end.
    for step in range(DIFFUSION_STEPS - 1):
        conductances.append(conductances[-1] * _shift_backward(conductances[-1], 2**step, axis))
    for step in reversed(range(DIFFUSION_STEPS)):
        flux = (_shift_backward(colours, 2**step, axis) - colours) * (conductances[step] / 3)
        colours = colours + flux - _shift_forward(flux, 2**step, axis)
    return colours


def _shift_backward(values: Tensor, distance: int, axis: int) -> Tensor:
    """Return `values[i + distance]` at each index i along `axis`, and 0 past the end."""
    if axis == COLUMN_AXIS:
        return functional.pad(values, (0, distance))[..., distance:]
    return functional.pad(values, (0, 0, 0, distance))[..., distance:, :]


def _shift_forward(values: Tensor, distance: int, axis: int) -> Tensor:
    """Return `values[i - distance]` at each index i along `axis`, and 0 before the start."""
    if axis == COLUMN_AXIS:
        return functional.pad(values, (distance, 0))[..., :-distance]
    return functional.pad(values, (0, 0, distance, 0))[..., :-distance, :]
