import cv2
import numpy as np
import pytest
from scipy.special import expit
from skimage import data

from tests.segmentation.partitions import compute_covering
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.hierarchy import Hierarchy
from tvseg.imaging.normalisation import normalise_image
from tvseg.segmentation.merge import oversegment_image
from tvseg.segmentation.merging.cost import LENGTH
from tvseg.segmentation.merging.graph import build_region_graph
from tvseg.segmentation.merging.pixel_features import PixelFeatures
from tvseg.segmentation.merging.weights import compute_merge_order, load_merge_weights
from tvseg_train.cli import main
from tvseg_train.drawings import generate_drawing
from tvseg_train.fit import fit_logistic_regression
from tvseg_train.fit_cases import Samples, TrainingGraph, measure_case
from tvseg_train.fit_search import score_covering


def test_logistic_regression_recovers_weights_from_probabilities():
    rng = np.random.default_rng(0)
    inputs = np.column_stack([rng.normal(2, 1, (500, 3)), np.full(500, 7)])
    targets = expit(0.3 + inputs @ (1, -2, 0.5, 0))
    actual = fit_logistic_regression([Samples(inputs, targets, rng.uniform(1, 5, 500))])
    assert actual == pytest.approx([0.3, 1, -2, 0.5, 0], abs=2e-3)


def make_collage(seed):
    rng, truth = np.random.default_rng(seed), np.zeros((150, 200), np.uint8)
    cv2.circle(truth, rng.integers(50, 110, 2).tolist(), 45, 1, -1)
    grass = data.grass()[seed * 40 :, :200, None][:150] * rng.uniform(0.3, 1, 3)
    return np.where(truth[..., None], (30, 30, 220), grass).astype(np.uint8), truth


def test_contracted_graph_matches_graph_of_the_cut():
    pixels, truth = generate_drawing(2)
    case = measure_case(DecodedImage(pixels), [truth], "merge")
    weights = load_merge_weights("merge")
    graph, merges = (
        TrainingGraph.from_case(case, weights),
        compute_merge_order(case.features, weights)[0],
    )
    cut = graph.contract(merges, 9)
    leaves = oversegment_image(
        PixelFeatures.from_image(normalise_image(DecodedImage(pixels), truth.shape)), None
    )
    labels = Hierarchy(leaves, merges).cut(regions=9)
    expected, scale = build_region_graph(labels), np.sqrt(481 * 321 / truth.size).clip(1)
    np.testing.assert_array_equal(cut.edges, expected.edges)
    np.testing.assert_allclose(cut.edge_sums[:, LENGTH], expected.lengths * scale, 1e-4)
    assert score_covering(cut, merges[:0]) == pytest.approx(compute_covering(labels, truth), 1e-4)


def test_weights_fitted_to_user_data_are_served(tmp_path, start_server):
    for directory, part in ("images", 0), ("truths", 1):
        (tmp_path / directory).mkdir()
        for seed in range(6):
            cv2.imwrite(str(tmp_path / directory / f"{seed}.png"), make_collage(seed)[part])
    assert main(["merge", f"--data={tmp_path}", "--split=", f"--out={tmp_path / 'model'}"]) == 0
    assert (tmp_path / "model" / "merge_weights.manifest.json").exists()
    pixels, truth = make_collage(7)
    with start_server(model_dir=tmp_path / "model").client() as client:
        upload = {"image": cv2.imencode(".png", pixels)[1].tobytes()}
        response = client.post("/segment?regions=2", files=upload)
    labels = cv2.imdecode(np.frombuffer(response.content, np.uint8), cv2.IMREAD_UNCHANGED)
    assert compute_covering(labels, truth) > 0.95
