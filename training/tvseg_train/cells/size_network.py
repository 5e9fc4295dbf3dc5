"""The network that estimates the polarity and the object size, for `instances` and `membranes`."""

from collections.abc import Sequence
from math import log2

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from tvseg.core.arrays import Array
from tvseg.segmentation.cells.probes import REFERENCE_DIAMETER, SIZE_MODEL, ProbeOutput
from tvseg_train.cells import instance_network, samples
from tvseg_train.cells.membrane_images import render_electron_micrograph, render_epithelium
from tvseg_train.cells.network import FEATURE_COUNT, CellNetwork, compute_features
from tvseg_train.cells.textures import sample_log_uniform
from tvseg_train.crops import stack_batch
from tvseg_train.network import Forward
from tvseg_train.recipes import Stage
from tvseg_train.unet import build_encoders

WIDTHS, EXTRA_LAYER_COUNTS = (8, 16, 32), (0, 1, 3)
STRIDE = 2 ** len(WIDTHS)

MEMBRANE_RENDERERS = render_electron_micrograph, render_epithelium
RENDERERS = *instance_network.RENDERERS, *MEMBRANE_RENDERERS
RENDERER_PROBABILITIES = 0.28, 0.24, 0.14, 0.04, 0.15, 0.15

DIAMETER_RANGE, MEASURABLE_RANGE = (3, 90), (4.5, 34)
"""In pixels. Outside the second range, the network must give no evidence."""

MAX_LOG_DIAMETER = 8
"""The base-2 logarithm of the diameter that is stored as 255."""

IS_DARK = -1
"""The last channel of a sample."""


class SizeNetwork(CellNetwork):
    """Gives the channels of `ProbeOutput` for `instances`, then those for `membranes`."""

    name, output_channels = SIZE_MODEL, 2 * len(ProbeOutput)
    output_axes = "rows", "columns"
    crops_per_image = 14

    def __init__(self) -> None:
        super().__init__()
        self.encoders = build_encoders(FEATURE_COUNT, WIDTHS, EXTRA_LAYER_COUNTS)
        self.head = nn.Conv2d(WIDTHS[-1], self.output_channels, 1)

    def forward(self, image: Tensor) -> Tensor:
        features = compute_features(image, STRIDE)
        for layer in *self.encoders, self.head:
            features = layer(features)
        return features

    @staticmethod
    def generate_sample(rng: Generator) -> Array:
        diameter = sample_log_uniform(rng, *DIAMETER_RANGE)
        render = RENDERERS[rng.choice(len(RENDERERS), p=RENDERER_PROBABILITIES)]
        image, labels = render(rng, diameter)
        targets = log2(diameter) / MAX_LOG_DIAMETER, render in MEMBRANE_RENDERERS, False
        return samples.encode_sample(rng, image, labels > 0, *targets)

    @classmethod
    def sample_crop(cls, images: Sequence[Array], size: int, rng: Generator) -> Array:
        """Return a crop of either polarity, with a seam as in a mosaic of windows."""
        crop = np.roll(super().sample_crop(images, size, rng), rng.integers(size), 0)
        if rng.random() < 0.5:
            crop[..., samples.RGB], crop[..., IS_DARK] = 1 - crop[..., samples.RGB], 1
        return crop

    @staticmethod
    def decode_output(image: Tensor, output: Tensor) -> Tensor:
        """Return the outputs for `instances` as colours."""
        return functional.interpolate(output[:, : len(ProbeOutput)].sigmoid(), image.shape[2:])

    @staticmethod
    def compute_loss(
        forward: Forward, crops: Sequence[Array], stage: Stage, rng: Generator
    ) -> Tensor:
        batch = stack_batch(crops)
        targets = functional.max_pool2d(batch[:, samples.TARGETS], STRIDE).split(1, 1)
        foreground, log_diameter, has_membranes, is_dark = targets
        for_instances, for_membranes = forward(batch[:, samples.RGB]).chunk(2, 1)
        bright, dark, octaves = torch.lerp(for_instances, for_membranes, has_membranes).split(1, 1)
        diameter, (low, high) = 2 ** (MAX_LOG_DIAMETER * log_diameter), MEASURABLE_RANGE
        evidence = foreground * ((low < diameter) & (diameter < high))
        expected = (diameter / REFERENCE_DIAMETER).log2()
        errors = functional.smooth_l1_loss(octaves, expected, reduction="none", beta=0.2)
        cross_entropy = functional.binary_cross_entropy_with_logits
        return (
            cross_entropy(bright, evidence * (1 - is_dark))
            + cross_entropy(dark, evidence * is_dark)
            # Beyond the range too, so that the estimates near its end are not biased.
            + (errors * foreground * (diameter < 1.5 * high)).mean()
        )
