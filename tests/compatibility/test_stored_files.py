"""Files in `data/` were written by version 0.1.0. They must open in every later version."""

import json
import os
import subprocess
import sys
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from tests.segmentation.partitions import compute_covering
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.merging.cost import TERMS
from tvseg.segmentation.merging.weights import Weights, get_stored_name
from tvseg.segmentation.postprocessing.postprocess import measure_regions

DATA = Path(__file__).parent / "data"


def run_with_stored_models(*arguments):
    environment = os.environ | {"TVSEG_MODEL_DIR": str(DATA / "models")}
    command = [sys.executable, "-m", "tvseg", *arguments, DATA / "coffee.png", "-o", "-"]
    return subprocess.check_output(command, env=environment)


def decode_png(content):
    return np.asarray(Image.open(BytesIO(content)), np.int32)


def cut_tree(document, region_count):
    """Follow the documented layout of `tvseg-tree` 1."""
    leaves = decode_png(b64decode(document["leaves_png"])) @ np.int32([1, 2**8, 2**16])
    merges, levels = np.int32(document["merges"]), np.float32(document["levels"])
    assert leaves.max() == document["leaf_count"]
    assert leaves.shape == (document["height"], document["width"])
    return Hierarchy(leaves, merges, levels).cut(regions=region_count)


def test_stored_smoother_gives_released_output():
    smoothed = decode_png(run_with_stored_models("smooth", "--smoother", "cae"))
    expected = decode_png((DATA / "coffee-cae.png").read_bytes())
    assert np.abs(smoothed - expected).max() <= 1  # Rounding differs between instruction sets.


def test_stored_tree_cuts_to_released_labels():
    document = json.loads((DATA / "coffee.tree.json").read_text())
    expected = decode_png((DATA / "coffee-labels.png").read_bytes())
    np.testing.assert_array_equal(cut_tree(document, document["regions"]), expected)


def test_stored_weights_give_released_tree():
    stored = json.loads((DATA / "coffee.tree.json").read_text())
    current = json.loads(run_with_stored_models("segment", "--regions", "6", "--format", "tree"))
    assert (current["format"], current["version"]) == ("tvseg-tree", 1)
    # Levels depend on the weights' cost scale, which differs from that of the shipped weights.
    # The leaves differ from those of the release, so only the last merges are comparable.
    current_level, stored_level = (np.median(tree["levels"][-20:]) for tree in (current, stored))
    assert abs(current_level - stored_level) < 0.03
    # The leaves differ from those of the release, which changes one of the last merges: 0.81.
    assert compute_covering(cut_tree(current, 6), cut_tree(stored, 6)) > 0.75


def test_every_stored_weight_has_a_cue_or_a_term():
    weights = Weights.model_validate_json((DATA / "models" / "merge_weights.json").read_text())
    image = PlanarImage(np.random.default_rng(0).random((3, 8, 8), np.float32), colour=True)
    features = measure_regions(np.arange(1, 65, dtype=np.int32).reshape(8, 8), image)
    assert weights.cues.keys() <= set(map(get_stored_name, features.cues))
    assert weights.terms.keys() <= set(map(get_stored_name, TERMS))
