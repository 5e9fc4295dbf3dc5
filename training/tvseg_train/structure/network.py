"""`cae_structure`: an autoencoder with skip connections that predicts objects."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from tvseg.core.arrays import Array
from tvseg.segmentation.merging.structure_network import EMBEDDING_SIZE, NETWORK, TILING
from tvseg.smoothing.cae_structure import flatten_objects
from tvseg_train.crops import stack_batch
from tvseg_train.images import ImageSet
from tvseg_train.network import Forward, Network
from tvseg_train.recipes import Recipe, Stage
from tvseg_train.structure.augmentation import add_random_noise, sample_labelled_crop
from tvseg_train.structure.scenes import BOUNDARY_CHANNEL, generate_scene_set
from tvseg_train.unet import UNet

WIDTHS = 16, 32, 48, 64
EXTRA_LAYER_COUNTS = 1, 1, 1, 2
"""At 1/2, 1/4, 1/8 and 1/16 of the input's resolution, where layers get cheaper."""

INPUT_OFFSET, INPUT_MEAN, INPUT_GAIN = 0.01, 0.62, 5
"""The network sees the square root of the image, which raises the contrast in shadows."""

INITIAL_LOGIT = -3
BOUNDARY_WEIGHT = 2
PAIR_STRIDE, PAIR_OFFSET_COUNT, PAIR_OFFSET_RANGE = 3, 6, (1, 16)
"""The embedding is compared between the pixels of a grid, at random offsets in grid steps."""

MIN_ODDS = 0.005
EPSILON = 1e-8
"""The square root has no gradient at 0."""


class CaeStructure(Network):
    """Outputs the logit of a boundary at each pixel, and then an embedding of its object."""

    name = NETWORK
    output_name, output_channels = "structure", 1 + EMBEDDING_SIZE

    def __init__(self) -> None:
        super().__init__()
        self.unet = UNet(3, self.output_channels, WIDTHS, EXTRA_LAYER_COUNTS)
        assert self.unet.head.bias is not None
        nn.init.zeros_(self.unet.head.bias)
        nn.init.constant_(self.unet.head.bias.view(self.output_channels, -1)[0], INITIAL_LOGIT)

    def forward(self, image: Tensor) -> Tensor:
        (height, width), stride = image.shape[2:], TILING.stride
        padded = functional.pad(image, (0, -width % stride, 0, -height % stride), "replicate")
        features = ((padded + INPUT_OFFSET).sqrt() - INPUT_MEAN) * INPUT_GAIN
        return self.unet(features)[:, :, :height, :width]

    @staticmethod
    def prepare_images(images: ImageSet, recipe: Recipe) -> ImageSet:
        return generate_scene_set(images, recipe)

    @staticmethod
    def sample_crop(images: Sequence[Array], size: int, rng: Generator) -> Array:
        return sample_labelled_crop(images, size, rng)

    @staticmethod
    def decode_output(image: Tensor, output: Tensor) -> Tensor:
        planes, prediction = (batch[0].contiguous().numpy() for batch in (image, output))
        return torch.from_numpy(flatten_objects(planes, prediction)[0])[None]

    @staticmethod
    def compute_loss(
        forward: Forward, crops: Sequence[Array], stage: Stage, rng: Generator
    ) -> Tensor:
        """Sum the boundary loss, the embedding's pair loss, and its TV within the regions."""
        output = forward(stack_batch([add_random_noise(crop[..., :3], rng) for crop in crops]))
        targets = stack_batch([crop[..., BOUNDARY_CHANNEL:] for crop in crops]).contiguous()
        boundaries, labels = targets[:, 0] / 255, targets[:, 1:, ::PAIR_STRIDE, ::PAIR_STRIDE]
        logits, embedding = output.split([1, EMBEDDING_SIZE], 1)
        embedding = embedding[..., ::PAIR_STRIDE, ::PAIR_STRIDE].contiguous()
        boundary_loss = functional.binary_cross_entropy_with_logits(
            logits[:, 0], boundaries, 1 + boundaries
        )
        pair_loss = torch.stack(
            [
                _compute_pair_loss(embedding, labels, _sample_offset(labels.shape[-1], rng))
                for _ in range(PAIR_OFFSET_COUNT)
            ]
        ).mean()
        variation = _compute_total_variation(embedding, labels)
        return BOUNDARY_WEIGHT * boundary_loss + pair_loss + stage.tv_weight * variation


def _sample_offset(grid_size: int, rng: Generator) -> tuple[int, int]:
    length = min(np.exp(rng.uniform(*np.log(PAIR_OFFSET_RANGE))), grid_size - 1)
    angle = rng.uniform(0, 2 * np.pi)
    return round(length * np.sin(angle)), round(length * np.cos(angle))


def _compare_pairs(
    embedding: Tensor, labels: Tensor, offset: tuple[int, int]
) -> tuple[Tensor, Tensor]:
    """Return the squared distances at `offset`, and the fraction of `labels` that differ there."""
    first, second = (
        (..., *(slice(max(0, sign * step), min(0, sign * step) or None) for step in offset))
        for sign in (1, -1)
    )
    squared_distances = (embedding[first] - embedding[second]).square().sum(1)
    return squared_distances, (labels[first] != labels[second]).float().mean(1)


def _compute_pair_loss(embedding: Tensor, labels: Tensor, offset: tuple[int, int]) -> Tensor:
    """The squared distance between two pixels is the odds that they lie in different objects."""
    odds, separated = _compare_pairs(embedding, labels, offset)
    return functional.binary_cross_entropy_with_logits((odds + MIN_ODDS).log(), separated)


def _compute_total_variation(embedding: Tensor, labels: Tensor) -> Tensor:
    pairs = (_compare_pairs(embedding, labels, offset) for offset in ((1, 0), (0, 1)))
    means = [((squares + EPSILON).sqrt() * (1 - separated)).mean() for squares, separated in pairs]
    return torch.stack(means).mean()
