"""A peer of inference.py, as a resident worker. Usage: inference_peer.py PEER FOLDER THREADS whole|layers

An empty request is answered with the peer's settings. "ROW BATCH SETTING CALLS" times that setting on the
tokens in FOLDER/ROW.json, sorted by length and cut into batches, having checked that it gives the embeddings
in FOLDER/ROW.npy.
"""

import json
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
import torch
import transformers
from ort_graph import write_fused_graph
from parity import serve_records, timed
from workloads import ATTENTION_OPS

# torch.jit no longer exports these, though it still has them.
TRACER, PASSES = import_module("torch.jit._trace"), import_module("torch.jit._freeze")


@dataclass(frozen=True)
class Batch:
    ids: Any  # int64 [texts, length], padded on the right
    mask: Any  # like the ids; None if no text of the whole row is padded

    def tensors(self) -> tuple[Any, ...]:
        return tuple(torch.from_numpy(array) for array in (self.ids, self.mask) if array is not None)


def sorted_batches(texts: list[list[int]], size: int) -> list[Batch]:
    texts = sorted(texts, key=len)
    batches = []
    for part in (texts[at : at + size] for at in range(0, len(texts), size)):
        mask = np.arange(len(part[-1])) < np.array([[len(ids)] for ids in part])
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(part)
        batches.append(Batch(ids, mask.astype(np.int64) if len(texts[0]) < len(texts[-1]) else None))
    return batches


FOLDER, THREADS = Path(sys.argv[2]), int(sys.argv[3])
Calls = list[Callable[[], Any]]  # one for each batch


@cache
def embedder(attention: str) -> Any:
    auto: Any = transformers.AutoModel
    model = auto.from_pretrained(FOLDER, attn_implementation=attention).requires_grad_(False)
    model.config.use_cache = False
    model.pooler = None

    def forward(_: object, ids: Any, mask: Any = None) -> Any:
        if mask is None:
            return model(ids).last_hidden_state.mean(dim=1)
        hidden = model(ids, attention_mask=None if model.config.model_type == "gpt2" else mask)
        shares = (mask / mask.sum(dim=1, keepdim=True)).unsqueeze(1)
        return (shares @ hidden.last_hidden_state).squeeze(1)

    wrapper: Any = type("Embedder", (torch.nn.Module,), {"forward": forward})()
    wrapper.model = model
    return wrapper.eval()


def example(padded: bool) -> tuple[Any, ...]:
    return sorted_batches([[9] * (7 if padded else 12), [9] * 12], 2)[0].tensors()


@cache
def traced(attention: str, padded: bool) -> Any:
    return TRACER.trace(embedder(attention), example(padded), check_trace=False)


@lru_cache(maxsize=4)
def frozen(attention: str, form: str, padded: bool) -> Any:
    script = PASSES.freeze(traced(attention, padded))
    script = PASSES.optimize_for_inference(script) if form == "optimised" else script
    for _ in range(3):  # which profile and compile it
        script(*example(padded))
    return script


@lru_cache(maxsize=4)
def ort_session(attention_op: str, blocks: str, padded: bool) -> Any:
    path = FOLDER / f"{attention_op}-{padded}.onnx"
    if not path.exists():
        write_fused_graph(FOLDER, attention_op, path, padded, normalised=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3
    if blocks == "dynamic":  # evens out the threads' shares, at some cost
        options.add_session_config_entry("session.dynamic_block_base", "4")
    return onnxruntime.InferenceSession(path, options)


@lru_cache(maxsize=2)
def openvino_graph(attention: str, padded: bool) -> Any:
    return openvino.convert_model(traced(attention, padded), example_input=example(padded))


# Each of these readies one of a peer's settings.


def run_pytorch(batches: list[Batch], attention: str) -> Calls:
    model = torch.inference_mode()(embedder(attention))
    return [partial(model, *batch.tensors()) for batch in batches]


def run_torchscript(batches: list[Batch], attention: str, form: str) -> Calls:
    script = frozen(attention, form, batches[0].mask is not None)
    return [partial(script, *batch.tensors()) for batch in batches]


def run_compiled(batches: list[Batch], scope: str) -> Calls:
    """Freezing the whole model packs its weights for MKL. Its layers alone compile ten times sooner."""
    torch.compiler.reset()
    model, dynamic = embedder("sdpa"), len(batches) > 1  # its patterns turn eager attention into that
    if scope == "whole":
        model = torch.compile(model, dynamic=dynamic, options={"freezing": True})
    else:
        for module in model.modules():
            if type(module).__name__.endswith(("Layer", "Block")):
                module.compile(dynamic=dynamic)
    return [partial(model, *batch.tensors()) for batch in batches]


def run_ort(batches: list[Batch], attention_op: str, blocks: str) -> Calls:
    session = ort_session(attention_op, blocks, batches[0].mask is not None)

    def feed(batch: Batch) -> dict[str, Any]:
        inputs = {"ids": batch.ids.astype(np.int32), "types": np.zeros(batch.ids.shape, np.int32)}
        if batch.mask is not None:
            lengths = batch.mask.sum(axis=1)
            shares = batch.mask[:, None, :] / lengths[:, None, None]
            inputs |= {"lengths": lengths.astype(np.int32), "shares": shares.astype(np.float32)}
        return inputs

    return [partial(lambda inputs: session.run(None, inputs)[0], feed(batch)) for batch in batches]


def run_openvino(batches: list[Batch], attention: str) -> Calls:
    graph = openvino_graph(attention, batches[0].mask is not None).clone()
    if len(batches) == 1:
        graph.reshape({port: list(batches[0].ids.shape) for port in graph.inputs})
    hints = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": THREADS,
    }
    request = openvino.compile_model(graph, "CPU", hints).create_infer_request()
    inputs = ([part.numpy() for part in batch.tensors()] for batch in batches)
    return [partial(lambda arrays: request.infer(arrays, share_inputs=True)[0], each) for each in inputs]


ATTENTIONS = ("sdpa", "eager")
PEERS: dict[str, tuple[Callable[..., Calls], list[tuple[str, ...]]]] = {
    "PyTorch": (run_pytorch, [ATTENTIONS]),
    "TorchScript": (run_torchscript, [ATTENTIONS, ("plain", "optimised")]),
    "torch.compile": (run_compiled, [(sys.argv[4],)]),
    "ORT": (run_ort, [ATTENTION_OPS, ("static", "dynamic")]),
    "OpenVINO": (run_openvino, [ATTENTIONS]),
}
READY, CHOICES = PEERS[sys.argv[1]]


@lru_cache(maxsize=2)
def warm_call(row: str, size: int, setting: str) -> Callable[[], Any]:
    texts = json.loads((FOLDER / f"{row}.json").read_text())
    calls = READY(sorted_batches(texts, size), *setting.split("+"))
    expected = np.load(FOLDER / f"{row}.npy")[np.argsort(list(map(len, texts)), kind="stable")]
    actual = np.concatenate([np.asarray(call()) for call in calls])
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3 * np.abs(expected).mean())
    return lambda: [call() for call in calls]


def answer(request: str) -> dict[str, Any]:
    if not request:
        return {"settings": ["+".join(words) for words in product(*CHOICES)]}
    row, size, setting, calls = request.split()
    return {"result": {"seconds": timed(warm_call(row, int(size), setting), int(calls))()}}


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of tracing
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    serve_records(answer)
