"""ONNX Runtime sessions, configured for a server."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from tvseg.core.model_files import Model, TensorSpecs, save_model
from tvseg.core.models import load_model
from tvseg.errors import NotInstalled

IMAGE_TENSOR, IMAGE_SPEC = "picture", "float[1,3,height,width]"
"""The stored name and the type of the image input of every network."""

MIN_WEIGHT = 1e-12
"""Products of smaller weights can be subnormal, which slows a convolution 40-fold on Intel CPUs."""

TELEMETRY_VARIABLE = "ORT_DISABLE_TELEMETRY"
_environment_lock = Lock()


def get_session(name: str, **inputs: str) -> Any:
    """Return the shared session of the model `name`, which must have the tensor specs `inputs`."""
    model = load_model(name)
    if inputs and inputs != model.manifest.inputs:
        raise NotInstalled(
            f"The model {name} has the inputs {model.manifest.inputs}; expected {inputs}. "
            "It belongs to another network: train or install it again."
        )
    return model.parse(_open_model)


def open_session(graph: bytes) -> Any:
    """Return a single-threaded session of a serialised graph. It serves concurrent calls."""
    with _disable_telemetry():
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # The arena never releases its peak, and memory patterns are cached for every input size.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def save_graph(
    directory: Path, name: str, graph: bytes, recipe: dict[str, Any], data: list[str]
) -> None:
    """Save a serialised graph as the model `name`. `recipe` and `data` go into its manifest."""
    graph = zero_tiny_weights(graph)
    save_model(
        directory,
        f"{name}.onnx",
        graph,
        **read_tensor_specs(graph),
        tiny_weights_zeroed=True,
        recipe=recipe,
        data=data,
    )


def zero_tiny_weights(graph: bytes) -> bytes:
    """Return a serialised graph in which every weight below `MIN_WEIGHT` in magnitude is zero."""
    from onnx import TensorProto, load_from_string, numpy_helper

    model = load_from_string(graph)
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and tensor.dims:  # A scalar may be an epsilon.
            weights = numpy_helper.to_array(tensor)
            zeroed = np.where(np.abs(weights) < MIN_WEIGHT, np.float32(0), weights)
            tensor.CopyFrom(numpy_helper.from_array(zeroed, tensor.name))
    return model.SerializeToString()


def read_tensor_specs(graph: bytes) -> dict[str, TensorSpecs]:
    """Return the `inputs` and `outputs` of a serialised graph, in the format of its manifest."""
    session = open_session(graph)
    return {
        "inputs": _format_tensor_specs(session.get_inputs()),
        "outputs": _format_tensor_specs(session.get_outputs()),
    }


def _open_model(model: Model) -> Any:
    is_zeroed = model.manifest.tiny_weights_zeroed  # Then the import of onnx is avoided.
    try:
        return open_session(model.content if is_zeroed else zero_tiny_weights(model.content))
    except Exception as error:  # The errors of protobuf and ONNX Runtime share no other base class.
        raise NotInstalled(f"{model.path.name} is not a valid ONNX graph: {error}") from None


@contextmanager
def _disable_telemetry() -> Iterator[None]:
    """Set the variable within the block only: ONNX Runtime reads it once, when it initialises."""
    with _environment_lock:
        previous = os.environ.get(TELEMETRY_VARIABLE)
        os.environ[TELEMETRY_VARIABLE] = "1"
        try:
            yield
        finally:
            if previous is None:
                del os.environ[TELEMETRY_VARIABLE]
            else:
                os.environ[TELEMETRY_VARIABLE] = previous


def _format_tensor_specs(tensors: list[Any]) -> TensorSpecs:
    return {
        tensor.name: f"{tensor.type[len('tensor(') : -1]}[{','.join(map(str, tensor.shape))}]"
        for tensor in tensors
    }
