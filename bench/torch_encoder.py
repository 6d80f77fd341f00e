"""The peer of encoders.py, a resident worker. Usage: torch_encoder.py FOLDER THREADS

The request "MODEL" saves that model in FOLDER, and is answered with its kinds of attention. The request
"MODEL SHAPE ATTENTION plain|optimised CALLS" times a frozen trace on the texts in FOLDER/SHAPE.txt, having
checked that it gives the embeddings in FOLDER/SHAPE.npy.
"""

import json
import sys
import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from encoders import PUBLISHED, WORDS
from parity import serve_records, timed

VOCABULARY = {word: at for at, word in enumerate(["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}

# torch.jit no longer exports these, though it still has them.
TRACER, PASSES = import_module("torch.jit._trace"), import_module("torch.jit._freeze")


@lru_cache(maxsize=1)
def saved_model(folder: Path, name: str) -> Any:
    auto: Any = transformers.AutoModel
    config = transformers.AutoConfig.for_model(**json.loads(PUBLISHED.read_text())[name])
    model = auto.from_config(config).eval().requires_grad_(False)
    model.save_pretrained(folder)
    transformers.BertTokenizer(vocab=VOCABULARY).save_pretrained(folder)
    return model


def read_ids(path: Path) -> torch.Tensor:
    """No text is padded, so the model needs no mask."""
    rows = [["[CLS]", *line.split(), "[SEP]"] for line in path.read_text().splitlines()]
    return torch.tensor([[VOCABULARY[word] for word in row] for row in rows])


@lru_cache(maxsize=2)
def traced(folder: Path, name: str, shape: str, attention: str) -> Any:
    model = saved_model(folder, name)
    model.set_attn_implementation(attention)
    embedder: Any = torch.nn.Module()
    embedder.model = model
    embedder.forward = lambda ids: model(ids).last_hidden_state.mean(dim=1)
    return TRACER.trace(embedder.eval(), read_ids(folder / f"{shape}.txt"), check_trace=False)


@lru_cache(maxsize=3)
def warm_call(folder: Path, name: str, shape: str, attention: str, form: str) -> Callable[[], Any]:
    script = PASSES.freeze(traced(folder, name, shape, attention))
    if form == "optimised":
        script = PASSES.optimize_for_inference(script)
    call = partial(script, read_ids(folder / f"{shape}.txt"))
    call()  # With the next call, this is profiled and compiled.
    np.testing.assert_allclose(np.load(folder / f"{shape}.npy"), call().numpy(), rtol=1e-3, atol=1e-4)
    return call


def answer(folder: Path, request: str) -> dict[str, Any]:
    name, *words = request.split()
    if not words:
        return {"attentions": ["sdpa", "eager"] if saved_model(folder, name)._supports_sdpa else ["eager"]}
    shape, attention, form, calls = words
    seconds = timed(warm_call(folder, name, shape, attention, form), int(calls))()
    recipe = {"texts": int(shape.partition("x")[0]), "calls": int(calls)}
    return {"recipe": recipe, "layout": {"threads": torch.get_num_threads()}, "result": {"seconds": seconds}}


def main(folder: str, threads: str) -> None:
    warnings.simplefilter("ignore")  # of tracing, which holds for one shape only
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(int(threads))
    torch.set_grad_enabled(False)
    serve_records(partial(answer, Path(folder)))


if __name__ == "__main__":
    main(*sys.argv[1:])
