"""Export from torch to one ONNX graph that accepts any image size."""

import logging
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from tvseg.core.onnx import open_session, zero_tiny_weights
from tvseg_train.network import Network

OPSET_VERSION = 18
VERIFIED_SHAPES = (1, 1), (1, 9), (2, 3), (5, 5), (8, 1), (37, 50), (64, 64), (321, 481)
TOLERANCE = 1e-4


def export_network(network: Network) -> bytes:
    """Return the serialised graph of `network`, verified against torch."""
    example = network.get_inputs(torch.rand(1, 3, 37, 50))
    shape: list[int | str] = [1, network.output_channels, *network.output_axes]
    graph = convert_to_onnx(network.optimise_for_export(), example, {network.output_name: shape})
    verify_graph(graph, network)
    return graph


def convert_to_onnx(
    module: nn.Module,
    example_inputs: Mapping[str, Tensor],
    output_shapes: Mapping[str, Sequence[int | str]],
) -> bytes:
    """Return the serialised graph of `module`. Its first input has a dynamic height and width."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It warns that torchvision is absent.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # The exporter uses deprecated torch APIs.
        program = torch.onnx.export(
            module.eval(),
            tuple(example_inputs.values()),
            input_names=list(example_inputs),
            output_names=list(output_shapes),
            dynamic_shapes=[{2: "height", 3: "width"}] + [None] * (len(example_inputs) - 1),
            opset_version=OPSET_VERSION,
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # Its stack traces contain local paths.
    model = program.model_proto
    del model.graph.value_info[:]
    for tensor in model.graph.output:
        dimensions = tensor.type.tensor_type.shape.dim
        for dimension, size in zip(dimensions, output_shapes[tensor.name], strict=True):
            setattr(dimension, "dim_value" if isinstance(size, int) else "dim_param", size)
    return zero_tiny_weights(model.SerializeToString())


def verify_graph(graph: bytes, network: Network) -> None:
    """Assert that `graph` and `network` agree within `TOLERANCE` at each of `VERIFIED_SHAPES`."""
    session, generator = open_session(graph), torch.Generator().manual_seed(0)
    for shape in VERIFIED_SHAPES:
        inputs = network.get_inputs(torch.rand(1, 3, *shape, generator=generator))
        with torch.no_grad():
            expected = network(*inputs.values()).numpy()
        (output,) = session.run(None, {name: value.numpy() for name, value in inputs.items()})
        message = f"ONNX and torch disagree at the shape {shape}"
        np.testing.assert_allclose(output, expected, 0, TOLERANCE, err_msg=message, strict=True)
