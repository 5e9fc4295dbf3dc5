import json

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from tvseg.cli.main import main
from tvseg.selection.model import load_select_weights
from tvseg.selection.simulation import find_next_point, iter_objects
from tvseg_train.cli import main as train
from tvseg_train.selection.initial_weights import INITIAL_WEIGHTS


def test_next_point_is_the_deepest_error():
    rng = np.random.default_rng(0)
    for _ in range(20):
        mask, truth, is_scored = (cv2.blur(rng.random((30, 40)), (9, 9)) > 0.49 for _ in range(3))
        depths = sum(
            distance_transform_edt(np.pad(errors & is_scored, 1))[1:-1, 1:-1]
            for errors in (mask & ~truth, truth & ~mask)
        )
        x, y, is_foreground = find_next_point(mask, truth, is_scored)
        assert depths[y, x] == depths.max()
        assert is_foreground == truth[y, x]
        x, y, is_foreground = find_next_point(mask, truth, is_scored, rng)
        assert depths[y, x] >= depths.max() / 2 - 1e-6
        assert is_foreground == truth[y, x]
    assert find_next_point(truth, truth, is_scored) is None


def test_255_is_void_only_beside_other_labels():
    ((truth, is_scored),) = iter_objects(np.array([[0, 1, 255]]))
    assert (truth.tolist(), is_scored.tolist()) == ([[0, 1, 0]], [[1, 1, 0]])
    ((truth, is_scored),) = iter_objects(np.array([[0, 255]]))
    assert (truth.tolist(), is_scored.tolist()) == ([[0, 1]], [[1, 1]])


def write_data_set(directory):
    """One image with a visible square, and a labelled object that is not visible."""
    labels = np.zeros((60, 80), np.uint8)
    labels[10:40, 10:40], labels[5:55, 50:75] = 1, 2
    labels[15:45, 58:75] = 0
    for name, pixels in ("images", (labels == 1) * np.uint8(200)), ("truths", labels):
        (directory / name).mkdir()
        cv2.imwrite(directory / name / "one.png", pixels)


def test_benchmark_counts_the_clicks_of_each_object(tmp_path):
    write_data_set(tmp_path)
    output = tmp_path / "clicks.json"
    assert main(["benchmark", "clicks", "--data", str(tmp_path), "--json", str(output)]) == 0
    report = json.loads(output.read_text())
    visible, invisible = (each["ious"] for each in report["objects"])
    assert len(visible) == 1
    assert 2 < len(invisible) <= 20
    assert report["summary"]["clicks_to_90"] == (1 + len(invisible)) / 2


def test_benchmark_resizes_the_image_with_its_truth(tmp_path):
    write_data_set(tmp_path)
    options = ["--megapixels", "0.001", "--json", str(output := tmp_path / "clicks.json")]
    assert main(["benchmark", "clicks", "--data", str(tmp_path), *options]) == 0
    assert json.loads(output.read_text())["objects"][0]["ious"][0] > 0.85


def test_fit_is_reproducible_and_has_the_shipped_cues(tmp_path):
    write_data_set(tmp_path)
    contents = []
    for output_directory in tmp_path / "first", tmp_path / "second":
        options = ["--data", str(tmp_path), "--rounds", "1", "--out", str(output_directory)]
        assert train(["select", *options]) == 0
        contents.append((output_directory / "merge_select_weights.json").read_text())
    assert contents[0] == contents[1]
    for kind, weights in load_select_weights("merge").items():
        initial, fitted = INITIAL_WEIGHTS[kind].model_dump(), json.loads(contents[0])[kind]
        for model, shipped in weights.model_dump().items():
            assert fitted[model].keys() == shipped.keys()
            assert fitted[model] != initial[model]
