import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from tvseg.core.models import SHIPPED_DIRECTORY
from tvseg.core.source_hash import PACKAGE_DIRECTORY
from tvseg_train.cli import main
from tvseg_train.images import load_sample_photo
from tvseg_train.reproduce import study as study_module
from tvseg_train.reproduce.command import EXPERIMENTS
from tvseg_train.reproduce.robustness import SyntheticDegradation
from tvseg_train.reproduce.study import Study, use_model_directory

GRID = [{"method": "gbs", "smoother": "cae", "k": k} for k in (30, 300)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A tiny BSDS500, whose ground truth is each image thresholded at its median."""
    root, photo = tmp_path_factory.mktemp("data"), load_sample_photo("coffee.png")
    splits = {"train": ["1", "2", "3"], "val": ["38092"], "test": ["4", "5"]}
    for row, (split, names) in enumerate(splits.items()):
        for directory in "images", "groundTruth":
            (root / directory / split).mkdir(parents=True)
        for column, name in enumerate(names):
            pixels = photo[100 * row + 50 :, 150 * column + 100 :][:40, :56]
            Image.fromarray(pixels).save(root / "images" / split / f"{name}.jpg")
            labels = (pixels[..., 0] > np.median(pixels[..., 0])).astype(np.uint16) + 1
            truths = np.array([[{"Segmentation": labels}]], object)
            savemat(root / "groundTruth" / split / f"{name}.mat", {"groundTruth": truths})
    return root


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment_writes_json_markdown_and_plot(name, data, output, monkeypatch):
    monkeypatch.setattr("tvseg_train.reproduce.statistics.RESAMPLE_COUNT", 20)
    assert main(["reproduce", name, "--data", str(data), "--steps", "2", "-o", str(output)]) == 0
    report, text = (
        json.loads((output / f"{name}.json").read_text()),
        (output / f"{name}.md").read_text(),
    )
    rows = [row for table in report["tables"] for row in table["rows"]]
    assert len(rows) >= 4
    assert text.count("\n|") == len(rows) + 2 * len(report["tables"])
    assert "nan" not in text
    assert np.array(Image.open(output / f"{name}.png")).std() > 0


def test_rerun_scores_only_uncached_inputs(data, tmp_path, monkeypatch):
    study, scored, score_image = Study(data, "test", tmp_path), [], study_module.score_image

    def record_call(uploads, *rest):
        scored.append(uploads.name)
        return score_image(uploads, *rest)

    monkeypatch.setattr(study_module, "score_image", record_call)
    (first,) = study.score_examples("", study.list_examples()[:1], GRID)
    again, _ = study.score_examples("", study.list_examples(), GRID)
    assert scored == ["4", "5"]
    np.testing.assert_equal(vars(again), vars(first))
    study.score_examples("", study.list_examples()[:1], GRID[:1])
    study.score_examples("", study.list_examples()[:1], GRID, SyntheticDegradation("jpeg", 10))
    assert scored == ["4", "5", "4", "4"]


@pytest.mark.parametrize("package", ["tvseg", "tvseg_train"])
def test_source_change_invalidates_the_cache(data, tmp_path, monkeypatch, package):
    study = Study(data, "test", tmp_path, max_image_count=1)
    for version in "12":

        def hash_sources(directory=PACKAGE_DIRECTORY, version=version):
            return version if directory.name == package else ""

        monkeypatch.setattr(study_module, "hash_sources", hash_sources)
        study.score_examples("", study.list_examples(), GRID)
    assert len(list(tmp_path.glob("*.json"))) == 2


def test_scores_follow_the_model_in_use(data, tmp_path):
    study = Study(data, "test", tmp_path, max_image_count=1, training_steps=2)
    copied = shutil.copytree(
        SHIPPED_DIRECTORY, tmp_path / "copy", ignore=shutil.ignore_patterns("deep*")
    )
    coverings = []
    for directory in None, study.train_cae(study.list_images("train")), copied:
        with use_model_directory(directory):
            coverings.append(
                study.score_examples("", study.list_examples(), GRID)[0].scores["covering"].tolist()
            )
    assert coverings[0] == coverings[2] != coverings[1]
