"""Loss terms, for (count, 3, height, width) images with values on 0..1."""

import torch
from torch import Tensor, nn
from torch.nn import functional

HUE_WEIGHT = 3
EDGE_GRADIENT = 0.04
"""The gradient magnitude above which the concave variation grows logarithmically."""

SQRT_EPSILON = 1e-6
"""The square root has no derivative at 0."""


def compute_squared_error(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).square().mean()


def compute_sobel_variation(images: Tensor) -> Tensor:
    """Return the paper's total variation: the mean L1 norm of the two Sobel responses."""
    column_sums = images[:, :, :-2] + 2 * images[:, :, 1:-1] + images[:, :, 2:]
    row_sums = images[..., :-2] + 2 * images[..., 1:-1] + images[..., 2:]
    horizontal = column_sums[..., 2:] - column_sums[..., :-2]
    vertical = row_sums[:, :, 2:] - row_sums[:, :, :-2]
    return (horizontal.abs() + vertical.abs()).mean()


def sum_squared_weights(network: nn.Module) -> Tensor:
    """Return the sum of the squared weights of all convolution kernels."""
    kernels = [weights for weights in network.parameters() if weights.dim() > 1]
    return torch.stack([weights.square().sum() for weights in kernels]).sum()


def compute_relu_crossing_loss(preactivations: Tensor) -> Tensor:
    """Return 0 if every channel is positive on the whole batch, so that ReLU is linear on it.

    ReLU is also linear on a channel that is always negative, but that kernel is dead for good.
    """
    return (-preactivations.amin(0)).relu().mean()


def compute_noise_bias_loss(network: nn.Module) -> Tensor:
    """Return the squared shift of a colour's mean under noise, which max pooling causes."""
    colours, noise = 0.1 + 0.8 * torch.rand(3, 3, 1, 1), 0.1 * torch.randn(3, 3, 12, 12)
    # Antithetic samples: their mean cancels the noise and leaves the bias.
    positive, negative = network(torch.cat([colours + noise, colours - noise])).chunk(2)
    return ((positive + negative) / 2 - colours).mean((2, 3)).square().mean()


def compute_pattern_bias_loss(network: nn.Module) -> Tensor:
    """Return the same squared shift for patterns of saturated 3x3 blocks, as in fine graphics."""
    patterns = functional.interpolate(torch.rand(2, 3, 4, 4).round(), scale_factor=3)
    patterns = torch.cat([patterns, 1 - patterns])
    return (network(patterns) - patterns).mean((0, 2, 3)).square().mean()


def compute_colour_error(output: Tensor, target: Tensor) -> Tensor:
    """Return each pixel's squared error, with hue weighted above brightness by `HUE_WEIGHT`.

    Shading and texture change mostly the brightness, so hue is the better cue of a boundary.
    """
    error = output - target
    squared_error = error.square().mean(1, keepdim=True)
    return HUE_WEIGHT * squared_error - (HUE_WEIGHT - 1) * error.mean(1, keepdim=True).square()


def compute_concave_variation(images: Tensor) -> Tensor:
    """Return each pixel's concave total variation, in which a step costs less than a ramp.

    It uses forward differences, because the Sobel operator has no response to a chequerboard.
    """
    vertical = images[:, :, 1:, 1:] - images[:, :, :-1, 1:]
    horizontal = images[:, :, 1:, 1:] - images[:, :, 1:, :-1]
    squared_gradient = (vertical.square() + horizontal.square()).sum(1, keepdim=True)
    gradient_magnitude = (squared_gradient + SQRT_EPSILON).sqrt()
    return EDGE_GRADIENT * torch.log1p(gradient_magnitude / EDGE_GRADIENT)
