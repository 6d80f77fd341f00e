"""Embedders built from ONNX Runtime's own fused operators: BERT, ALBERT, MobileBERT and GPT-2.

Its optimizer does not recognise the attention that transformers exports, so an export would understate it.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

CONTRIB = "com.microsoft"
QKV = ("query", "key", "value")


class Builder:
    def __init__(self, folder: Path, attention_op: str, padded: bool) -> None:
        self.attention_op = attention_op
        self.lengths = "lengths" if padded else ""
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = load_file(folder / "model.safetensors")
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, TensorProto] = {}

    def constant(self, value: Any, name: str = "") -> str:
        """Layers that ask for one name share one constant."""
        name = name or f"constant{len(self.constants)}"
        if name not in self.constants:
            self.constants[name] = numpy_helper.from_array(np.ascontiguousarray(value), name)
        return name

    def weight(self, name: str) -> str:
        return self.constant(self.weights[name], name)

    def affine(self, prefix: str) -> list[str]:
        return [self.weight(f"{prefix}.weight"), self.weight(f"{prefix}.bias")]

    def node(self, op: str, inputs: list[str], outputs: int = 1, **attributes: Any) -> str:
        """Returns the name of the first output. Output N has .N for its .0."""
        names = [f"{op}{len(self.nodes)}.{at}" for at in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names[0]

    def product(self, x: str, linear: str) -> str:
        """A linear layer without its bias, which the next operator adds."""
        return self.node("MatMul", [x, self.constant(self.weights[f"{linear}.weight"].T, f"{linear}.T")])

    def linear(self, x: str, linear: str) -> str:
        return self.node("Add", [self.product(x, linear), self.weight(f"{linear}.bias")])

    def embeddings(self) -> str:
        tables = [f"embeddings.{table}_embeddings.weight" for table in ("word", "position", "token_type")]
        inputs = ["ids", "types", *map(self.weight, tables), *self.affine("embeddings.LayerNorm")]
        epsilon = self.config["layer_norm_eps"]
        return self.node("EmbedLayerNormalization", inputs, 2, domain=CONTRIB, epsilon=epsilon)

    def positions(self, table: str) -> str:
        length = self.node("Shape", ["ids"], start=1)
        return self.node("Slice", [self.weight(table), self.constant([0]), length])

    def attention(self, sources: list[str], prefix: str, heads: int, causal: bool = False) -> str:
        """`sources` are what Q, K and V are made from. Attention does the products of one itself."""
        parts = [f"{prefix}.{part}" for part in QKV]
        if self.attention_op == "Attention" and len(set(sources)) == 1:
            joined = np.concatenate([self.weights[f"{part}.weight"] for part in parts]).T
            op, inputs = "Attention", [sources[0], self.constant(joined, f"{prefix}.joined")]
        else:
            op, inputs = "MultiHeadAttention", list(map(self.product, sources, parts))
        bias = self.constant(np.concatenate([self.weights[f"{part}.bias"] for part in parts]))
        inputs += [bias, self.lengths] if self.lengths and not causal else [bias]
        return self.node(op, inputs, domain=CONTRIB, num_heads=heads, unidirectional=int(causal))

    def add_and_norm(self, x: str, residual: str, dense: str, norm: str, outputs: int = 1) -> str:
        """LayerNorm(dense(x) + residual). A fourth output is that sum."""
        inputs = [self.product(x, dense), residual, *self.affine(norm), self.weight(f"{dense}.bias")]
        epsilon = self.config.get("layer_norm_eps") or self.config["layer_norm_epsilon"]
        return self.node("SkipLayerNormalization", inputs, outputs, domain=CONTRIB, epsilon=epsilon)

    def widen(self, x: str, dense: str, activation: str) -> str:
        return self.node(activation, [self.product(x, dense), self.weight(f"{dense}.bias")], domain=CONTRIB)


def bert(b: Builder) -> str:
    x = b.embeddings()
    for layer in (f"encoder.layer.{at}" for at in range(b.config["num_hidden_layers"])):
        mixed = b.attention([x] * 3, f"{layer}.attention.self", b.config["num_attention_heads"])
        x = b.add_and_norm(mixed, x, f"{layer}.attention.output.dense", f"{layer}.attention.output.LayerNorm")
        wide = b.widen(x, f"{layer}.intermediate.dense", "BiasGelu")
        x = b.add_and_norm(wide, x, f"{layer}.output.dense", f"{layer}.output.LayerNorm")
    return x


def albert(b: Builder) -> str:
    x = b.linear(b.embeddings(), "encoder.embedding_hidden_mapping_in")
    layer = "encoder.albert_layer_groups.0.albert_layers.0"
    for _ in range(b.config["num_hidden_layers"]):
        mixed = b.attention([x] * 3, f"{layer}.attention", b.config["num_attention_heads"])
        x = b.add_and_norm(mixed, x, f"{layer}.attention.dense", f"{layer}.attention.LayerNorm")
        wide = b.widen(x, f"{layer}.ffn", "FastGelu")
        x = b.add_and_norm(wide, x, f"{layer}.ffn_output", f"{layer}.full_layer_layer_norm")
    return x


def gpt2(b: Builder) -> str:
    for name in [name for name in b.weights if ".c_" in name]:  # into the form of BERT's linear layers
        b.weights[name] = b.weights[name].T
        if "c_attn" in name:
            for part, rows in zip(QKV, np.split(b.weights[name], 3), strict=True):
                b.weights[name.replace("c_attn", part)] = rows
    residual = b.node("Add", [b.node("Gather", [b.weight("wte.weight"), "ids"]), b.positions("wpe.weight")])
    x = b.node("LayerNormalization", [residual, *b.affine("h.0.ln_1")])
    layers = b.config["n_layer"]
    for at in range(layers):
        mixed = b.attention([x] * 3, f"h.{at}.attn", b.config["n_head"], causal=True)
        x = b.add_and_norm(mixed, residual, f"h.{at}.attn.c_proj", f"h.{at}.ln_2", 4)
        wide = b.widen(x, f"h.{at}.mlp.c_fc", "FastGelu")
        norm = f"h.{at + 1}.ln_1" if at + 1 < layers else "ln_f"
        x = b.add_and_norm(wide, f"{x[:-1]}3", f"h.{at}.mlp.c_proj", norm, 4)
        residual = f"{x[:-1]}3"
    return x


def mobilebert(b: Builder) -> str:
    def no_norm(x: str, prefix: str) -> str:
        scale, shift = b.affine(f"{prefix}.LayerNorm")
        return b.node("Add", [b.node("Mul", [x, scale]), shift])

    def block(x: str, prefix: str, residual: str = "") -> str:
        y = b.linear(x, f"{prefix}.dense")
        return no_norm(b.node("Add", [y, residual]) if residual else y, prefix)

    words = b.node("Gather", [b.weight("embeddings.word_embeddings.weight"), "ids"])
    after, before = (b.node("Pad", [words, b.constant([0, -at, 0, 0, at, 0])]) for at in (1, -1))
    x = b.linear(b.node("Concat", [after, words, before], axis=2), "embeddings.embedding_transformation")
    x = b.node("Add", [x, b.positions("embeddings.position_embeddings.weight")])
    x = b.node("Add", [x, b.constant(b.weights["embeddings.token_type_embeddings.weight"][0])])
    x = no_norm(x, "embeddings")
    for layer in (f"encoder.layer.{at}" for at in range(b.config["num_hidden_layers"])):
        shared = block(x, f"{layer}.bottleneck.attention")
        mixed = b.attention([shared, shared, x], f"{layer}.attention.self", b.config["num_attention_heads"])
        y = block(mixed, f"{layer}.attention.output", block(x, f"{layer}.bottleneck.input"))
        for part in [*(f"{layer}.ffn.{at}" for at in range(b.config["num_feedforward_networks"] - 1)), layer]:
            y = block(b.node("Relu", [b.linear(y, f"{part}.intermediate.dense")]), f"{part}.output", y)
        x = block(y, f"{layer}.output.bottleneck", x)
    return x


ARCHITECTURES: dict[str, Callable[[Builder], str]] = {
    build.__name__: build for build in (bert, albert, gpt2, mobilebert)
}


def write_fused_graph(
    folder: Path, attention_op: str, path: Path, padded: bool = False, normalised: bool = True
) -> None:
    """ids, types: int32 [batch, length]. The output is the mean over tokens: [batch, hidden].

    A padded graph also takes lengths: int32 [batch], and each token's shares of the mean: [batch, 1, length].
    """
    builder = Builder(folder, attention_op, padded)
    x = ARCHITECTURES[builder.config["model_type"]](builder)
    info = helper.make_tensor_value_info
    inputs = [info(name, TensorProto.INT32, ["batch", "length"]) for name in ("ids", "types")]
    if padded:
        inputs += [info("lengths", TensorProto.INT32, ["batch"])]
        inputs += [info("shares", TensorProto.FLOAT, ["batch", 1, "length"])]
        x = builder.node("Flatten", [builder.node("MatMul", ["shares", x])])
    else:
        x = builder.node("ReduceMean", [x], axes=[1], keepdims=0)
    if normalised:
        x = builder.node("LpNormalization", [x])

    output = info(x, TensorProto.FLOAT, ["batch", "hidden"])
    graph = helper.make_graph(builder.nodes, "embedder", inputs, [output], list(builder.constants.values()))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB, 1)]
    # Weights in a file of their own are mapped rather than parsed, which starts sooner.
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")
