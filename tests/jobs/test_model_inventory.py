import shutil

import numpy as np
import pytest

import tvseg
from tvseg.core import models
from tvseg.core.models import SHIPPED_DIRECTORY, load_model, track_models
from tvseg.jobs.model_inventory import find_model_problems, get_installed_models, get_job_models
from tvseg.jobs.registry import OPERATIONS
from tvseg.settings import Settings

IMAGE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "get_settings", lambda: Settings(model_dir=tmp_path))
    monkeypatch.setattr(models, "get_user_directory", lambda: tmp_path / "absent")
    monkeypatch.setattr(models, "COPY_TIMEOUT_SECONDS", 0)
    return tmp_path


def copy_shipped_model(name, directory):
    directory.mkdir(parents=True, exist_ok=True)
    for path in SHIPPED_DIRECTORY.glob(f"{name}.*"):
        shutil.copy(path, directory)


@pytest.mark.parametrize(
    ("operation", "options", "expected"),
    [
        ("smooth", {}, ["cae"]),
        ("edges", {}, []),
        (
            "segment",
            {},
            ["cae_plus", "cae_structure", "cell_size", "instances", "map_weights", "merge_weights"],
        ),
        ("evaluate", {"method": "gbs"}, ["cae", "cae_structure", "merge_weights"]),
    ],
)
def test_job_models_follow_the_registries(operation, options, expected):
    hashes = get_job_models(OPERATIONS[operation].parse_job(options))
    assert hashes == {name: load_model(name).manifest.sha256 for name in expected}


@pytest.mark.parametrize(("smoother", "network"), [("cae", "cae"), ("denoise", "cae_plus")])
def test_model_option_selects_a_subdirectory(directory, smoother, network):
    copy_shipped_model(network, directory / "cells")
    with track_models() as tracked:
        tvseg.smooth(IMAGE, smoother=smoother, model="cells")
    assert list(tracked) == [f"cells/{network}"]
    assert tracked.keys() < get_installed_models().keys()
    assert find_model_problems() == []


@pytest.mark.parametrize("name", ["..", "../cells", "/tmp", "a/b", "a\\b", "", "cells\n"])
def test_model_option_rejects_paths(name):
    with pytest.raises(tvseg.BadOption, match="model="):
        tvseg.smooth(IMAGE, model=name)


@pytest.mark.parametrize(
    "path", ["my_cae.onnx", "CAE.ONNX", "a/b/cae.onnx", "a b/cae.onnx", "a/merge_weights.json"]
)
def test_misnamed_or_misplaced_model_is_reported(directory, path):
    (directory / path).parent.mkdir(parents=True, exist_ok=True)
    (directory / path).touch()
    (problem,) = find_model_problems()
    assert path in problem


def test_incomplete_model_is_reported_and_not_listed(directory):
    shutil.copy(SHIPPED_DIRECTORY / "cae.onnx", directory)
    (problem,) = find_model_problems()
    assert "cae.manifest.json" in problem
    assert "cae" not in get_installed_models()


def test_manifest_of_another_network_is_reported(directory):
    copy_shipped_model("cae_plus", directory / "cells")
    (directory / "cells/cae_plus.manifest.json").rename(directory / "cells/cae.manifest.json")
    assert any("cells/cae has the inputs" in problem for problem in find_model_problems())


@pytest.mark.parametrize(("smoother", "expected"), [("cae", "cells"), ("denoise", "none")])
def test_unknown_model_error_lists_the_valid_names(directory, smoother, expected):
    copy_shipped_model("cae", directory / "cells")
    with pytest.raises(tvseg.NotInstalled, match=f"Valid values of model for .*: {expected}"):
        tvseg.smooth(IMAGE * 0, smoother=smoother, model="other")
