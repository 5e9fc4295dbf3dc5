import subprocess
import sys
from hashlib import sha256

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch import nn
from torch.nn import functional

from tvseg.cli.main import main
from tvseg.core import models
from tvseg.core.model_files import read_model
from tvseg.core.onnx import open_session
from tvseg.installation import dinov2
from tvseg.installation.dinov2_graph import build_graph
from tvseg_train.cli import main as train_main

CHANNELS, GRID_SIZE, BLOCK = 128, 5, "encoder.layer.0"


@pytest.fixture(scope="module")
def weights():
    """Random tensors of a one-block DINOv2, under the publisher's names."""
    layers = {
        "embeddings.patch_embeddings.projection": (CHANNELS, 3, 14, 14),
        f"{BLOCK}.attention.output.dense": (CHANNELS, CHANNELS),
        f"{BLOCK}.mlp.fc1": (2 * CHANNELS, CHANNELS),
        f"{BLOCK}.mlp.fc2": (CHANNELS, 2 * CHANNELS),
        **dict.fromkeys(("layernorm", f"{BLOCK}.norm1", f"{BLOCK}.norm2"), (CHANNELS,)),
    }
    for name in "query", "key", "value":
        layers[f"{BLOCK}.attention.attention.{name}"] = CHANNELS, CHANNELS
    shapes = {
        "embeddings.cls_token": (1, 1, CHANNELS),
        "embeddings.position_embeddings": (1, 1 + GRID_SIZE**2, CHANNELS),
        **{f"{BLOCK}.layer_scale{index}.lambda1": (CHANNELS,) for index in (1, 2)},
        **{f"{layer}.weight": shape for layer, shape in layers.items()},
        **{f"{layer}.bias": shape[:1] for layer, shape in layers.items()},
    }
    rng = np.random.default_rng(0)
    fan_ins = {name: np.prod(layers.get(name.removesuffix(".weight"), ())[1:]) for name in shapes}
    return {
        name: rng.normal(0, fan_ins[name] ** -0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


@pytest.fixture
def source(weights, tmp_path, monkeypatch):
    content = safetensors.numpy.save(weights)
    (tmp_path / "model.safetensors").write_bytes(content)
    monkeypatch.setattr(dinov2, "WEIGHTS_SHA256", sha256(content).hexdigest())
    monkeypatch.setattr(models, "get_user_directory", lambda: tmp_path / "user")
    monkeypatch.setattr(models, "_create_model_store", models._create_model_store.__wrapped__)
    return tmp_path


def compute_torch_features(weights, image):
    weights = {name: torch.from_numpy(values) for name, values in weights.items()}

    def get_layer(name):
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def normalise(tokens, name):
        return functional.layer_norm(tokens, (CHANNELS,), *get_layer(name), eps=1e-6)

    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    projection = get_layer("embeddings.patch_embeddings.projection")
    patches = functional.conv2d((torch.from_numpy(image) - mean) / std, *projection, stride=14)
    positions = weights["embeddings.position_embeddings"][0]
    grid = positions[1:].T.reshape(1, CHANNELS, GRID_SIZE, GRID_SIZE)
    patches += functional.interpolate(grid, patches.shape[2:], mode="bicubic")
    tokens = torch.cat([weights["embeddings.cls_token"][0] + positions[0], patches[0].flatten(1).T])

    attention = nn.MultiheadAttention(CHANNELS, num_heads=2)
    qkv = [get_layer(f"{BLOCK}.attention.attention.{name}") for name in ("query", "key", "value")]
    values = *map(torch.cat, zip(*qkv, strict=True)), *get_layer(f"{BLOCK}.attention.output.dense")
    attention.load_state_dict(dict(zip(attention.state_dict(), values, strict=True)))
    attended, _ = attention(*[normalise(tokens, f"{BLOCK}.norm1")] * 3)
    tokens = tokens + weights[f"{BLOCK}.layer_scale1.lambda1"] * attended
    hidden = functional.linear(normalise(tokens, f"{BLOCK}.norm2"), *get_layer(f"{BLOCK}.mlp.fc1"))
    output = functional.linear(functional.gelu(hidden), *get_layer(f"{BLOCK}.mlp.fc2"))
    return normalise(tokens + weights[f"{BLOCK}.layer_scale2.lambda1"] * output, "layernorm")[1:]


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 8), (9, 4)])
def test_graph_matches_a_float_implementation_in_torch(weights, rows, columns):
    image = np.random.default_rng(0).random((1, 3, 14 * rows, 14 * columns), np.float32)
    (features,) = open_session(build_graph(weights)).run(None, {"picture": image})
    expected = compute_torch_features(weights, image)
    assert torch.cosine_similarity(torch.from_numpy(features), expected).min() > 0.999


def test_install_writes_to_the_user_directory(source):
    assert main(["install", "deep", "--source", str(source)]) == 0
    assert models.load_model("deep").path == source / "user" / "deep.onnx"


def test_train_command_installs_to_its_output_directory(source):
    assert train_main(["deep", f"--source={source}", f"--out={source / 'out'}"]) == 0
    assert read_model(source / "out", "deep").manifest.outputs == {"features": "float[patches,128]"}


def test_download_requests_the_pinned_revision(source, monkeypatch):
    requests = []

    def download(repository, file_name, revision):
        requests.append((repository, revision))
        return source / file_name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert main(["install", "deep"]) == 0
    assert requests == [("facebook/dinov2-small", dinov2.REVISION)]


def test_corrupt_weights_are_rejected(source, capsys):
    with (source / "model.safetensors").open("ab") as file:
        file.write(b"\0")
    assert main(["install", "deep", "--source", str(source)]) == 1
    assert "SHA-256" in capsys.readouterr().err
    assert not any((source / "user").iterdir())


def test_installer_imports_neither_torch_nor_onnxruntime():
    script = "import sys, tvseg_train.deep, tvseg.installation.dinov2; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "onnxruntime"} & set(modules)
