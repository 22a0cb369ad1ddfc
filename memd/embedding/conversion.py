"""Turns the reranker's published weights into an int8 ONNX model. Only `model fetch` imports this module.

The weights are those of a BERT classifier, in the safetensors format. The graph is written here from ONNX
Runtime's fused operators, since the usual exporter needs torch, which is larger than all the rest of memd.
"""

import json
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic
from safetensors.numpy import load_file

_FUSED = "com.microsoft"
_INPUTS = ("input_ids", "token_type_ids")


class _Graph:
    """An ONNX graph that is being built. A method that adds to it returns the name of the new value."""

    def __init__(self, weights: dict[str, Any], epsilon: float) -> None:
        self.weights, self.epsilon = weights, epsilon
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, array: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name

    def weight(self, name: str) -> str:
        return self.constant(self.weights[name])

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def times(self, value: str, layer: str) -> str:
        """Multiply by a linear layer's matrix. The caller adds the bias, which most fused operators take."""
        return self.node("MatMul", value, self.constant(self.weights[f"{layer}.weight"].T))

    def linear(self, value: str, layer: str) -> str:
        return self.node("Add", self.times(value, layer), self.weight(f"{layer}.bias"))

    def add_and_normalize(self, value: str, skip: str, block: str) -> str:
        weights = (
            self.weight(f"{block}.{name}") for name in ("LayerNorm.weight", "LayerNorm.bias", "dense.bias")
        )
        dense = self.times(value, f"{block}.dense")
        return self.node("SkipLayerNormalization", dense, skip, *weights, domain=_FUSED, epsilon=self.epsilon)

    def embeddings(self) -> str:
        tables = (f"{kind}_embeddings.weight" for kind in ("word", "position", "token_type"))
        weights = (
            self.weight(f"bert.embeddings.{n}") for n in (*tables, "LayerNorm.weight", "LayerNorm.bias")
        )
        value = self.node("EmbedLayerNormalization", *_INPUTS, *weights, domain=_FUSED, epsilon=self.epsilon)
        self.nodes[-1].output.append("mask")  # The operator requires it. One text at a time needs no mask.
        return value

    def encoder_layer(self, value: str, layer: str, heads: int) -> str:
        parts = [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")]
        matrix = self.constant(np.hstack([self.weights[f"{part}.weight"].T for part in parts]))
        bias = self.constant(np.hstack([self.weights[f"{part}.bias"] for part in parts]))
        attention = self.node("Attention", value, matrix, bias, domain=_FUSED, num_heads=heads)
        attended = self.add_and_normalize(attention, value, f"{layer}.attention.output")
        wide = f"{layer}.intermediate.dense"
        active = self.node("BiasGelu", self.times(attended, wide), self.weight(f"{wide}.bias"), domain=_FUSED)
        return self.add_and_normalize(active, attended, f"{layer}.output")


def convert(folder: str, target: str) -> None:
    """Write the model whose `config.json` and `model.safetensors` are in `folder` to the file `target`."""
    config = json.loads(Path(folder, "config.json").read_bytes())
    graph = _Graph(load_file(os.path.join(folder, "model.safetensors")), config["layer_norm_eps"])
    value = graph.embeddings()
    for number in range(config["num_hidden_layers"]):
        value = graph.encoder_layer(value, f"bert.encoder.layer.{number}", config["num_attention_heads"])
    first_token = graph.node("Gather", value, graph.constant(np.zeros(1, np.int64)), axis=1)
    score = graph.linear(graph.node("Tanh", graph.linear(first_token, "bert.pooler.dense")), "classifier")

    inputs = [helper.make_tensor_value_info(name, TensorProto.INT32, [1, "tokens"]) for name in _INPUTS]
    output = helper.make_tensor_value_info(score, TensorProto.FLOAT, [1, 1, 1])
    model = helper.make_model(
        helper.make_graph(graph.nodes, "reranker", inputs, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)],
        ir_version=8,  # The default is the newest, which an older ONNX Runtime refuses.
    )
    logging.disable(logging.WARNING)  # The quantizer advises on graphs that an exporter made.
    quantize_dynamic(
        model,
        target,
        op_types_to_quantize=["MatMul", "Attention"],
        # Without VNNI, an x86 processor overflows on weights of 8 bits. 7 bits for each column are as exact.
        per_channel=True,
        reduce_range=True,
        extra_options={"DefaultTensorType": TensorProto.FLOAT},
    )
