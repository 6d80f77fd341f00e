"""Writes a tiny random model of each architecture into tests/fixtures/architectures.

Each folder holds the weights of both heads, and for each head the logits, loss and gradients that
transformers gives in float64 on one batch. Run it with tools/peer-python.sh.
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
from architecture_reference import HEADS, Batch, logits_of, reference_pass, segment_count
from record_models import label_settings, randomized, save_tensors, write_record

FIXTURES = Path(__file__).resolve().parents[1] / "tests/fixtures"
LABELS = ["a", "b", "c"]
WORDPIECE = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"acdhinorst", *(f"##{c}" for c in "adehinost")]

# No two dropout rates are equal, so that using the wrong one shows.
SHAPE = {
    "hidden_size": 12,
    "num_attention_heads": 2,
    "intermediate_size": 14,
    "num_hidden_layers": 2,
    "max_position_embeddings": 42,
}
BERT = {**SHAPE, "hidden_dropout_prob": 0.11, "attention_probs_dropout_prob": 0.12}
OWN_RATE = {**BERT, "classifier_dropout": 0.13}
MODERNBERT = {
    **SHAPE,
    **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0),
    "num_hidden_layers": 3,
    "local_attention": 6,
    "embedding_dropout": 0.11,
    "attention_dropout": 0.12,
    "mlp_dropout": 0.13,
    "classifier_dropout": 0.14,
}
DISTILBERT = {"dim": 12, "n_heads": 2, "hidden_dim": 14, "n_layers": 2, "max_position_embeddings": 42}

# Each is a model_type, the folder of tests/fixtures/tokenizers that it borrows if any, and its settings.
MODELS: dict[str, tuple[str, str | None, dict[str, Any]]] = {
    "albert": (
        "albert",
        "albert",
        {
            **BERT,
            "embedding_size": 5,
            "num_hidden_layers": 3,
            "num_hidden_groups": 2,
            "inner_group_num": 2,
            "classifier_dropout_prob": 0.13,
        },
    ),
    "bert": ("bert", None, OWN_RATE),
    "distilbert": ("distilbert", None, {**DISTILBERT, "dropout": 0.11, "attention_dropout": 0.12}),
    "electra": ("electra", None, {**BERT, "embedding_size": 7}),
    "mobilebert": (
        "mobilebert",
        None,
        {
            **OWN_RATE,
            "embedding_size": 5,
            "intra_bottleneck_size": 6,
            "intermediate_size": 9,
            "num_feedforward_networks": 3,
        },
    ),
    "modernbert": (
        "modernbert",
        None,
        {
            **MODERNBERT,
            "classifier_pooling": "mean",
            "global_attn_every_n_layers": 2,
            "global_rope_theta": 900.0,
            "local_rope_theta": 30.0,
        },
    ),
    "modernbert-biased": (
        "modernbert",
        None,
        {
            **MODERNBERT,
            **dict.fromkeys(["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"], True),
            "num_hidden_layers": 2,
            "hidden_activation": "relu",
            "classifier_activation": "tanh",
        },
    ),
    "mpnet": ("mpnet", "mpnet", {**BERT, "max_position_embeddings": 142}),  # past its last bucket's start
    "roberta": ("roberta", "roberta", {**OWN_RATE, "type_vocab_size": 1, "layer_norm_eps": 1e-5}),
    "xlm-roberta": ("xlm-roberta", "xlm-roberta", BERT),
}


def write_tokenizer(folder: Path, borrowed: str | None) -> int:
    """Returns the size of its vocabulary."""
    if borrowed:
        unwanted = shutil.ignore_patterns("encodings.json")
        shutil.copytree(FIXTURES / "tokenizers" / borrowed, folder, ignore=unwanted, dirs_exist_ok=True)
        return len(transformers.AutoTokenizer.from_pretrained(folder))
    transformers.BertTokenizer(vocab={token: at for at, token in enumerate(WORDPIECE)}).save_pretrained(
        folder
    )
    return len(WORDPIECE)


def random_batch(config: Any, seed: int) -> Batch:
    """Pairs, if the model has segments. One text nears the longest allowed, and one holds a pad token."""
    generator = random.Random(seed)
    lengths = [7, 1, config.max_position_embeddings - 2, 18, 3]
    ids = [generator.choices(range(config.vocab_size), k=length) for length in lengths]
    ids[0][2] = config.pad_token_id
    second = int(segment_count(config) > 1)
    return Batch(
        ids=ids,
        segments=[[second * (2 * at >= length) for at in range(length)] for length in lengths],
        tags=[generator.choices(range(len(LABELS)), k=length) for length in lengths],
        labels=generator.choices(range(len(LABELS)), k=len(lengths)),
    )


def dropout_rates(model: Any, batch: Batch) -> list[float]:
    """In the order in which a training pass applies them."""
    rates = []

    def note(values: torch.Tensor, p: float, *_: Any, **__: Any) -> torch.Tensor:
        rates.append(p)
        return values

    with mock.patch("torch.nn.functional.dropout", note):
        logits_of(model.train(), batch["ids"][0], batch["segments"][0])
    return [rate for rate in rates if rate]


def record(folder: Path, model_type: str, borrowed: str | None, settings: dict[str, Any]) -> None:
    seed = zlib.crc32(folder.name.encode())
    torch.manual_seed(seed)
    vocabulary = write_tokenizer(folder, borrowed)
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=vocabulary, **settings, **label_settings(LABELS)
    )
    config.save_pretrained(folder)
    batch = random_batch(config, seed)
    weights: dict[str, torch.Tensor] = {}
    notes: dict[str, Any] = dict(batch)
    for suffix, auto in HEADS.items():
        model = randomized(auto.from_config(config, attn_implementation="eager"))
        model.load_state_dict(weights, strict=False)
        weights |= {name: value.detach().clone() for name, value in model.named_parameters()}
        (folder / suffix).mkdir()
        save_tensors(
            folder / suffix / "model.safetensors", reference_pass(model.double(), batch), torch.float32
        )
        notes[suffix] = {
            "class": type(model).__name__,
            "tensors": len(list(model.parameters())),
            "dropouts": dropout_rates(model, batch),
        }
    save_tensors(folder / "model.safetensors", weights, torch.float32)
    write_record(folder / "recorded.json", notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=FIXTURES / "architectures")
    out = parser.parse_args().out
    torch.set_num_threads(1)
    for name, description in MODELS.items():
        shutil.rmtree(out / name, ignore_errors=True)
        (out / name).mkdir(parents=True)
        record(out / name, *description)
        print(out / name)


if __name__ == "__main__":
    main()
