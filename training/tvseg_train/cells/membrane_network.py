"""The network of `membranes`."""

from collections.abc import Sequence

from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from tvseg.core.arrays import Array
from tvseg.segmentation.cells.network import WORKING_DIAMETERS, Output
from tvseg_train.cells import samples
from tvseg_train.cells.membrane_images import render_electron_micrograph, render_epithelium
from tvseg_train.cells.network import MapNetwork
from tvseg_train.crops import stack_batch
from tvseg_train.network import Forward
from tvseg_train.recipes import Stage

ELECTRON_MICROGRAPH_PROBABILITY = 0.75
PLATEAU_DEPTH = 6
"""The centre map is flat from this many pixels inside a cell, so a large cell has one maximum."""

CENTRE_WEIGHT = 1.5


class MembraneNetwork(MapNetwork):
    name, output_channels = "membranes", Output.CENTRE + 1
    widths, extra_layer_counts = (16, 32, 48, 48), (0, 1, 1, 2)

    @staticmethod
    def generate_sample(rng: Generator) -> Array:
        diameter = samples.sample_diameter(rng, WORKING_DIAMETERS["membranes"])
        is_micrograph = rng.random() < ELECTRON_MICROGRAPH_PROBABILITY
        render = render_electron_micrograph if is_micrograph else render_epithelium
        image, labels = render(rng, diameter)
        centre = samples.compute_centre_map(labels, PLATEAU_DEPTH)
        return samples.encode_sample(rng, image, labels > 0, centre)

    @staticmethod
    def compute_loss(
        forward: Forward, crops: Sequence[Array], stage: Stage, rng: Generator
    ) -> Tensor:
        batch = stack_batch(crops)
        outputs, targets = forward(batch[:, samples.RGB]), batch[:, samples.TARGETS]
        losses = functional.binary_cross_entropy_with_logits(outputs, targets, reduction="none")
        return (losses[:, Output.FOREGROUND] + CENTRE_WEIGHT * losses[:, Output.CENTRE]).mean()
