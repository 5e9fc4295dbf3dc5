"""The hyperparameters of each network's training."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Literal

CALIBRATED_TV_WEIGHT = 0.01
PAPER_TV_WEIGHT = 0.5 / 255
"""The paper's λ = 0.5, interpreted for pixel values on 0..255. On 0..1 it oversmooths."""

PAPER_WEIGHT_DECAY = 0.0005
PAPER_EPOCHS, PAPER_BATCH_SIZE = 20, 4
BSDS_IMAGE_HEIGHT = 321


@dataclass(frozen=True)
class Stage:
    name: str
    steps: int
    learning_rate: float

    tv_weight: float = 0
    """λ, for pixel values on 0..1."""

    cast_weight: float = 0
    """The weight of the colour cast penalty. Above 0, batch norm's statistics are frozen."""


@dataclass(frozen=True)
class Recipe:
    stages: tuple[Stage, ...]
    optimiser: Literal["adam", "muon", "sgd"]
    """Adam and Muon have a cosine learning rate schedule per stage. SGD has a constant rate."""

    batch_size: int
    crop_size: int
    seed: int = 0

    weight_decay: float = 0
    """The L2 penalty on the kernels, relative to the loss summed over a crop. For SGD only: Adam
    normalises its gradient, which drives the weights of an inactive kernel to subnormal values."""

    @property
    def steps(self) -> int:
        return sum(stage.steps for stage in self.stages)

    def with_steps(self, steps: int) -> Recipe:
        """Return this recipe with its stages scaled to about `steps` steps in total."""
        stages = (
            replace(stage, steps=ceil(stage.steps * steps / self.steps)) for stage in self.stages
        )
        return replace(self, stages=tuple(stages))

    def with_tv_weight(self, tv_weight: float) -> Recipe:
        """Return this recipe with `tv_weight` in its last stage."""
        *first_stages, last_stage = self.stages
        return replace(self, stages=(*first_stages, replace(last_stage, tv_weight=tv_weight)))


METHOD_NETWORKS = "cell_size", "instances", "membranes"
"""The networks of segmentation methods. They train on synthetic images only."""

DEFAULT_RECIPES = {
    "cae": Recipe(
        (
            Stage("reconstruct", 1000, 1e-2),
            Stage("smooth", 4000, 5e-3, CALIBRATED_TV_WEIGHT, cast_weight=0.02),
        ),
        "adam",
        batch_size=16,
        crop_size=32,
    ),
    "cae_plus": Recipe(
        (Stage("denoise", 40_000, 3e-3, tv_weight=0.09),), "adam", batch_size=8, crop_size=64
    ),
    "cae_structure": Recipe(
        (Stage("smooth", 7000, 7e-3, tv_weight=0.1),),
        "muon",
        batch_size=8,
        crop_size=112,
    ),
    "cell_size": Recipe((Stage("estimate", 3000, 7e-3),), "muon", batch_size=16, crop_size=96),
    "instances": Recipe((Stage("segment", 7000, 7e-3),), "muon", batch_size=6, crop_size=96),
    "membranes": Recipe((Stage("segment", 3200, 7e-3),), "muon", batch_size=6, crop_size=96),
}


def build_paper_recipe(image_count: int) -> Recipe:
    """Return the recipe of section 2.3 of the paper, for `image_count` training images."""
    steps = PAPER_EPOCHS * ceil(image_count / PAPER_BATCH_SIZE)
    stages = Stage("reconstruct", steps, 1e-7), Stage("smooth", steps, 1e-9, PAPER_TV_WEIGHT)
    return Recipe(
        stages, "sgd", PAPER_BATCH_SIZE, BSDS_IMAGE_HEIGHT, weight_decay=PAPER_WEIGHT_DECAY
    )
