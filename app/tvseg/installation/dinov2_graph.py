"""DINOv2's forward pass as an ONNX graph with int8 weights, built from its published tensors."""

from collections.abc import Mapping
from math import isqrt
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from tvseg.core.arrays import Array, Floats
from tvseg.core.onnx import IMAGE_TENSOR

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HEAD_SIZE = 64
LAYER_NORM_EPSILON = 1e-6
MAX_QUANTISED_WEIGHT = 64
"""Seven bits of range keep the 16-bit sums of CPUs without VNNI from saturating."""

RUNTIME_DOMAIN = "com.microsoft"
"""ONNX Runtime's fused operators, which take half the time of their standard equivalents."""

OPSETS = {"": 18, RUNTIME_DOMAIN: 1}
IR_VERSION = 10


def build_graph(weights: Mapping[str, Floats]) -> bytes:
    """Return the serialised graph for `weights`, which have the publisher's tensor names.

    It maps a (1, 3, height, width) RGB image on 0..1, in whole patches, to (patches, channels).
    """
    graph = GraphBuilder(weights)
    tokens = _embed_patches(graph)
    for index in range(sum(name.endswith(".norm1.weight") for name in weights)):
        tokens = _add_attention(graph, tokens, f"encoder.layer.{index}")
        tokens = _add_mlp(graph, tokens, f"encoder.layer.{index}")
    tokens = graph.add("Squeeze", graph.add_layer_norm(tokens, "layernorm"), np.array([0]))
    patch_tokens = graph.add("Slice", tokens, np.array([1]), np.array([np.iinfo(np.int64).max]))
    return graph.serialise(patch_tokens)


class GraphBuilder:
    """Collects nodes and constants. A tensor of the graph is referred to by its name."""

    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self.weights = weights
        self.channel_count = len(weights["layernorm.weight"])
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Append a node with one output, and return that output. An array input is a constant."""
        names = [each if isinstance(each, str) else self._add_constant(each) for each in inputs]
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_layer_norm(self, tokens: str, layer: str) -> str:
        scale, bias = self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"]
        return self.add("LayerNormalization", tokens, scale, bias, epsilon=LAYER_NORM_EPSILON)

    def add_quantisation(self, tokens: str) -> list[str]:
        """Return `tokens` as uint8, with their scale and their zero point."""
        outputs = [f"{tokens}_{part}" for part in ("uint8", "scale", "zero_point")]
        self.nodes.append(helper.make_node("DynamicQuantizeLinear", [tokens], outputs))
        return outputs

    def add_linear(self, quantised: list[str], layer: str, gain: Floats | float = 1) -> str:
        """Apply the linear `layer`, with the per-channel `gain` folded in, to quantised tokens."""
        tokens, token_scale, token_zero_point = quantised
        weight = self.weights[f"{layer}.weight"].T * gain
        scale = np.abs(weight).max(axis=0) / MAX_QUANTISED_WEIGHT
        integers, zero_points = np.rint(weight / scale).astype(np.int8), np.zeros(len(scale), "i1")
        product = self.add("MatMulInteger", tokens, integers, token_zero_point, zero_points)
        product = self.add("Cast", product, to=TensorProto.FLOAT)
        product = self.add("Mul", product, self.add("Mul", token_scale, scale))
        return self.add("Add", product, self.weights[f"{layer}.bias"] * gain)

    def serialise(self, features: str) -> bytes:
        """Return the model whose output is the tensor `features`."""
        describe = helper.make_tensor_value_info
        graph = helper.make_graph(
            [*self.nodes, helper.make_node("Identity", [features], ["features"])],
            "dinov2",
            [describe(IMAGE_TENSOR, TensorProto.FLOAT, [1, 3, "height", "width"])],
            [describe("features", TensorProto.FLOAT, ["patches", self.channel_count])],
            self.constants,
        )
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return model.SerializeToString()

    def _add_constant(self, values: Array) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def _embed_patches(graph: GraphBuilder) -> str:
    """Return the (1, 1 + patches, channels) tokens: the class token, then the patches by row."""
    weights, projection = graph.weights, "embeddings.patch_embeddings.projection"
    mean, std = np.array([IMAGENET_MEAN, IMAGENET_STD], np.float32)[..., None, None]
    image = graph.add("Div", graph.add("Sub", IMAGE_TENSOR, mean), std)
    kernels, bias = weights[f"{projection}.weight"], weights[f"{projection}.bias"]
    patches = graph.add("Conv", image, kernels, bias, strides=kernels.shape[2:])
    patches = graph.add("Transpose", graph.add("Squeeze", patches, np.array([0])), perm=[1, 2, 0])
    positions = weights["embeddings.position_embeddings"][0]
    patches = graph.add("Add", patches, _resize_positions(graph, positions[1:], patches))
    patches = graph.add("Reshape", patches, np.array([1, -1, graph.channel_count]))
    return graph.add("Concat", weights["embeddings.cls_token"] + positions[0], patches, axis=1)


def _resize_positions(graph: GraphBuilder, positions: Floats, patches: str) -> str:
    """Resample the square grid of position embeddings bicubically to the grid of `patches`.

    Resizing two identity matrices and multiplying by them saves the 35 ms of a direct Resize.
    """
    size = isqrt(len(positions))
    matrices = []
    for axis in 0, 1:
        length = graph.add("Shape", patches, start=axis, end=axis + 1)
        shape = graph.add("Concat", length, np.array([size]), axis=0)
        identity = np.eye(size, dtype=np.float32)
        matrices.append(graph.add("Resize", identity, "", "", shape, mode="cubic"))
    row_matrix, column_matrix = matrices
    grid = positions.reshape(size, size, -1)
    rows = graph.add("Einsum", row_matrix, grid, equation="ry,yxc->rxc")
    return graph.add("MatMul", column_matrix, rows)


def _add_attention(graph: GraphBuilder, tokens: str, block: str) -> str:
    normalised = graph.add_quantisation(graph.add_layer_norm(tokens, f"{block}.norm1"))
    qkv_projections = [
        graph.add_linear(normalised, f"{block}.attention.attention.{name}")
        for name in ("query", "key", "value")
    ]
    head_count = graph.channel_count // HEAD_SIZE
    attended = graph.add(
        "MultiHeadAttention", *qkv_projections, num_heads=head_count, domain=RUNTIME_DOMAIN
    )
    output_projection = graph.add_linear(
        graph.add_quantisation(attended),
        f"{block}.attention.output.dense",
        graph.weights[f"{block}.layer_scale1.lambda1"],
    )
    return graph.add("Add", tokens, output_projection)


def _add_mlp(graph: GraphBuilder, tokens: str, block: str) -> str:
    normalised = graph.add_quantisation(graph.add_layer_norm(tokens, f"{block}.norm2"))
    mlp_fc1 = graph.add_linear(normalised, f"{block}.mlp.fc1")
    activations = graph.add_quantisation(graph.add("Gelu", mlp_fc1, domain=RUNTIME_DOMAIN))
    gain = graph.weights[f"{block}.layer_scale2.lambda1"]
    return graph.add("Add", tokens, graph.add_linear(activations, f"{block}.mlp.fc2", gain))
