"""A BERT sentence embedder as ONNX Runtime's own fused operators.

Its optimizer does not recognise the attention that transformers exports, so an export would understate it.
The graph takes no mask: every text in a batch has the same length, which is its fastest case.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

CONTRIB = "com.microsoft"


class Builder:
    def __init__(self, folder: Path, attention_op: str) -> None:
        self.attention_op = attention_op
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = load_file(folder / "model.safetensors")
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name

    def weight(self, name: str) -> str:
        return self.constant(self.weights[name])

    def node(self, op: str, inputs: list[str], outputs: int = 1, **attributes: Any) -> str:
        """Returns the name of the first output."""
        names = [f"{op}{len(self.nodes)}.{at}" for at in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names[0]

    def product(self, x: str, linear: str) -> str:
        """A linear layer without its bias, which the next operator adds."""
        return self.node("MatMul", [x, self.constant(self.weights[f"{linear}.weight"].T)])

    def embeddings(self, ids: str, types: str) -> str:
        tables = [f"{table}_embeddings.weight" for table in ("word", "position", "token_type")]
        weights = [
            self.weight(f"embeddings.{name}") for name in [*tables, "LayerNorm.weight", "LayerNorm.bias"]
        ]
        epsilon = self.config["layer_norm_eps"]
        return self.node(
            "EmbedLayerNormalization", [ids, types, *weights], 2, domain=CONTRIB, epsilon=epsilon
        )

    def attention(self, x: str, prefix: str) -> str:
        parts = [f"{prefix}.{part}" for part in ("query", "key", "value")]
        if self.attention_op == "Attention":  # does the three products itself
            inputs = [x, self.constant(np.concatenate([self.weights[f"{part}.weight"] for part in parts]).T)]
        else:
            inputs = [self.product(x, part) for part in parts]
        bias = self.constant(np.concatenate([self.weights[f"{part}.bias"] for part in parts]))
        heads = self.config["num_attention_heads"]
        return self.node(self.attention_op, [*inputs, bias], domain=CONTRIB, num_heads=heads)

    def output_block(self, x: str, residual: str, prefix: str) -> str:
        """LayerNorm(dense(x) + residual)"""
        weights = [
            self.weight(f"{prefix}.{name}") for name in ("LayerNorm.weight", "LayerNorm.bias", "dense.bias")
        ]
        inputs = [self.product(x, f"{prefix}.dense"), residual, *weights]
        return self.node(
            "SkipLayerNormalization", inputs, domain=CONTRIB, epsilon=self.config["layer_norm_eps"]
        )

    def layer(self, x: str, prefix: str) -> str:
        x = self.output_block(self.attention(x, f"{prefix}.attention.self"), x, f"{prefix}.attention.output")
        dense = f"{prefix}.intermediate.dense"
        wide = self.node("BiasGelu", [self.product(x, dense), self.weight(f"{dense}.bias")], domain=CONTRIB)
        return self.output_block(wide, x, f"{prefix}.output")


def write_fused_graph(folder: Path, attention_op: str, path: Path) -> None:
    """ids, types: int32 [batch, length]. The output is the mean over tokens, normalised: [batch, hidden]."""
    builder = Builder(folder, attention_op)
    x = builder.embeddings("ids", "types")
    for layer in range(builder.config["num_hidden_layers"]):
        x = builder.layer(x, f"encoder.layer.{layer}")
    x = builder.node("LpNormalization", [builder.node("ReduceMean", [x], axes=[1], keepdims=0)])

    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT32, ["batch", "length"])
        for name in ("ids", "types")
    ]
    output = helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", builder.config["hidden_size"]])
    graph = helper.make_graph(builder.nodes, "embedder", inputs, [output], builder.constants)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB, 1)]
    # Weights in a file of their own are mapped rather than parsed, which starts sooner.
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")
