"""What the networks of `instances` and `membranes` share: their input features and their data."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from tqdm import trange

from tvseg.core.arrays import Array
from tvseg.segmentation.cells.network import Output
from tvseg_train.cells.samples import RGB
from tvseg_train.images import ImageSet, sample_window
from tvseg_train.network import Network
from tvseg_train.recipes import Recipe
from tvseg_train.unet import UNet

FEATURE_COUNT = 4
CONTRAST_BLOCK, CONTRAST_WINDOW, MIN_CONTRAST = 8, 5, 0.02
"""Local contrast is measured over 5 x 5 blocks of 8 x 8 pixels."""

VALIDATION_IMAGE_COUNT = 64


class CellNetwork(Network):
    """A network that trains on the synthetic images of `generate_sample`."""

    output_name = "maps"
    crops_per_image = 8

    vector_channels: tuple[int, ...] = ()
    """The y and x channel of a target that turns with the image. It is stored around 0.5."""

    @staticmethod
    @abstractmethod
    def generate_sample(rng: Generator) -> Array:
        """Return a uint8 array of an RGB image and its targets, from `encode_sample`."""

    @classmethod
    def prepare_images(cls, images: ImageSet, recipe: Recipe) -> ImageSet:
        count = max(1, recipe.steps * recipe.batch_size // cls.crops_per_image)
        training_rng, validation_rng = np.random.default_rng(recipe.seed).spawn(2)
        return ImageSet(
            [
                cls.generate_sample(training_rng)
                for _ in trange(count, desc="generate", mininterval=1)
            ],
            [cls.generate_sample(validation_rng) for _ in range(VALIDATION_IMAGE_COUNT)],
            [f"{count} synthetic images from {cls.__module__}"],
        )

    @classmethod
    def sample_crop(cls, images: Sequence[Array], size: int, rng: Generator) -> Array:
        crop = sample_window(images[int(rng.integers(len(images)))], size, rng) / np.float32(255)
        vector = list(cls.vector_channels)
        for axis in np.flatnonzero(rng.random(2) < 0.5).tolist():
            crop = np.flip(crop, axis)
            crop[..., vector[axis : axis + 1]] = 1 - crop[..., vector[axis : axis + 1]]
        if rng.random() < 0.5:
            crop = crop.swapaxes(0, 1)
            crop[..., vector] = crop[..., vector[::-1]]
        crop[..., RGB] **= np.float32(np.exp(rng.normal(0, 0.15)))
        return crop


class MapNetwork(CellNetwork):
    """A U-Net from an image with bright objects or membranes to the first channels of `Output`."""

    widths: tuple[int, ...]
    extra_layer_counts: tuple[int, ...]

    def __init__(self) -> None:
        super().__init__()
        self.unet = UNet(FEATURE_COUNT, self.output_channels, self.widths, self.extra_layer_counts)

    def forward(self, image: Tensor) -> Tensor:
        maps: Tensor = self.unet(compute_features(image, 2 ** len(self.widths)))
        return maps[:, :, : image.shape[2], : image.shape[3]]

    @staticmethod
    def decode_output(image: Tensor, output: Tensor) -> Tensor:
        """Return the foreground in blue, and the centres in white."""
        foreground, centre = output[:, : Output.CENTRE + 1].sigmoid().unbind(1)
        return torch.stack([foreground * centre, foreground * centre, foreground], 1)


def compute_features(image: Tensor, stride: int) -> Tensor:
    """Return the centred RGB `image` and its local contrast, padded to a multiple of `stride`."""
    height, width = image.shape[2:]
    image = functional.pad(image, (0, -width % stride, 0, -height % stride), "replicate")
    return torch.cat([4 * image - 1.5, _normalise_contrast(image)], 1)


def _normalise_contrast(image: Tensor) -> Tensor:
    """Return the grey level in local standard deviations from the local mean."""
    grey = (image[:, :1] + image[:, 1:2] + image[:, 2:]) / 3
    mean, mean_square = (
        functional.avg_pool2d(
            functional.pad(
                functional.avg_pool2d(moment, CONTRAST_BLOCK),
                (CONTRAST_WINDOW // 2,) * 4,
                "replicate",
            ),
            CONTRAST_WINDOW,
            stride=1,
        )
        for moment in (grey, grey * grey)
    )
    gain = (mean_square - mean * mean + MIN_CONTRAST**2).rsqrt()
    mean, gain = (
        functional.interpolate(each, scale_factor=CONTRAST_BLOCK, mode="bilinear")
        for each in (mean, gain)
    )
    return (grey - mean) * gain
