import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from skimage import data

from tests.batch.test_cluster import cluster  # noqa: F401
from tvseg.cli.main import main
from tvseg.core.context import JobContext
from tvseg.evaluation.dataset import find_examples
from tvseg.jobs import accuracy_sweep
from tvseg.jobs.accuracy_sweep import Experiment, expand_grid, score_examples
from tvseg.jobs.evaluate_job import evaluate, parse_evaluate_job
from tvseg.jobs.inputs import InputFiles


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


@pytest.fixture
def directory(tmp_path):
    """Two images with truths, one without, and hidden and system files."""
    cup, cat = data.coffee()[::4, ::4], data.chelsea()[::3, ::3]
    for name, pixels in {"cup.v2.JPG": cup, "pets/cat.png": cat, "lone.png": cat}.items():
        save_image(tmp_path / "images" / name, pixels)
    save_image(tmp_path / "truths/cup.v2.png", cup[..., 0] // 128)
    for band in range(2):
        save_image(tmp_path / f"truths/pets/cat/{band}.png", cat[..., band] // 128)
    for name in "images/Thumbs.db", "images/._cup.jpg", "truths/pets/cat/._0.png":
        (tmp_path / name).write_text("junk")
    return tmp_path


def score_directory(directory, experiment):
    with ThreadPoolExecutor(2) as executor:
        return list(score_examples(find_examples(directory), experiment, executor))


def test_images_are_paired_with_their_truths(directory):
    found = {example.name: len(example.truths) for example in find_examples(directory)}
    assert found == {"cup.v2": 1, "pets/cat": 2}


def test_bsds500_split_defaults_to_test(shared):
    root = shared / "bsds500"
    assert find_examples(root) == find_examples(root, "test") != find_examples(root, "train")
    assert len(find_examples(root)) == 200


@pytest.mark.parametrize(
    "axes",
    [
        {
            "method": ["gbs"],
            "regions": [None, 9000, 2, 9],
            "k": [50, 200],
            "smoother": ["none", "tv"],
        },
        {"method": ["kmeans"], "regions": [9, 2], "min_size": [5, 200], "max_side": [60, 500]},
        {"level": [0.7, 0.2, 0.5]},
        {"regions": [3000, 900, 3, 30]},
    ],
)
def test_sweep_scores_equal_those_of_single_requests(directory, axes):
    settings, example = expand_grid(axes), find_examples(directory)[1]
    image = score_directory(directory, Experiment(settings))[1]
    truths = [path.read_bytes() for path in example.truths]
    files = InputFiles({"image": [example.image.read_bytes()], "truth": truths})
    for index, options in enumerate(settings):
        body = json.loads(evaluate(files, parse_evaluate_job(options), JobContext()).content)
        expected = body["scores"] | {"regions": body["regions"]}
        assert {name: curve[index] for name, curve in image.scores.items()} == expected


def test_sweep_reuses_smoothed_images_and_hierarchies(directory, monkeypatch):
    calls = []
    for name in "preprocess_image", "build_hierarchy":
        original = getattr(accuracy_sweep, name)
        spy = lambda *a, name=name, original=original, **k: calls.append(name) or original(*a, **k)  # noqa: E731
        monkeypatch.setattr(accuracy_sweep, name, spy)
    axes = {"regions": [2, 4], "k": [9, 99, 999], "smoother": ["tv", "none"], "method": ["gbs"]}
    images = len(score_directory(directory, Experiment(expand_grid(axes))))
    assert calls.count("preprocess_image") == 2 * images
    assert calls.count("build_hierarchy") == 6 * images


def test_degradation_is_applied_before_segmentation(directory):
    def blank(image):
        return replace(image, pixels=image.pixels * (image.name != "cup.v2"))

    cup, cat = score_directory(directory, Experiment([{"method": "gbs"}], corrupt=blank))
    assert cup.scores["regions"] == 1 < cat.scores["regions"]


def test_printed_scores_match_json_report(directory, capsys):
    arguments = ["--data", str(directory), "--json", str(directory / "out.json")]
    assert main(["benchmark", "accuracy", *arguments, "method=gbs", "k=100:300:3"]) == 0
    report, printed = json.loads((directory / "out.json").read_text()), capsys.readouterr()
    assert [setting["k"] for setting in report["settings"]] == ["100", "200", "300"]
    curves = [image["voi"] for image in report["by_picture"].values()]
    assert report["summary"]["voi"]["ods"] == pytest.approx(np.mean(curves, 0).min())
    assert all(f"{row['ois']:.4f}" in printed.out for row in report["summary"].values())
    assert "lone" in printed.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["method=gbs", "k=100,-1"], "k='-1'"),
        (["method=gbs", "kk=1"], "Unknown option 'kk'"),
        (["k=1", "k=2"], "once"),
        (["k=1:2"], "FIRST:LAST:COUNT"),
        (["k=1:2:99", "sigma=0:1:99"], "9801 settings"),
        (["page=1,2"], "only max_side"),
        (["format=csv"], "no format"),
        (["--split", "val"], "no directory"),
        (["--images", "x"], "either --data"),
    ],
)
def test_bad_argument_is_named(directory, capsys, arguments, message):
    assert main(["benchmark", "accuracy", "--data", str(directory), *arguments]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("truths/cup.v2.png", "cup.v2: The size of the truth is 3x3"),
        ("images/cup.v2.png", "Rename one"),
    ],
)
def test_bad_file_is_named(directory, capsys, name, message):
    save_image(directory / name, np.zeros((3, 3)))
    assert main(["benchmark", "accuracy", "--data", str(directory), "method=gbs"]) == 1
    assert message in capsys.readouterr().err


def test_sets_are_scored_by_kind(tmp_path, capsys):
    truth = np.zeros((90, 120), np.uint8)
    truth[20:40, 20:40], truth[50:70, 70:100] = 1, 2
    for name in "nuclei-a", "fields", "clicks-a", "streets":
        save_image(tmp_path / name / "images/a.png", truth * 100)
        save_image(tmp_path / name / "truths/a.png", truth)
    (tmp_path / "unlabelled/images").mkdir(parents=True)
    arguments = ["method=merge", "--sets", str(tmp_path), "--json", str(tmp_path / "out.json")]
    assert main(["benchmark", "accuracy", *arguments, "--jobs", "1"]) == 0
    clicks, fields, nuclei, streets = json.loads((tmp_path / "out.json").read_text())["sets"]
    assert clicks["score"] == "clicks_to_90"
    assert 1 <= clicks["method=merge"] <= 3
    assert fields["one region"] == pytest.approx(0.4**2 + 0.6**2)
    assert streets["one region"] == pytest.approx((9800**2 + 400**2 + 600**2) / 10800**2)
    assert (nuclei["one region"], nuclei["method=merge"]) == (0, pytest.approx(0.8))
    assert "specialist" in nuclei.keys() - streets.keys()
    assert "0.800" in capsys.readouterr().out


def test_directory_without_sets_is_rejected(tmp_path, capsys):
    assert main(["benchmark", "accuracy", "--sets", str(tmp_path)]) == 1
    assert "contains none" in capsys.readouterr().err


def test_cluster_scores_equal_local_scores(directory, cluster, capsys):  # noqa: F811
    command = ["benchmark", "accuracy", "--data", str(directory), "method=gbs", "k=100,300"]
    assert main(command) == 0
    local = capsys.readouterr().out
    assert main([*command, "--scheduler", cluster.address]) == 0
    assert capsys.readouterr().out == local
