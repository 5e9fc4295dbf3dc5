"""Periodic snapshots from which an interrupted training run resumes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import nn
from torch.optim.lr_scheduler import LRScheduler

from tvseg.core.arrays import Array
from tvseg.core.files import write_atomically
from tvseg.core.source_hash import hash_sources
from tvseg_train.recipes import Recipe

CHECKPOINT_INTERVAL_SECONDS = 5


def get_checkpoint_path(
    directory: Path, name: str, recipe: Recipe, images: Sequence[Array]
) -> Path:
    """Return a path in `directory` that only a run with the same inputs and code shares."""
    digest = sha256(repr((recipe, hash_sources(Path(__file__).parent))).encode())
    for image in images:
        digest.update(np.ascontiguousarray(image))
    return directory / f".{name}-{digest.hexdigest()[:16]}.checkpoint"


@dataclass(frozen=True)
class TrainingState:
    """Everything that a training step modifies."""

    network: nn.Module
    schedulers: Sequence[LRScheduler]
    rng: Generator
    history: dict[str, list[float]]

    def to_dict(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "optimisers": [scheduler.optimizer.state_dict() for scheduler in self.schedulers],
            "schedulers": [scheduler.state_dict() for scheduler in self.schedulers],
            "numpy_rng": self.rng.bit_generator.state,
            "torch_rng": torch.get_rng_state(),
            "history": self.history,
        }

    def load_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        for index, scheduler in enumerate(self.schedulers):
            scheduler.optimizer.load_state_dict(state["optimisers"][index])
            scheduler.load_state_dict(state["schedulers"][index])
        self.rng.bit_generator.state = state["numpy_rng"]
        torch.set_rng_state(state["torch_rng"])
        self.history.update(state["history"])


@dataclass
class Checkpoint:
    """Saves `state` at `path`, and restores it. With no path, it does neither."""

    path: Path | None
    state: TrainingState
    _saved_at: float = field(default_factory=monotonic)

    def restore(self) -> bool:
        """Load the state, and return whether there was a checkpoint."""
        if not (self.path and self.path.exists()):
            return False
        self.state.load_dict(torch.load(self.path, weights_only=True))
        return True

    def save_if_due(self) -> None:
        if self.path and monotonic() - self._saved_at >= CHECKPOINT_INTERVAL_SECONDS:
            buffer = BytesIO()
            torch.save(self.state.to_dict(), buffer)
            write_atomically(self.path, [buffer.getvalue()])
            self._saved_at = monotonic()
