"""Writes a tiny random model of each encoder-decoder into tests/fixtures/seq2seq.

Each folder holds what transformers gives in float64 on one batch (the logits, the loss and the gradients),
its greedy tokens, and its metrics on a few pairs of texts. Run it with tools/peer-python.sh.
"""

import argparse
import random
import shutil
import zlib
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from record_architectures import FIXTURES
from record_models import randomized, save_tensors, write_record
from seq2seq_reference import Batch, batch_of, greedy_tokens, logits_of, reference_pass
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
TOKENS = [*SPECIAL, *"▁abcdefghijklmnopqrstuvwxyz:"]
PROMPT = "say: "
PAIRS = [
    ("the cat sat", "on a mat by the door until the sun was down"),
    ("no", "not now"),
    ("it is raining again", "so bring your boots and we will walk home"),
    ("yes", ""),
]
UNSEEN = [("no", "not yet"), ("the dog sat", "on a log")]
SMOOTHING = 0.1

T5 = {
    "d_model": 10,
    "d_kv": 4,
    "num_heads": 3,
    "d_ff": 9,
    "num_layers": 2,
    "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 14,
    "dropout_rate": 0.11,
    "pad_token_id": 1,
    "decoder_start_token_id": 1,
    "eos_token_id": 2,
}
# No two dropout rates are equal, so that using the wrong one shows.
BART = {
    "d_model": 12,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 3,
    "encoder_ffn_dim": 9,
    "decoder_ffn_dim": 7,
    "max_position_embeddings": 48,
    "scale_embedding": True,
    "dropout": 0.11,
    "attention_dropout": 0.12,
    "activation_dropout": 0.13,
    "forced_eos_token_id": None,
}
FLAN = {**T5, "num_decoder_layers": 1, "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "bart": ("bart", BART),
    "t5": ("t5", T5),
    "flan-t5": ("t5", FLAN),
}


def write_tokenizer(folder: Path, template: str) -> Any:
    """A token for each letter."""
    tokenizer = Tokenizer(models.BPE({token: at for at, token in enumerate(TOKENS)}, [], unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.post_processor = processors.TemplateProcessing(
        template, special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_record(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"})
    return tokenizer


def make_model(model_type: str, settings: dict[str, Any]) -> Any:
    config = transformers.AutoConfig.for_model(model_type, vocab_size=len(TOKENS), **settings)
    auto: Any = transformers.AutoModelForSeq2SeqLM
    model = auto.from_config(config, attn_implementation="eager")
    if settings.get("tie_word_embeddings") is False:  # as loading Flan-T5 leaves it
        model.lm_head.weight = torch.nn.Parameter(model.shared.weight.detach().clone())
    if model_type == "bart":
        model.final_logits_bias.normal_(0, 0.1)
    config.architectures = [type(model).__name__]
    return randomized(model)


def logits_on(model: Any, tokenizer: Any, pairs: list[tuple[str, str]]) -> tuple[list[Any], list[Any]]:
    """Each pair's logits and targets. transformers shifts the labels itself here."""
    targets = [torch.tensor(tokenizer.encode(target).ids) for _, target in pairs]
    sources = [torch.tensor(tokenizer.encode(PROMPT + source).ids) for source, _ in pairs]
    rows = zip(sources, targets, strict=True)
    return [model(source[None], labels=target[None]).logits[0] for source, target in rows], targets


def teach(model: Any, tokenizer: Any) -> None:
    """A random model repeats one token whatever its source, which would show little of generation."""
    optimizer = torch.optim.Adam(model.eval().parameters(), lr=0.01)
    for _ in range(100):
        logits, targets = logits_on(model, tokenizer, PAIRS)
        loss: Any = torch.nn.functional.cross_entropy(torch.cat(logits), torch.cat(targets))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def random_batch(model: Any, seed: int) -> Batch:
    """Sources longer and shorter than their targets, and a pad token in one of each."""
    generator = random.Random(seed)
    sources, targets = (
        [generator.choices(range(len(TOKENS)), k=length) for length in lengths]
        for lengths in ([7, 1, 47, 18, 3], [4, 19, 1, 46, 3])
    )
    sources[0][2] = targets[0][1] = model.config.pad_token_id
    return batch_of(model, sources, targets)


def dropouts(model: Any) -> list[list[float]]:
    """Each one's rate and the width of what it drops from, in a training pass's order. 0 is attention."""
    noted = []

    def note(values: torch.Tensor, p: float, *_: Any, **__: Any) -> torch.Tensor:
        noted.append([p, values.shape[-1] if values.ndim == 3 else 0])
        return values

    with mock.patch("torch.nn.functional.dropout", note):
        logits_of(model.train(), [4, 5], [4])
    return noted


def metrics(model: Any, tokenizer: Any) -> dict[str, float]:
    with torch.no_grad():
        logits, targets = map(torch.cat, logits_on(model.eval(), tokenizer, PAIRS + UNSEEN))
    matches = []
    for source, target in PAIRS + UNSEEN:
        ids = torch.tensor([tokenizer.encode(PROMPT + source).ids])
        written = model.generate(ids, max_new_tokens=47)[0, 1:].tolist()
        matches.append(written == tokenizer.encode(target).ids)
    return {
        "loss": float(torch.nn.functional.cross_entropy(logits, targets)),
        "smoothed_loss": float(torch.nn.functional.cross_entropy(logits, targets, label_smoothing=SMOOTHING)),
        "accuracy": float((logits.argmax(dim=1) == targets).double().mean()),
        "exact_match": sum(matches) / len(matches),
    }


def record(folder: Path, model_type: str, settings: dict[str, Any]) -> None:
    seed = zlib.crc32(folder.name.encode())
    torch.manual_seed(seed)
    tokenizer = write_tokenizer(folder, "<s> $A </s>" if model_type == "bart" else "$A </s>")
    model = make_model(model_type, settings)
    teach(model, tokenizer)
    model.config.save_pretrained(folder)
    model.generation_config.save_pretrained(folder)
    weights = dict(model.named_parameters()) | dict(model.named_buffers())
    save_tensors(
        folder / "model.safetensors", {name: w.detach() for name, w in weights.items()}, torch.float32
    )
    batch = random_batch(model, seed)
    (folder / "pass").mkdir()
    save_tensors(folder / "pass/model.safetensors", reference_pass(model.double(), batch), torch.float32)
    notes = {
        **batch,
        "segments": [[0] * len(ids) for ids in batch["ids"]],
        "dropouts": dropouts(model),
        "prompt": PROMPT,
        "pairs": PAIRS + UNSEEN,
        "smoothing": SMOOTHING,
        **metrics(model, tokenizer),
        "greedy": [greedy_tokens(model, tokenizer.encode(PROMPT + source).ids) for source, _ in PAIRS],
    }
    write_record(folder / "recorded.json", notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=FIXTURES / "seq2seq")
    out = parser.parse_args().out
    torch.set_num_threads(1)
    for name, (model_type, settings) in MODELS.items():
        shutil.rmtree(out / name, ignore_errors=True)
        (out / name).mkdir(parents=True)
        record(out / name, model_type, settings)
        print(out / name)


if __name__ == "__main__":
    main()
