from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from tvseg.core.model_files import read_model
from tvseg_train import validation
from tvseg_train.cli import main
from tvseg_train.images import load_sample_photo

PHOTO = load_sample_photo("chelsea.png")[50:178, 100:400]


@pytest.fixture
def images(tmp_path):
    (tmp_path / "images").mkdir()
    Image.fromarray(PHOTO).save(tmp_path / "images" / "cat.png")
    return tmp_path / "images"


def test_trained_model_is_served_by_name_without_a_restart(
    images, tmp_path, start_server, monkeypatch
):
    monkeypatch.setattr(validation, "MAX_RATIO_TO_SHIPPED", np.inf)  # To train for 40 steps only.
    directory = tmp_path / "models" / "cats"
    directory.parent.mkdir()
    with start_server(model_dir=directory.parent).client() as client:
        arguments = ["--images", str(images), "--steps", "40", "--seed", "3", "-o", str(directory)]
        assert main(arguments) == 0
        before, expected = np.hsplit(np.array(Image.open(directory / "cae-before-after.png")), 2)
        Image.fromarray(before).save(file := BytesIO(), "PNG")
        responses = [
            client.post("/smooth", params=params, files={"image": file.getvalue()})
            for params in ({"model": "cats"}, {})
        ]
    trained, shipped = (np.array(Image.open(BytesIO(each.content)), float) for each in responses)
    assert np.abs(trained - expected).max() <= 1 < np.abs(shipped - expected).mean()
    assert read_model(directory, "cae").manifest.recipe["seed"] == 3
    assert np.array(Image.open(directory / "cae-loss.png")).std() > 0
    assert "cat.png" in (directory / "cae-inputs.txt").read_text()


def test_undertrained_cae_does_not_replace_a_model(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tvseg_train.images.SYNTHETIC_IMAGE_COUNT", 2)
    monkeypatch.chdir(tmp_path)
    directory = tmp_path / "trained"
    directory.mkdir()
    existing = {
        directory / path.name: path.read_bytes()
        for path in validation.SHIPPED_DIRECTORY.glob("cae.*")
    }
    for path, content in existing.items():
        path.write_bytes(content)
    assert main(["--steps", "2"]) == 1
    output = capsys.readouterr()
    assert "existing model" in output.out
    assert "failed validation" in output.err
    assert {path: path.read_bytes() for path in directory.iterdir() if path.is_file()} == existing
    assert "2 synthetic images" in read_model(directory / ".rejected", "cae").manifest.data


def test_undertrained_cae_plus_does_not_shadow_the_shipped_model(images, tmp_path):
    arguments = ["--network", "cae_plus", "--images", str(images), "--steps", "2"]
    assert main([*arguments, "-o", str(tmp_path)]) == 1
    assert not any(tmp_path.glob("cae_plus.*"))
    manifest = read_model(tmp_path / ".rejected", "cae_plus").manifest
    assert list(manifest.inputs) == ["picture", "strength"]


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        ({"new": 1.5, "shipped": 1}, "None"),
        ({"new": 1.05, "shipped": 1, "existing": 1}, "None"),
        ({"new": 1.5, "shipped": 1, "existing": 1}, "1.50 times the existing"),
        ({"new": 3, "shipped": 1, "existing": 9}, "3.00 times the shipped"),
        ({"new": np.nan, "shipped": 1}, "nan"),
    ],
)
def test_validation_compares_with_both_models(losses, expected):
    scores = {role: validation.ValidationScores(loss, 30) for role, loss in losses.items()}
    assert expected in str(validation.ValidationReport(scores).find_failure())


def test_loss_of_a_complete_paper_run_passes_validation():
    scores = {
        "new": validation.ValidationScores(0.00331, 25.7),
        "shipped": validation.ValidationScores(0.00164, 29.8),
    }
    assert validation.ValidationReport(scores, uses_sgd=True).find_failure() is None


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--tv", "nan"], "--tv"),
        (["--steps", "0"], "--steps"),
        (["--seed", "-1"], "--seed"),
        (["--images", "nowhere"], "nowhere"),
        (["--network", "cae_plus", "--recipe", "paper"], "requires --network cae"),
        (["--network", "instances", "--images", "."], "takes no --images"),
        (["reproduce", "table1", "--data", "nowhere"], "not a data set"),
    ],
)
def test_error_names_the_invalid_option(arguments, expected, capsys):
    assert main(arguments) == 1
    assert expected in capsys.readouterr().err
