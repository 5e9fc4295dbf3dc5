import os

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tvseg.core import models
from tvseg.core.model_files import read_model, save_model
from tvseg.core.models import SHIPPED_DIRECTORY, load_model
from tvseg.core.onnx import MIN_WEIGHT, get_session, open_session, read_tensor_specs
from tvseg.errors import NotInstalled
from tvseg.settings import Settings

shipped_networks = pytest.mark.parametrize(
    "name", sorted({path.stem for path in SHIPPED_DIRECTORY.glob("cae*.onnx")})
)


def count_tiny_weights(graph):
    arrays = map(numpy_helper.to_array, onnx.load_from_string(graph).graph.initializer)
    return sum(np.count_nonzero(weights[abs(weights) < MIN_WEIGHT]) for weights in arrays)


def test_session_is_shared_single_threaded_and_does_not_spin():
    options = get_session("cae").get_session_options()
    assert get_session("cae") is get_session("cae")
    assert options.intra_op_num_threads == 1
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"


@pytest.mark.parametrize("initial", [None, "0"])
def test_telemetry_variable_is_set_only_while_a_session_opens(monkeypatch, initial):
    get_session("cae")  # Initialises ONNX Runtime with its telemetry off.
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    if initial is None:
        monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setattr("onnxruntime.InferenceSession", lambda *_, **__: dict(os.environ))
    assert open_session(b"")["ORT_DISABLE_TELEMETRY"] == "1"
    assert os.environ.get("ORT_DISABLE_TELEMETRY") == initial


@shipped_networks
def test_manifest_matches_the_tensors_of_the_graph(name):
    model = load_model(name)
    expected = model.manifest.model_dump(include={"inputs", "outputs"})
    assert read_tensor_specs(model.content) == expected


@shipped_networks
def test_shipped_network_has_no_tiny_weights(name):
    model = read_model(SHIPPED_DIRECTORY, name)
    assert model.manifest.tiny_weights_zeroed
    assert count_tiny_weights(model.content) == 0


def test_tiny_weights_of_an_older_model_are_zeroed_on_loading(tmp_path, monkeypatch):
    model = onnx.load(SHIPPED_DIRECTORY / "cae.onnx")
    tensor = next(tensor for tensor in model.graph.initializer if len(tensor.dims) == 4)
    weights = numpy_helper.to_array(tensor).copy()
    weights[0] = 1e-20
    tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))
    save_model(tmp_path, "cae.onnx", model.SerializeToString(), recipe={}, data=[])
    monkeypatch.setattr(models, "get_settings", lambda: Settings(model_dir=tmp_path))
    monkeypatch.setattr("tvseg.core.onnx.open_session", lambda graph: graph)
    assert count_tiny_weights(load_model("cae").content) == weights[0].size
    assert count_tiny_weights(get_session("cae")) == 0


def test_model_with_other_inputs_is_rejected():
    with pytest.raises(NotInstalled, match="strength"):
        get_session("cae_plus", picture="float[1,3,height,width]")


def test_invalid_graph_is_rejected(tmp_path, monkeypatch):
    save_model(tmp_path, "cae.onnx", b"not a graph", recipe={}, data=[])
    monkeypatch.setattr(models, "get_settings", lambda: Settings(model_dir=tmp_path))
    with pytest.raises(NotInstalled, match="not a valid ONNX graph"):
        get_session("cae")
