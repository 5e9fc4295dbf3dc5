"""The convolutional autoencoder of Wang, Yang and Liao (2017)."""

from collections.abc import Sequence

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from tvseg.core.arrays import Array
from tvseg_train.crops import stack_batch
from tvseg_train.losses import (
    compute_noise_bias_loss,
    compute_pattern_bias_loss,
    compute_relu_crossing_loss,
    compute_sobel_variation,
    compute_squared_error,
)
from tvseg_train.network import Forward, Network
from tvseg_train.recipes import Stage

KERNEL_COUNT = 16
PADDING = 3
"""The pixels that the layers consume on each side. They replicate the border: zeros darken it."""

COLOUR_KERNEL_COUNT = 6
CORNER_COLOURS = torch.cartesian_prod(*[torch.tensor([-0.05, 1.05])] * 3)[..., None, None]
"""The vertices of a cube that encloses all RGB colours, as eight images of one pixel."""

NOISE_BIAS_WEIGHT, PATTERN_BIAS_WEIGHT = 30, 15


class Cae(Network):
    """Convolution, batch norm, ReLU, max pool, unpooling by repetition, transposed convolution."""

    name = "cae"

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Conv2d(3, KERNEL_COUNT, 3)
        self.norm = nn.BatchNorm2d(KERNEL_COUNT)
        self.decoder = nn.ConvTranspose2d(KERNEL_COUNT, 3, 3, padding=2)
        for layer in (self.encoder, self.decoder):
            nn.init.xavier_normal_(layer.weight)

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape[2:]
        features = self.norm(self.encoder(_pad_image(image))).relu()
        unpooled = functional.interpolate(functional.max_pool2d(features, 2), scale_factor=2)
        return self.decoder(unpooled)[:, :, 1 : height + 1, 1 : width + 1]

    @staticmethod
    def compute_loss(
        forward: Forward, crops: Sequence[Array], stage: Stage, rng: Generator
    ) -> Tensor:
        images = stack_batch(crops)
        output = forward(images)
        variation = compute_sobel_variation(output)
        return compute_squared_error(output, images) + stage.tv_weight * variation

    def compute_penalty(self, stage: Stage) -> Tensor | float:
        """Penalise a colour cast.

        If ReLU is linear on flat colours, preserving `CORNER_COLOURS` preserves all of them.
        """
        if not stage.cast_weight:
            return 0
        corner_error = (self(CORNER_COLOURS) - CORNER_COLOURS).abs().mean()
        preactivations = self.norm(self.encoder(CORNER_COLOURS.expand(-1, -1, 3, 3)))
        crossing_loss = compute_relu_crossing_loss(preactivations)
        noise_bias = NOISE_BIAS_WEIGHT * compute_noise_bias_loss(self)
        pattern_bias = PATTERN_BIAS_WEIGHT * compute_pattern_bias_loss(self)
        return stage.cast_weight * (corner_error + crossing_loss + noise_bias + pattern_bias)

    @torch.no_grad()
    def initialise_weights(self) -> None:
        """Bias a few kernels into ReLU's linear range for colour, and give the rest a zero mean."""
        self.norm.bias[:COLOUR_KERNEL_COUNT] = 3
        edge_kernels = self.encoder.weight[COLOUR_KERNEL_COUNT:]
        edge_kernels -= edge_kernels.mean((2, 3), keepdim=True)
        self.decoder.weight.mul_(0.1)

    def optimise_for_export(self) -> nn.Module:
        return FoldedCae(self)


class FoldedCae(nn.Module):
    """The same function as `Cae`, with fewer operations, in layouts that ONNX Runtime runs fast.

    Batch norm is fused into the convolution. That reads the rows of the three planes interleaved,
    as one channel, and so takes one pass over its output instead of three. A 2x2 output block that
    straddles four pooled cells depends on those alone, so unpooling and the transposed convolution
    become one 2x2 convolution at half resolution, with three channels per pixel of the block.
    """

    def __init__(self, cae: Cae) -> None:
        super().__init__()
        fused = fuse_conv_bn_eval(cae.encoder, cae.norm)
        self.encoder = nn.Conv2d(1, KERNEL_COUNT, (3 * 3, 3), stride=(3, 1))
        self.encoder.weight = nn.Parameter(_interleave_rows(fused.weight.detach()))
        self.encoder.bias = fused.bias
        self.decoder = nn.Conv2d(KERNEL_COUNT, 3 * 4, 2)
        taps = cae.decoder.weight.detach().flip(2, 3)
        # [pixel of the block, pooled cell, tap]: 1 where that tap of that pixel reads that cell.
        incidence = torch.tensor([[[1.0, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 1]]])
        folded = torch.einsum("kcij,pyi,qxj->cpqkyx", taps, incidence, incidence)
        self.decoder.weight = nn.Parameter(folded.reshape(3 * 4, KERNEL_COUNT, 2, 2))
        self.decoder.bias = nn.Parameter(cae.state_dict()["decoder.bias"].repeat_interleave(4))

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape[2:]
        features = self.encoder(_interleave_rows(_pad_image(image))).relu()
        output = _shuffle_pixels(self.decoder(functional.max_pool2d(features, 2)))
        return output[:, :, 1 : height + 1, 1 : width + 1]


def _interleave_rows(planes: Tensor) -> Tensor:
    """Map (batch, channels, height, width) to (batch, 1, height * channels, width)."""
    return planes.transpose(1, 2).reshape(planes.shape[0], 1, -1, planes.shape[3])


def _shuffle_pixels(blocks: Tensor) -> Tensor:
    """`pixel_shuffle` by 2, as two moves of one axis, which ONNX Runtime runs faster."""
    height, width = blocks.shape[2:]
    rows = blocks.reshape(-1, 2, height * width).transpose(1, 2).reshape(-1, 2, height, 2 * width)
    return rows.transpose(1, 2).reshape(-1, 3, 2 * height, 2 * width)


def _pad_image(image: Tensor) -> Tensor:
    return functional.pad(image, (PADDING,) * 4, "replicate")
