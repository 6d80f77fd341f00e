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
from architecture_reference import (
    DECODERS,
    Batch,
    greedy_tokens,
    heads_of,
    logits_of,
    reference_pass,
    segment_count,
)
from record_models import label_settings, randomized, save_tensors, write_record
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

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

END_OF_TEXT = "<|endoftext|>"
MERGES = ["Ġ t", "h e", "Ġt he", "Ġ a", "i n", "e r", "o n", "Ġ s", "a t", "Ġ o", "r e", "in g"]
PROMPT = "the cat sat on"
ENDS = dict.fromkeys(["bos_token_id", "eos_token_id"], 256 + len(MERGES))
LLAMA = {
    **SHAPE,
    **ENDS,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 6,
    "max_position_embeddings": 128,
    "attention_dropout": 0.12,
}
LLAMA3_SCALING = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}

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
    "gpt2": (
        "gpt2",
        None,
        {
            **ENDS,
            "n_embd": 12,
            "n_head": 2,
            "n_layer": 2,
            "n_inner": 14,
            "n_positions": 128,
            "embd_pdrop": 0.11,
            "attn_pdrop": 0.12,
            "resid_pdrop": 0.13,
        },
    ),
    "llama": ("llama", None, {**LLAMA, "rope_parameters": LLAMA3_SCALING, "pad_token_id": 7}),
    "llama-biased": (
        "llama",
        None,
        {
            **SHAPE,
            **ENDS,
            **dict.fromkeys(["attention_bias", "mlp_bias", "tie_word_embeddings"], True),
            "num_hidden_layers": 1,
            "max_position_embeddings": 64,
        },
    ),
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
    "qwen3": ("qwen3", None, {**LLAMA, "num_key_value_heads": 1, "tie_word_embeddings": True}),
    "roberta": ("roberta", "roberta", {**OWN_RATE, "type_vocab_size": 1, "layer_norm_eps": 1e-5}),
    "xlm-roberta": ("xlm-roberta", "xlm-roberta", BERT),
}


def write_byte_level_tokenizer(folder: Path) -> int:
    """Like GPT-2's, it adds no special token. Returns the size of its vocabulary."""
    merges = [(left, right) for left, right in map(str.split, MERGES)]
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges), END_OF_TEXT]
    tokenizer = Tokenizer(models.BPE({token: at for at, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([END_OF_TEXT])
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    settings = {"tokenizer_class": "GPT2Tokenizer", "bos_token": END_OF_TEXT, "eos_token": END_OF_TEXT}
    write_record(folder / "tokenizer_config.json", settings)
    return len(tokens)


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
    """Pairs, if the model has segments. One text holds a pad token, and an encoder has one near its limit."""
    generator = random.Random(seed)
    decoder = config.model_type in DECODERS
    lengths = [7, 1, 19, 3] if decoder else [7, 1, config.max_position_embeddings - 2, 18, 3]
    ids = [generator.choices(range(config.vocab_size), k=length) for length in lengths]
    ids[0][2] = config.pad_token_id or 0
    tags = range(config.vocab_size if decoder else len(LABELS))
    second = int(segment_count(config) > 1)
    return Batch(
        ids=ids,
        segments=[[second * (2 * at >= length) for at in range(length)] for length in lengths],
        tags=[generator.choices(tags, k=length) for length in lengths],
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
    decoder = model_type in DECODERS
    vocabulary = write_byte_level_tokenizer(folder) if decoder else write_tokenizer(folder, borrowed)
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=vocabulary, **settings, **label_settings(LABELS)
    )
    batch = random_batch(config, seed)
    weights: dict[str, torch.Tensor] = {}
    notes: dict[str, Any] = dict(batch)
    for suffix, auto in heads_of(config).items():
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
        if suffix == "ForCausalLM":
            config.architectures = [type(model).__name__]
            ids = transformers.AutoTokenizer.from_pretrained(folder)(PROMPT).input_ids
            notes |= {"prompt": PROMPT, "prompt_ids": ids, "greedy": greedy_tokens(model, ids)}
    config.save_pretrained(folder)
    save_tensors(folder / "model.safetensors", weights, torch.float32)
    write_record(folder / "recorded.json", notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=FIXTURES / "architectures")
    parser.add_argument("names", nargs="*", default=list(MODELS), help="the fixtures to write (default: all)")
    args = parser.parse_args()
    out = args.out
    torch.set_num_threads(1)
    for name in args.names:
        shutil.rmtree(out / name, ignore_errors=True)
        (out / name).mkdir(parents=True)
        record(out / name, *MODELS[name])
        print(out / name)


if __name__ == "__main__":
    main()
