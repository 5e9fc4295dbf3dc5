"""A small U-Net (Ronneberger et al. 2015) that runs at half of the input's resolution."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

BATCH_NORM_MOMENTUM = 0.02
"""Batches are small, so the running statistics must average many."""


class UNet(nn.Module):
    """Level k, from 1, has `widths[k - 1]` channels at 1/2^k of the resolution.

    Its encoder has `extra_layer_counts[k - 1]` layers after the one that downsamples. The height
    and the width of the input must be multiples of 2 ** len(widths).
    """

    def __init__(
        self, inputs: int, outputs: int, widths: Sequence[int], extra_layer_counts: Sequence[int]
    ) -> None:
        super().__init__()
        self.encoders = build_encoders(inputs, widths, extra_layer_counts)
        self.projections = nn.ModuleList(
            nn.Conv2d(coarse, fine, 1, bias=False) for fine, coarse in pairwise(widths)
        )
        self.decoders = nn.ModuleList(_build_layer(width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 4 * outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for encoder in self.encoders:
            features = encoder(features)
            skips.append(features)
        for index in reversed(range(len(self.decoders))):
            upsampled = functional.interpolate(self.projections[index](features), scale_factor=2)
            features = self.decoders[index](skips[index] + upsampled)
        return functional.pixel_shuffle(self.head(features), 2)


def build_encoders(
    inputs: int, widths: Sequence[int], extra_layer_counts: Sequence[int]
) -> nn.ModuleList:
    """Return the levels of the contracting half of `UNet`. Each halves the resolution."""
    levels = zip(pairwise((inputs, *widths)), extra_layer_counts, strict=True)
    return nn.ModuleList(
        nn.Sequential(
            _build_layer(previous, width, 3 if index else 4, stride=2),
            *(_build_layer(width, width) for _ in range(count)),
        )
        for index, ((previous, width), count) in enumerate(levels)
    )


def _build_layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding=1, bias=False),
        nn.BatchNorm2d(outputs, momentum=BATCH_NORM_MOMENTUM),
        nn.ReLU(inplace=True),
    )
