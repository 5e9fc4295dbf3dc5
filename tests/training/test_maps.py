import cv2
import numpy as np

from tests.jobs.test_tiled_pipeline import make_fields
from tvseg.evaluation.dataset import find_examples
from tvseg.segmentation.maps.weights import MapWeights
from tvseg_train.cli import main
from tvseg_train.map_cases import MapCase


def test_fitted_map_weights_recover_fields_at_their_area(tmp_path):
    for directory, part in ("images", 0), ("truths", 1):
        (tmp_path / directory).mkdir()
        for seed in range(3):
            array = make_fields((150, 150), 3, seed=seed)[part].astype(np.uint16)
            cv2.imwrite(str(tmp_path / directory / f"{seed}.png"), array)
    assert main(["maps", f"--data={tmp_path}", "--generations=2", f"--out={tmp_path}"]) == 0
    weights = MapWeights.model_validate_json((tmp_path / "map_weights.json").read_text())
    merged = MapCase.from_example(find_examples(tmp_path)[0]).agglomerate(weights.term_weights)
    regions = merged.cut(400, weights.costs[weights.areas.index(400)])
    assert 300 < 150**2 / regions.max() < 530
    assert merged.compute_covering(regions) > 0.75
