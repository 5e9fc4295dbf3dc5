"""The network of `instances`."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from tvseg.core.arrays import Array
from tvseg.segmentation.cells.network import OFFSET_UNIT, WORKING_DIAMETERS, Output
from tvseg_train.cells import samples
from tvseg_train.cells.instance_images import (
    render_empty_field,
    render_fluorescence,
    render_photograph,
)
from tvseg_train.cells.network import MapNetwork
from tvseg_train.cells.tissue_images import render_tissue
from tvseg_train.crops import stack_batch
from tvseg_train.network import Forward
from tvseg_train.recipes import Stage

RENDERERS = render_fluorescence, render_tissue, render_photograph, render_empty_field
RENDERER_PROBABILITIES = 0.43, 0.45, 0.1, 0.02

OFFSET_RANGE = 32
"""The offsets that a sample can store span this many pixels."""

CENTRE_WEIGHT, OFFSET_WEIGHT = 1, 0.4
CONTACT_WEIGHT = 3
"""The extra weight of the pixels where two objects touch, which decide whether they are split."""


class InstanceNetwork(MapNetwork):
    name, output_channels = "instances", len(Output)
    widths, extra_layer_counts = (16, 32, 48), (0, 1, 2)
    vector_channels = (
        samples.TARGETS.start + Output.OFFSET_Y,
        samples.TARGETS.start + Output.OFFSET_X,
    )

    @staticmethod
    def generate_sample(rng: Generator) -> Array:
        """The targets are the channels of `Output`, and then the contacts."""
        diameter = samples.sample_diameter(rng, WORKING_DIAMETERS["instances"])
        render = RENDERERS[rng.choice(len(RENDERERS), p=RENDERER_PROBABILITIES)]
        image, labels = render(rng, diameter)
        centre, contacts = samples.compute_centre_map(labels, np.inf), samples.find_contacts(labels)
        offsets = samples.compute_offsets(labels) / OFFSET_RANGE + 0.5
        return samples.encode_sample(rng, image, labels > 0, centre, *offsets, contacts)

    @staticmethod
    def compute_loss(
        forward: Forward, crops: Sequence[Array], stage: Stage, rng: Generator
    ) -> Tensor:
        batch = stack_batch(crops)
        outputs = forward(batch[:, samples.RGB]).contiguous().unbind(1)
        *targets, contacts = batch[:, samples.TARGETS].contiguous().unbind(1)
        foreground, weight = targets[Output.FOREGROUND], 1 + CONTACT_WEIGHT * contacts
        squared_error = sum(
            (OFFSET_UNIT * outputs[axis] - OFFSET_RANGE * (targets[axis] - 0.5)).square()
            for axis in (Output.OFFSET_X, Output.OFFSET_Y)
        )
        # The distance, unlike its square, does not average the centres of two candidate objects.
        distance = (squared_error + 0.25) ** 0.5 - 0.5
        cross_entropy = functional.binary_cross_entropy_with_logits
        loss: Tensor = (
            cross_entropy(outputs[Output.FOREGROUND], foreground)
            + CENTRE_WEIGHT * cross_entropy(outputs[Output.CENTRE], targets[Output.CENTRE], weight)
            + OFFSET_WEIGHT * (foreground * weight * distance).mean()
        )
        return loss
