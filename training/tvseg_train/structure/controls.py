"""Guides without training, which take the network's place in the control experiment."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tvseg.core.onnx import IMAGE_TENSOR, save_graph
from tvseg.segmentation.merging.structure_network import EMBEDDING_SIZE
from tvseg_train.export import convert_to_onnx
from tvseg_train.structure.network import CaeStructure

BLUR_SIGMA, BLUR_RADIUS = 1, 3
GRADIENT_EXPONENT, EVEN_ODDS_GRADIENT = 1.5, 0.4
"""The odds of a boundary are this power of the gradient's ratio to this RGB distance."""


class GradientGuide(nn.Module):
    """Derives boundary logits from the colour gradient of the blurred image. Its embedding is 0."""

    def forward(self, image: Tensor) -> Tensor:
        taps = cv2.getGaussianKernel(2 * BLUR_RADIUS + 1, BLUR_SIGMA).astype(np.float32)
        kernel = torch.from_numpy(taps * taps.T).expand(3, 1, -1, -1)
        padded = functional.pad(image, (BLUR_RADIUS + 1,) * 4, "replicate")
        blurred = functional.conv2d(padded, kernel, groups=3)
        down = blurred[:, :, 2:, 1:-1] - blurred[:, :, :-2, 1:-1]
        right = blurred[:, :, 1:-1, 2:] - blurred[:, :, 1:-1, :-2]
        gradient = ((down.square() + right.square()).sum(1, keepdim=True) + 1e-8).sqrt()
        logits = GRADIENT_EXPONENT * (gradient / EVEN_ODDS_GRADIENT).log()
        return functional.pad(logits, (0, 0, 0, 0, 0, EMBEDDING_SIZE))


def save_control_models(directory: Path) -> None:
    """Save the models `untrained` and `gradient` of `cae_structure` in a model `directory`."""
    torch.manual_seed(0)
    example = {IMAGE_TENSOR: torch.rand(1, 3, 37, 50)}
    shape: list[int | str] = [1, CaeStructure.output_channels, "height", "width"]
    for name, guide in ("untrained", CaeStructure()), ("gradient", GradientGuide()):
        graph = convert_to_onnx(guide, example, {CaeStructure.output_name: shape})
        save_graph(directory / name, CaeStructure.name, graph, {}, [])
