"""The training loop that all networks share."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, LRScheduler
from tqdm import tqdm

from tvseg.core.arrays import Array
from tvseg.errors import BadOption
from tvseg_train.checkpoints import Checkpoint, TrainingState
from tvseg_train.losses import sum_squared_weights
from tvseg_train.muon import Muon
from tvseg_train.network import Network
from tvseg_train.recipes import Recipe, Stage

SGD_MOMENTUM = 0.9
ADAM_BETAS = 0.9, 0.99

History = dict[str, list[float]]
"""The loss of each step, per pixel and channel, by stage name."""


def train_network(
    build_network: Callable[[], Network],
    recipe: Recipe,
    images: Sequence[Array],
    checkpoint_path: Path | None = None,
) -> tuple[Network, History]:
    """Train a new network on (height, width, 3) uint8 `images`.

    The state is saved periodically at `checkpoint_path`. If that file exists, training resumes
    from it, and gives the same weights as an uninterrupted run.
    """
    torch.manual_seed(recipe.seed)
    network, rng = build_network(), np.random.default_rng(recipe.seed)
    if recipe.optimiser == "adam":
        network.initialise_weights()
    network.to(memory_format=torch.channels_last)
    schedulers = [_build_scheduler(network, recipe, stage) for stage in recipe.stages]
    history: History = {stage.name: [] for stage in recipe.stages}
    checkpoint = Checkpoint(checkpoint_path, TrainingState(network, schedulers, rng, history))
    if checkpoint.restore():
        step_count = sum(map(len, history.values()))
        print(f"Resuming at step {step_count} of {recipe.steps}.", file=sys.stderr)

    with _configure_torch():
        for stage, scheduler in zip(recipe.stages, schedulers, strict=True):
            network.train(stage.cast_weight == 0)
            losses = history[stage.name]
            steps = range(len(losses), stage.steps)
            progress = tqdm(
                steps, stage.name, stage.steps, initial=steps.start, unit="step", mininterval=1
            )
            for _ in progress:
                losses.append(_run_step(network, recipe, stage, scheduler, images, rng))
                progress.set_postfix(loss=f"{losses[-1]:.5f}", refresh=False)
                checkpoint.save_if_due()
    return network.eval(), history


def _run_step(
    network: Network,
    recipe: Recipe,
    stage: Stage,
    scheduler: LRScheduler,
    images: Sequence[Array],
    rng: Generator,
) -> float:
    crops = [network.sample_crop(images, recipe.crop_size, rng) for _ in range(recipe.batch_size)]
    loss = network.compute_loss(network, crops, stage, rng) + network.compute_penalty(stage)
    if not loss.isfinite():
        raise BadOption(f"Training diverged with --tv {stage.tv_weight:g}. Use a smaller value.")
    objective = loss * crops[0].size  # The paper's learning rates assume a sum over the image.
    if recipe.weight_decay:
        objective = objective + recipe.weight_decay * sum_squared_weights(network)
    objective.backward()
    scheduler.optimizer.step()
    scheduler.optimizer.zero_grad()
    scheduler.step()
    return loss.item()


def _build_scheduler(network: Network, recipe: Recipe, stage: Stage) -> LRScheduler:
    if recipe.optimiser == "sgd":
        sgd = torch.optim.SGD(network.parameters(), stage.learning_rate, momentum=SGD_MOMENTUM)
        return LambdaLR(sgd, lambda _: 1)
    if recipe.optimiser == "muon":
        return CosineAnnealingLR(Muon(network.parameters(), stage.learning_rate), stage.steps)
    adam = torch.optim.Adam(network.parameters(), stage.learning_rate, ADAM_BETAS, fused=True)
    return CosineAnnealingLR(adam, stage.steps)


@contextmanager
def _configure_torch() -> Iterator[None]:
    """Use one thread, so that the weights are reproducible, and flush the slow subnormals."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(thread_count)
