"""The interface between a network and the training loop, the export and the validation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from numpy.random import Generator
from torch import Tensor, nn

from tvseg.core.arrays import Array
from tvseg.core.onnx import IMAGE_TENSOR
from tvseg_train.crops import sample_crop
from tvseg_train.images import ImageSet
from tvseg_train.recipes import Recipe, Stage

Forward = Callable[..., Tensor]
"""A network's forward pass, in torch or in ONNX Runtime. It takes the inputs by position."""


class Network(nn.Module, ABC):
    name: str
    """The name of its smoother and of its model files."""

    output_name, output_channels = "smoothed", 3
    output_axes = "height", "width"
    """The names of the output's last two axes. These are the input's, and imply its size."""

    @staticmethod
    def prepare_images(images: ImageSet, recipe: Recipe) -> ImageSet:
        """Return the arrays that `sample_crop` takes. Any channels after RGB hold targets."""
        return images

    @staticmethod
    def sample_crop(images: Sequence[Array], size: int, rng: Generator) -> Array:
        """Return an augmented (size, size, channels) crop of one of `images`, with RGB on 0..1."""
        return sample_crop(images, size, rng)

    @staticmethod
    def decode_output(image: Tensor, output: Tensor) -> Tensor:
        """Return the smoothed `image`, given the `output` of `forward` for it."""
        return output

    @staticmethod
    @abstractmethod
    def compute_loss(
        forward: Forward, crops: Sequence[Array], stage: Stage, rng: Generator
    ) -> Tensor:
        """Return the mean loss of `forward` on `crops` from `sample_crop`."""

    def compute_penalty(self, stage: Stage) -> Tensor | float:
        """Return the regularisation term, which is added to the loss in training only."""
        return 0

    def initialise_weights(self) -> None:
        """Adjust the random initial weights for training with Adam."""

    def get_inputs(self, image: Tensor) -> dict[str, Tensor]:
        """Return the arguments of `forward` for `image` at the default strength, by tensor name."""
        return {IMAGE_TENSOR: image}

    def optimise_for_export(self) -> nn.Module:
        """Return an equivalent module that is faster at inference."""
        return self
