"""The Muon optimiser (Jordan et al. 2024), for convolution kernels: torch's takes only matrices."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.99
KERNEL_RATE_FACTOR, KERNEL_DECAY = 3, 0.1
MIN_CHANNEL_COUNT = 16
"""Narrower kernels are the first and the last of a network, which train better with Adam."""

NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 4
EPSILON = 1e-8


class Muon(torch.optim.Optimizer):
    """Orthogonalises the updates of hidden kernels, and updates other parameters as Adam does."""

    def __init__(self, parameters: Iterable[nn.Parameter], learning_rate: float) -> None:
        super().__init__(parameters, {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for parameter in group["params"]:
            gradient, state = parameter.grad, self.state[parameter]
            if not state:
                state.update(count=0, mean=0 * gradient, square=0 * gradient)
            state["count"] += 1
            mean = state["mean"].lerp_(gradient, 1 - MOMENTUM)
            if parameter.dim() == 4 and min(parameter.shape[:2]) >= MIN_CHANNEL_COUNT:
                direction = _orthogonalise(gradient.lerp(mean, MOMENTUM).flatten(1))
                update = KERNEL_RATE_FACTOR * direction.view(parameter.shape)
                update += KERNEL_DECAY * parameter
            else:
                square = state["square"].lerp_(gradient.square(), 1 - SQUARE_MOMENTUM)
                deviation = (square / (1 - SQUARE_MOMENTUM ** state["count"])).sqrt()
                update = mean / (1 - MOMENTUM ** state["count"]) / (deviation + EPSILON)
            parameter -= group["lr"] * update


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values near 1. It is fastest with few rows."""
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + EPSILON)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix
