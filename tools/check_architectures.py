"""Checks every architecture against transformers, at full size. Run it with tools/peer-python.sh.

Errors are from float64, with those of PyTorch's f32 in brackets. "worst" is the largest of any element, in
units of 1e-5 + 1e-4 |value|, and "distance" is Euclidean. A check passes if the worst is at most 1, or at
most PyTorch's. Exits with 1 if a check fails.
"""

import argparse
import gc
import json
import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from architecture_reference import (
    DECODERS,
    HEADS,
    Batch,
    greedy_tokens,
    heads_of,
    reference_pass,
    segment_count,
)
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Normalize, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling

ROOT = Path(__file__).resolve().parents[1]
PUBLISHED = ROOT / "tests/fixtures/architectures/published.json"

PRETRAINED = [
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "albert/albert-base-v2",
    "answerdotai/ModernBERT-base",
    "distilbert/distilbert-base-uncased",
    "dslim/bert-base-NER",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
# Configurations of published.json, and whose tokenizer each borrows.
RANDOM = {
    "electra-small-discriminator": "distilbert/distilbert-base-uncased",
    "mobilebert-uncased": "distilbert/distilbert-base-uncased",
    "Qwen3-0.6B-cut-to-4-layers": "HuggingFaceTB/SmolLM2-135M-Instruct",
}

# The last is longer than ModernBERT's window reaches.
TEXTS = [
    "Ana Costa left Lisbon on Friday.",
    "Où est la gare ?",
    "The harbour froze early that year, and the ferries stayed in port until the end of March. People walked "
    "over the ice to the islands, pulling sledges of flour, lamp oil and letters, while the harbour master "
    "drilled a hole each morning, measured the thickness, and chalked the figure on a board outside the "
    "customs house for everyone to argue about.",
]
PROMPT = "The harbour froze early that year, and"
PAIR = ("When did the ferries sail?", "They stayed in port until March.")

STEP = ["--max-steps=1", "--optimizer=sgd", "--lr=0.01", "--threads=1"]

Tensors = dict[str, torch.Tensor]
Verdict = tuple[str, bool, str]  # what was checked, whether it passed, and its figure


@dataclass(frozen=True)
class Subject:
    folder: Path
    build: Path
    scratch: Path

    def run(self, program: str, *arguments: object) -> str:
        command: list[str | Path] = [self.build / program, *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def table(self) -> Path:
        rows = ({"text": text, "label": f"class {at}"} for at, text in enumerate(TEXTS))
        (self.scratch / "texts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return self.scratch / "texts.jsonl"


def download(name: str) -> Path:
    files = ["*.json", "model.safetensors", "vocab.txt", "merges.txt", "*.model"]
    return Path(
        snapshot_download(name, allow_patterns=files, ignore_patterns=["onnx/*", "openvino/*", "coreml/*"])
    )


def save_random_model(name: str, folder: Path) -> Path:
    """As transformers initialises it, but for the biases and scales, which it would leave at 0 and 1."""
    config = transformers.AutoConfig.for_model(**json.loads(PUBLISHED.read_text())[name])
    auto: Any = heads_of(config).get("ForCausalLM", transformers.AutoModelForPreTraining)
    model = auto.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(download(RANDOM[name])).save_pretrained(folder)
    return folder


@dataclass(frozen=True)
class Error:
    worst: float  # in tolerances
    tensor: str  # that has the worst element
    distance: float  # Euclidean, over all the tensors


def error_of(got: Tensors, exact: Tensors) -> Error:
    worst, squares = [], 0.0
    for name, wanted in exact.items():
        for a, b in zip(got[name].flatten().split(1 << 16), wanted.flatten().split(1 << 16), strict=True):
            gap = (a - b).abs_().nan_to_num_(math.inf)
            worst.append((float((gap / (1e-5 + 1e-4 * b.abs())).max()), name))
            squares += float(gap @ gap)
    return Error(*max(worst), math.sqrt(squares))


def compare(what: str, ours: Tensors, single: Tensors, exact: Tensors) -> Verdict:
    error, peer = error_of(ours, exact), error_of(single, exact)
    figure = (
        f"worst {error.worst:.3g} ({peer.worst:.3g}), distance {error.distance:.3g} ({peer.distance:.3g})"
    )
    if error.worst > 1:
        figure += f", in {error.tensor}"
    return what, error.worst <= max(1, peer.worst), figure


def embeddings_of(model: Any, tokenizer: Any, unit_length: bool) -> Tensors:
    with torch.no_grad():
        states = (model(torch.tensor([tokenizer(text).input_ids])).last_hidden_state for text in TEXTS)
        means = torch.cat([state.mean(dim=1) for state in states])
    return {"embeddings": torch.nn.functional.normalize(means) if unit_length else means}


def check_embeddings(subject: Subject) -> Iterator[Verdict]:
    """From the folder as it was published, through the command."""
    out = subject.scratch / "vectors.npy"
    subject.run("lockstep", "embed", "--model", subject.folder, "--threads=1", subject.table(), "--out", out)
    modules = subject.folder / "modules.json"
    unit_length = modules.exists() and "Normalize" in modules.read_text()
    tokenizer = transformers.AutoTokenizer.from_pretrained(subject.folder)
    model = transformers.AutoModel.from_pretrained(subject.folder, dtype=torch.float32).eval()
    single = embeddings_of(model, tokenizer, unit_length)
    exact = embeddings_of(model.double(), tokenizer, unit_length)
    yield compare("embeddings", {"embeddings": torch.from_numpy(np.load(out))}, single, exact)


def check_last_token_embeddings(subject: Subject) -> Iterator[Verdict]:
    """From a folder that sentence-transformers makes of a decoder, and one that fine-tuning saves."""
    folder, tuned, out = (subject.scratch / name for name in ("embedder", "tuned-embedder", "vectors.npy"))
    plain: Any = {
        "text": {"method": "forward", "method_output_name": "last_hidden_state"}
    }  # no chat template
    words = Transformer(
        str(subject.folder),
        model_kwargs={"dtype": torch.float32},
        modality_config=plain,
        module_output_name="token_embeddings",
    )
    words.tokenizer.pad_token = words.tokenizer.pad_token or words.tokenizer.eos_token
    pooling = Pooling(words.get_embedding_dimension(), pooling_mode="lasttoken")
    SentenceTransformer(modules=[words, pooling, Normalize()]).save(str(folder))
    pairs = subject.scratch / "pairs.jsonl"
    pairs.write_text("".join(json.dumps({"anchor": text[:12], "positive": text}) + "\n" for text in TEXTS))
    subject.run(
        "lockstep",
        "train",
        "--model",
        subject.folder,
        "--train",
        pairs,
        "--out",
        tuned,
        "--task=embed",
        *STEP,
    )
    for what, path in (("last-token embeddings", folder), ("the same, fine-tuned", tuned)):
        subject.run("lockstep", "embed", "--model", path, "--threads=1", subject.table(), "--out", out)
        model = SentenceTransformer(str(path), device="cpu")
        single, exact = (
            {"embeddings": model.to(dtype).encode(TEXTS, batch_size=1, convert_to_tensor=True)}
            for dtype in (torch.float32, torch.float64)
        )
        yield compare(what, {"embeddings": torch.from_numpy(np.load(out))}, single, exact)


def check_greedy(subject: Subject) -> Iterator[Verdict]:
    model = transformers.AutoModelForCausalLM.from_pretrained(subject.folder, dtype=torch.float32)
    wanted = greedy_tokens(
        model, transformers.AutoTokenizer.from_pretrained(subject.folder)(PROMPT).input_ids
    )
    flags = ["--prompt", PROMPT, f"--max-new-tokens={len(wanted)}", "--ignore-eos", "--json", "--threads=1"]
    got = json.loads(subject.run("lockstep", "generate", "--model", subject.folder, *flags))["ids"]
    equal = sum(a == b for a, b in zip(got, wanted, strict=True))
    yield "greedy tokens", got == wanted, f"{equal} of {len(wanted)} equal; {len(set(wanted))} distinct"


def make_batch(tokenizer: Any, config: Any) -> Batch:
    """A decoder's tags are the next tokens; the last one's is the text's first."""
    generator = random.Random(0)
    rows = [tokenizer(*texts, return_token_type_ids=True) for texts in [PAIR, *zip(TEXTS)]]
    labels = range(max(config.num_labels, 2))
    return Batch(
        ids=[row.input_ids for row in rows],
        segments=[[kind * (segment_count(config) > 1) for kind in row.token_type_ids] for row in rows],
        tags=[
            row.input_ids[1:] + row.input_ids[:1]
            if config.model_type in DECODERS
            else generator.choices(labels, k=len(row.input_ids))
            for row in rows
        ],
        labels=generator.choices(labels, k=len(rows)),
    )


def check_head(subject: Subject, suffix: str) -> Iterator[Verdict]:
    """transformers adds the head, unless the model has one."""
    case, dump = subject.scratch / "case", subject.scratch / "dump.safetensors"
    tokenizer = transformers.AutoTokenizer.from_pretrained(subject.folder)
    auto = heads_of(transformers.AutoConfig.from_pretrained(subject.folder))[suffix]
    model = auto.from_pretrained(subject.folder, dtype=torch.float32)
    batch = make_batch(tokenizer, model.config)
    model.save_pretrained(case)
    tokenizer.save_pretrained(case)
    (case / "batch.json").write_text(json.dumps(batch))
    subject.run("tests/dump_pass", case, dump)
    passes = [load_file(dump), reference_pass(model, batch), reference_pass(model.double(), batch)]
    outputs = [{name: values.pop(name) for name in ("logits", "loss")} for values in passes]
    yield compare(f"{suffix}, outputs", *outputs)
    yield compare(f"{suffix}, gradients", *passes)


def check_heads(subject: Subject) -> Iterator[Verdict]:
    config = transformers.AutoConfig.from_pretrained(subject.folder)
    classes = config.architectures or [""]
    for suffix in [suffix for suffix in HEADS if classes[0].endswith(suffix)] or list(heads_of(config)):
        yield from check_head(subject, suffix)


def check_saved_folder(subject: Subject) -> Iterator[Verdict]:
    out = subject.scratch / "tuned"
    recipe = ["--task=classify", "--new-head", *STEP]
    subject.run(
        "lockstep", "train", "--model", subject.folder, "--train", subject.table(), "--out", out, *recipe
    )
    model, report = HEADS["ForSequenceClassification"].from_pretrained(out, output_loading_info=True)
    faults = [f"{kind}: {sorted(names)}" for kind, names in report.items() if names]
    if [type(model).__name__] != json.loads((out / "config.json").read_text())["architectures"]:
        faults.append("config.json names another class")
    before, after = (transformers.AutoTokenizer.from_pretrained(at)(TEXTS) for at in (subject.folder, out))
    if before.input_ids != after.input_ids:
        faults.append("the tokenizer has changed")
    yield "fine-tuned folder", not faults, "; ".join(faults) or f"loads as {type(model).__name__}"


def check_fresh_folder(subject: Subject) -> Iterator[Verdict]:
    """A small model of this architecture, trained from its configuration with each kind of tokenizer."""
    path = subject.scratch / "bare/config.json"
    path.parent.mkdir()
    kind = transformers.AutoConfig.from_pretrained(subject.folder).model_type
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
    lender = transformers.AutoTokenizer.from_pretrained(subject.folder)
    for what, flags, vocabulary, wanted in (
        ("bytes", [], 257, list(TEXTS[1].encode())),
        ("borrowed", ["--tokenizer", subject.folder], len(lender), lender(TEXTS[1]).input_ids),
    ):
        small = {
            "model_type": kind,
            "vocab_size": vocabulary,
            "num_key_value_heads": 1,
            "intermediate_size": 16,
        }
        path.write_text(json.dumps(sizes | small))
        out = subject.scratch / what
        subject.run(
            "lockstep",
            "train",
            "--model",
            path,
            "--train",
            subject.table(),
            "--out",
            out,
            "--task=lm",
            *flags,
            *STEP,
        )
        model, report = transformers.AutoModelForCausalLM.from_pretrained(out, output_loading_info=True)
        faults = [f"{fault}: {sorted(names)}" for fault, names in report.items() if names]
        tokenizer = transformers.AutoTokenizer.from_pretrained(out)
        if tokenizer(TEXTS[1]).input_ids != wanted or tokenizer.eos_token_id != model.config.eos_token_id:
            faults.append("the tokenizer is another")
        yield (
            f"bare configuration, {what}",
            not faults,
            "; ".join(faults) or f"loads as {type(model).__name__}",
        )


def run_checks(subject: Subject, checks: Iterable[Callable[[Subject], Iterator[Verdict]]]) -> bool:
    """Prints the verdicts, and returns whether all passed."""
    passed = True
    for check in checks:
        try:
            verdicts = list(check(subject))
        except subprocess.CalledProcessError as error:
            verdicts = [(check.__name__, False, error.stderr.strip())]
        for what, ok, figure in verdicts:
            print(f"  {'ok  ' if ok else 'FAIL'}  {what:38} {figure}", flush=True)
            passed &= ok
        gc.collect()
    return passed


def check_model(name: str, build: Path, scratch: Path) -> bool:
    torch.manual_seed(0)
    folder = save_random_model(name, scratch / "random") if name in RANDOM else download(name)
    print(f"{name}, {'random' if name in RANDOM else 'pretrained'} weights")
    decoder = transformers.AutoConfig.from_pretrained(folder).model_type in DECODERS
    own = [check_greedy, check_last_token_embeddings, check_fresh_folder] if decoder else [check_embeddings]
    return run_checks(Subject(folder, build, scratch), [*own, check_heads, check_saved_folder])


def main(description: str, names: list[str], check: Callable[[str, Path, Path], bool]) -> None:
    """Calls `check` with each name that the arguments select, the build folder and a scratch folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("models", nargs="*", metavar="WORD", help=f"selects from {', '.join(names)}")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="has lockstep and tests/dump_pass")
    args = parser.parse_args()
    chosen = [name for name in names if any(word in name for word in args.models or [""])]
    if not chosen:
        parser.error("no model has such a name")
    torch.set_num_threads(1)
    passed = True
    for name in chosen:
        with tempfile.TemporaryDirectory(prefix="lockstep-check-") as scratch:
            passed &= check(name, args.build, Path(scratch))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main(__doc__, [*PRETRAINED, *RANDOM], check_model)
