"""The training of `cae_structure`."""

import numpy as np
import pytest
import torch
from PIL import Image

from tvseg.core.model_files import read_model
from tvseg.core.models import find_model
from tvseg_train.cli import main
from tvseg_train.images import load_sample_photo
from tvseg_train.muon import Muon
from tvseg_train.recipes import DEFAULT_RECIPES
from tvseg_train.structure import scenes
from tvseg_train.structure.network import CaeStructure, _compute_total_variation


def test_loss_prefers_an_embedding_that_separates_the_objects():
    crop = np.zeros((48, 48, 7), np.float32)
    crop[:, 24:, 4:] = 7
    stage = DEFAULT_RECIPES["cae_structure"].stages[0]

    def compute_loss(embedding):
        output = torch.zeros(1, CaeStructure.output_channels, 48, 48)
        output[0, 1] = torch.from_numpy(embedding)
        return CaeStructure.compute_loss(lambda _: output, [crop], stage, np.random.default_rng(0))

    aligned = crop[..., 4]
    assert compute_loss(aligned) < min(compute_loss(0 * aligned), compute_loss(aligned.T))


def test_total_variation_ignores_steps_between_objects():
    labels = torch.tensor([0, 0, 1, 1]).expand(1, 3, 2, 4)
    embedding = torch.tensor([0.0, 3, 50, 50]).expand(1, 1, 2, 4)
    # The mean over both axes: 0 down, and (3 + 0) / 3 to the right.
    assert _compute_total_variation(embedding, labels) == pytest.approx(0.5, abs=1e-3)


def test_scene_targets_stay_aligned_with_the_colours(monkeypatch):
    monkeypatch.setattr(scenes, "PHOTO_LAYER_PROBABILITY", 1)
    rng = np.random.default_rng(0)
    blocks = np.kron(np.arange(16).reshape(4, 4), np.ones((80, 80))).astype(np.uint8)
    view = np.dstack([rng.integers(256, size=(16, 3), dtype=np.uint8)[blocks], *[blocks] * 3])
    crops = np.array(
        [CaeStructure.sample_crop([scenes.generate_scene([view], rng)], 99, rng) for _ in range(6)]
    )
    steps = np.abs(np.diff(crops[..., :3], axis=2)).sum(3)
    is_boundary = np.maximum(crops[:, :, 1:, 3], crops[:, :, :-1, 3]) > 0
    assert steps[is_boundary].mean() > 10 * steps[~is_boundary].mean()
    assert is_boundary[np.diff(crops[..., 4], axis=2) != 0].mean() > 0.99


def test_muon_updates_a_kernel_equally_in_all_directions():
    torch.manual_seed(0)
    kernel = torch.nn.Parameter(torch.zeros(16, 16, 3, 3))
    kernel.grad = torch.randn_like(kernel) * torch.logspace(0, 1, 16)[:, None, None, None]
    Muon([kernel], learning_rate=1).step()
    singular_values = torch.linalg.svdvals(kernel.detach().flatten(1))
    assert singular_values.max() < 2 * singular_values.min()
    assert (kernel * kernel.grad).sum() < 0


@pytest.mark.skipif(not find_model("deep"), reason="Run `tvseg install deep`.")
def test_undertrained_network_is_exported_and_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "VALIDATION_SCENE_COUNT", 4)
    (tmp_path / "images").mkdir()
    Image.fromarray(load_sample_photo("coffee.png")).save(tmp_path / "images" / "coffee.png")
    arguments = ["--network", "cae_structure", "--images", str(tmp_path / "images"), "--steps", "2"]
    assert main([*arguments, "-o", str(tmp_path)]) == 1
    assert not any(tmp_path.glob("cae_structure.*"))
    manifest = read_model(tmp_path / ".rejected", "cae_structure").manifest
    assert manifest.outputs == {"structure": "float[1,6,height,width]"}
    assert "CC0Textures" in " ".join(manifest.data)
