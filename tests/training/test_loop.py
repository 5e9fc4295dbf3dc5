from dataclasses import replace
from itertools import count

import pytest
import torch

from tvseg_train import checkpoints, loop
from tvseg_train.cae import Cae
from tvseg_train.cae_plus import CaePlus
from tvseg_train.checkpoints import get_checkpoint_path
from tvseg_train.crops import stack_batch
from tvseg_train.images import load_sample_photo
from tvseg_train.loop import train_network
from tvseg_train.losses import compute_sobel_variation
from tvseg_train.recipes import DEFAULT_RECIPES, build_paper_recipe

PHOTO = load_sample_photo("chelsea.png")[50:178, 100:228]
BATCH = stack_batch([PHOTO / 255])


def flatten_weights(network):
    return torch.cat([values.flatten() for values in network.state_dict().values()])


@pytest.mark.parametrize("network_class", [Cae, CaePlus])
def test_seed_determines_the_weights(network_class):
    recipe = DEFAULT_RECIPES[network_class.name].with_steps(4)
    first, repeated, other = (
        flatten_weights(train_network(network_class, replace(recipe, seed=seed), [PHOTO])[0])
        for seed in (0, 0, 1)
    )
    assert first.equal(repeated)
    assert not first.equal(other)


@pytest.mark.parametrize("interrupted_step", [1, 2, 6])
def test_resumed_run_equals_an_uninterrupted_one(tmp_path, monkeypatch, capsys, interrupted_step):
    recipe, path = DEFAULT_RECIPES["cae"].with_steps(10), tmp_path / "checkpoint"
    expected_network, expected_history = train_network(Cae, recipe, [PHOTO])
    run_step, steps = loop._run_step, count()

    def run_or_interrupt(*arguments):
        if next(steps) == interrupted_step:
            raise KeyboardInterrupt
        return run_step(*arguments)

    monkeypatch.setattr(loop, "_run_step", run_or_interrupt)
    monkeypatch.setattr(checkpoints, "CHECKPOINT_INTERVAL_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train_network(Cae, recipe, [PHOTO], path)
    network, history = train_network(Cae, recipe, [PHOTO], path)
    assert f"Resuming at step {interrupted_step} of 10" in capsys.readouterr().err
    assert next(steps) == recipe.steps + 1
    assert history == expected_history
    assert flatten_weights(network).equal(flatten_weights(expected_network))


def test_checkpoint_path_depends_on_the_recipe_and_the_images(tmp_path):
    recipe = DEFAULT_RECIPES["cae"]
    runs = (recipe, PHOTO), (recipe, PHOTO), (recipe, ~PHOTO), (recipe.with_tv_weight(1), PHOTO)
    assert len({get_checkpoint_path(tmp_path, "cae", each, [image]) for each, image in runs}) == 3


def test_tv_term_smooths():
    recipe = replace(DEFAULT_RECIPES["cae"].with_steps(200), batch_size=4)
    plain, smooth = (train_network(Cae, recipe.with_tv_weight(tv), [PHOTO])[0] for tv in (0, 0.2))
    assert compute_sobel_variation(smooth(BATCH)) < 0.7 * compute_sobel_variation(plain(BATCH))


def test_penalty_reactivates_a_dead_kernel():
    network = Cae().eval()
    network.norm.bias.data[0] = -100
    network.compute_penalty(DEFAULT_RECIPES["cae"].stages[-1]).backward()
    assert network.norm.bias.grad[0] < 0


def test_paper_recipe_reduces_the_loss():
    recipe = replace(build_paper_recipe(1).with_steps(16), batch_size=1)
    losses = train_network(Cae, recipe, [PHOTO])[1]["reconstruct"]
    assert losses[-1] < 0.5 * losses[0]
