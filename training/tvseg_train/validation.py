"""Scoring an exported network on held-out images, against the models that it would replace."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tvseg.core.arrays import Array
from tvseg.core.model_files import read_model
from tvseg.core.models import SHIPPED_DIRECTORY
from tvseg.core.onnx import open_session
from tvseg.errors import NotInstalled
from tvseg_train.crops import stack_batch
from tvseg_train.network import Forward, Network
from tvseg_train.recipes import Recipe

CROP_COUNT, CROP_SIZE = 64, 96
MAX_RATIO_TO_SHIPPED = 2.0
"""A model with a higher validation loss than this multiple of the shipped model's is broken."""

MAX_RATIO_TO_SHIPPED_WITH_SGD = 3.0
"""A complete run of the paper's recipe converges less far, to a ratio of 2.0."""

MAX_RATIO_TO_EXISTING = 1.1
"""The same limit for the model in the output directory. It allows for the spread between seeds."""


@dataclass(frozen=True)
class ValidationScores:
    loss: float
    """The loss of the recipe's last stage, per pixel and channel."""

    psnr: float
    """Of the output against the clean input, in dB."""


@dataclass(frozen=True)
class ValidationReport:
    scores: dict[str, ValidationScores]
    """Of the `new` model and, where they exist, of the `shipped` and the `existing` one."""

    uses_sgd: bool = False

    def find_failure(self) -> str | None:
        """Return why the new model fails validation, or None if it passes."""
        loss = self.scores["new"].loss
        if not np.isfinite(loss):
            return f"its loss is {loss}"
        shipped_limit = MAX_RATIO_TO_SHIPPED_WITH_SGD if self.uses_sgd else MAX_RATIO_TO_SHIPPED
        for role, limit in ("shipped", shipped_limit), ("existing", MAX_RATIO_TO_EXISTING):
            if role in self.scores and loss > limit * self.scores[role].loss:
                ratio = loss / self.scores[role].loss
                return f"its loss is {ratio:.2f} times the {role} model's (limit: {limit:g})"
        return None

    def format_table(self) -> str:
        rows = (
            f"  {role + ' model':15} loss {scores.loss:.5f}  PSNR {scores.psnr:.1f} dB"
            for role, scores in self.scores.items()
        )
        return "\n".join(["On the validation images:", *rows])


def validate_graph(
    graph: bytes, network: Network, recipe: Recipe, images: Sequence[Array], directory: Path
) -> ValidationReport:
    """Score `graph`, the shipped model and the model in `directory` on the same crops."""
    graphs, input_names = {"new": graph}, set(network.get_inputs(torch.zeros(1, 3, 1, 1)))
    for role, source in ("shipped", SHIPPED_DIRECTORY), ("existing", directory):
        with suppress(NotInstalled):  # An absent or invalid model needs no protection.
            model = read_model(source, network.name)
            if set(model.manifest.inputs) == input_names:
                graphs[role] = model.content
    return ValidationReport(
        {role: _score_graph(each, network, recipe, images) for role, each in graphs.items()},
        uses_sgd=recipe.optimiser == "sgd",
    )


def _score_graph(
    graph: bytes, network: Network, recipe: Recipe, images: Sequence[Array]
) -> ValidationScores:
    forward, rng = _wrap_graph(graph), np.random.default_rng(0)
    crops = [network.sample_crop(images, CROP_SIZE, rng) for _ in range(CROP_COUNT)]
    torch.manual_seed(0)
    loss = network.compute_loss(forward, crops, recipe.stages[-1], rng)
    errors = []
    for image in stack_batch(crops)[:, :3].split(1):
        smoothed = network.decode_output(image, forward(*network.get_inputs(image).values()))
        errors.append((smoothed - image).square().mean())
    psnr = -10 * torch.stack(errors).mean().clamp(min=1e-10).log10()
    return ValidationScores(float(loss), float(psnr))


def _wrap_graph(graph: bytes) -> Forward:
    """Return a function that runs `graph`, whose batch size is 1, on a batch of any size."""
    session = open_session(graph)
    names = [tensor.name for tensor in session.get_inputs()]

    def forward(*batches: Tensor) -> Tensor:
        samples = zip(*(batch.contiguous().numpy()[:, None] for batch in batches), strict=True)
        outputs = [session.run(None, dict(zip(names, each, strict=True)))[0] for each in samples]
        return torch.from_numpy(np.concatenate(outputs))

    return forward
