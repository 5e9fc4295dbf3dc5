"""The figures of a training run."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image

from tvseg.core.arrays import Array
from tvseg_train.crops import stack_batch
from tvseg_train.loop import History
from tvseg_train.network import Network

POINTS_PER_STAGE = 100
MAX_PREVIEW_SIZE = 512


def plot_losses(history: History, path: Path) -> None:
    """Plot the loss of each stage, averaged in `POINTS_PER_STAGE` bins."""
    figure, first_step = Figure((6, 3.5), layout="constrained"), 0
    axes = figure.subplots()
    for stage, losses in history.items():
        bins = np.array_split(np.arange(len(losses)), min(len(losses), POINTS_PER_STAGE))
        means = [np.take(losses, steps).mean() for steps in bins]
        axes.semilogy([first_step + steps.mean() for steps in bins], means, label=stage)
        first_step += len(losses)
    axes.set(xlabel="step", ylabel="loss per pixel and channel")
    axes.legend(title="stage")
    figure.savefig(path)


def save_preview(network: Network, image: Array, path: Path) -> None:
    """Save the top left corner of a uint8 RGB `image` beside the network's output for it."""
    before = image[:MAX_PREVIEW_SIZE, :MAX_PREVIEW_SIZE, :3]
    with torch.no_grad():
        batch = stack_batch([before / 255])
        output = network.decode_output(batch, network(*network.get_inputs(batch).values()))
    after = (output[0].permute(1, 2, 0).clamp(0, 1) * 255).round().byte().numpy()
    Image.fromarray(np.hstack([before, after])).save(path)
