"""Writes tiny random models into tests/fixtures, each with what transformers makes of it.

The tests read these, so they need no Python. Values are computed in float64 from the weights as saved, and
rounded to float32. The sizes fit no vector or tile on purpose. Run it with tools/peer-python.sh.
"""

import argparse
import json
import shutil
import string
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Dense, Normalize, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling
from sklearn.metrics import accuracy_score, f1_score
from tokenizers import Tokenizer
from torch_reference import Classifier, Recipe

HIDDEN, HEADS, INTERMEDIATE, LAYERS, POSITIONS = 40, 2, 56, 2, 80

WORDS = """the a an and or but not no is are was it this that i you we my our to of in on for with at from
very so too good bad great dull fine film book food card money bank rain sun day night cat dog river road
love hate like lost new old slow fast late open where when how what why can will query passage find"""
VOCABULARY = list(
    dict.fromkeys(
        ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        + list(string.ascii_lowercase + string.digits + ".,!?:'-\u00e9")
        + ["##" + piece for piece in string.ascii_lowercase + string.digits]
        + ["##ing", "##ed", "##er", "##ly", "##est", "##tion"]
        + WORDS.split()
        # Capitals, so that a missed lower-casing changes the ids.
        + ["The", "Where", "Query", "I", "A", "T", "W", "Q", "B", "##A", "##E", "##O"]
    )
)

LONG_TEXT = (
    "The slow river was very old, and the road to the bank was open day and night. We lost our card in the "
    "rain, but a fast dog will find it, and my cat can wait for the sun. Why is the money so late?"
    " Nobody knows, although everyone keeps asking."
)
TEXTS = [
    "The film was very good.",
    "",
    "  Where is my card?  ",
    "no",
    LONG_TEXT,
    "A caf\u00e9 in the RAIN, at 10:45 \u2603",
    "I love the book [SEP] but not the film",
    "We walked slowly to the river bank",
]
TRAINING_TEXTS = [
    "The film was great!",
    "a dull, slow book",
    "Where is the bank?",
    "I love this food",
    "bad",
    "When will it open?",
    "a fine day in the sun",
    "I hate the [PAD] rain",
    LONG_TEXT,
    "so good",
    "We lost our money, and the card was late too.",
    "how old is the river?",
    "my new dog is very fast",
    "not good, not good, not good",
    "what road is that",
    "You will like it.",
    "the night was too long and nobody came",
    "Why?",
    "great food, great book, great cat",
    "It was a bad film with no ending.",
    "can I find it from here in 20 minutes?",
    "The sun is on our road",
]
RECIPE = Recipe(
    batch_size=8, steps=30, learning_rate=2e-3, warmup_steps=3, weight_decay=0.01, max_grad_norm=1.0
)

POOLING_FLAGS = [
    "cls_token",
    "mean_tokens",
    "max_tokens",
    "mean_sqrt_len_tokens",
    "weightedmean_tokens",
    "lasttoken",
]


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=2) + "\n")


def write_record(path: Path, fields: dict[str, Any]) -> None:
    """Writes one field a line."""
    lines = (f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in fields.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def rounded(values: Any) -> Any:
    """Nested lists of the shortest decimals that read back to the nearest float32."""
    return np.asarray(values, dtype=np.float32).astype(str).astype(np.float64).tolist()


def save_tensors(path: Path, tensors: dict[str, torch.Tensor], dtype: torch.dtype) -> None:
    save_file({name: value.to(dtype, copy=True) for name, value in tensors.items()}, path, {"format": "pt"})


def randomized(model: torch.nn.Module) -> Any:
    """Gives every parameter, the pad token's row included, enough weight that leaving it out shows."""
    with torch.no_grad():
        for module in model.modules():
            for name, parameter in module.named_parameters(recurse=False):
                if name == "bias":
                    parameter.normal_(0, 0.1)
                elif parameter.ndim == 1:  # a norm's scale
                    parameter.normal_(1, 0.2)
                elif isinstance(module, torch.nn.Embedding):
                    parameter.normal_(0, 0.3)
                else:
                    parameter.normal_(0, parameter.shape[1] ** -0.5)
    return model


def bert_config(**settings: Any) -> Any:
    shape: dict[str, Any] = {
        "vocab_size": len(VOCABULARY),
        "hidden_size": HIDDEN,
        "num_attention_heads": HEADS,
        "intermediate_size": INTERMEDIATE,
        "num_hidden_layers": LAYERS,
        "max_position_embeddings": POSITIONS,
    }
    return transformers.BertConfig(**shape, **settings)


def label_settings(labels: list[str]) -> dict[str, Any]:
    return {"id2label": dict(enumerate(labels)), "label2id": {name: at for at, name in enumerate(labels)}}


def save_tokenizer(folder: Path, kind: Any = transformers.BertTokenizer, **settings: Any) -> None:
    kind(vocab={token: at for at, token in enumerate(VOCABULARY)}, **settings).save_pretrained(folder)


def save_classic_modules(folder: Path, modules: list[str], pooling: list[str], include_prompt: bool) -> None:
    """modules.json and the pooling, as sentence-transformers wrote them for most models on the hub."""
    entries = [
        {
            "idx": at,
            "name": str(at),
            "path": f"{at}_{module}" if at else "",
            "type": f"sentence_transformers.models.{module}",
        }
        for at, module in enumerate(["Transformer", "Pooling", *modules])
    ]
    write_json(folder / "modules.json", entries)
    flags = {f"pooling_mode_{flag}": flag in pooling for flag in POOLING_FLAGS}
    write_json(
        folder / "1_Pooling/config.json",
        {"word_embedding_dimension": HIDDEN, **flags, "include_prompt": include_prompt},
    )


def make_bert_embedder(folder: Path) -> None:
    """Like all-MiniLM-L6-v2, whose tokenizer.json asks for a cut and a padding that must be ignored."""
    randomized(transformers.BertModel(bert_config())).save_pretrained(folder)
    save_tokenizer(folder, model_max_length=512)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(12)
    tokenizer.enable_padding(length=12)
    tokenizer.save(str(folder / "tokenizer.json"))
    save_classic_modules(folder, ["Normalize"], ["mean_tokens"], include_prompt=True)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 24, "do_lower_case": False})
    write_json(
        folder / "config_sentence_transformers.json",
        {"prompts": {"query": "query: ", "passage": "find this passage: "}, "default_prompt_name": None},
    )


def make_bert_pooling(folder: Path) -> None:
    """Every option of the classic layout at once, with bf16 weights."""
    model = randomized(transformers.BertModel(bert_config(hidden_act="gelu_new")))
    model.to(torch.bfloat16).save_pretrained(folder)
    save_tokenizer(folder, do_lower_case=False, model_max_length=512)
    save_classic_modules(folder, ["Dense"], POOLING_FLAGS, include_prompt=False)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 37, "do_lower_case": True})
    write_json(
        folder / "config_sentence_transformers.json",
        {"prompts": {"query": "Query: ", "passage": "The passage is "}, "default_prompt_name": "query"},
    )
    inputs, outputs = len(POOLING_FLAGS) * HIDDEN, 19
    write_json(
        folder / "2_Dense/config.json",
        {
            "in_features": inputs,
            "out_features": outputs,
            "bias": True,
            "activation_function": "torch.nn.modules.activation.Tanh",
        },
    )
    # Small, because tanh would hide a wrong input once it saturates.
    dense = {"linear.weight": 0.02 * torch.randn(outputs, inputs), "linear.bias": 0.1 * torch.randn(outputs)}
    save_tensors(folder / "2_Dense/model.safetensors", dense, torch.bfloat16)


def make_bert_embedder_current(folder: Path) -> None:
    """As the installed sentence-transformers saves a model."""
    with tempfile.TemporaryDirectory() as encoder:
        randomized(transformers.BertModel(bert_config())).save_pretrained(encoder)
        save_tokenizer(Path(encoder), model_max_length=512)
        modules = [
            Transformer(encoder, max_seq_length=29),
            Pooling(HIDDEN, "cls"),
            randomized(Dense(HIDDEN, 21, bias=False, activation_function=None)),
            Normalize(),
        ]
        model = SentenceTransformer(modules=modules, prompts={"query": "query: "}, device="cpu")
        model.save(str(folder), create_model_card=False)


def make_bert_classifier(folder: Path) -> None:
    labels = ["praise", "complaint", "question"]  # not in byte order: a model's own ids are kept
    model = transformers.BertForSequenceClassification(bert_config(**label_settings(labels)))
    randomized(model).save_pretrained(folder)
    save_tokenizer(folder, model_max_length=45)
    record_training(folder, [labels[at % 3] for at in range(len(TRAINING_TEXTS))])


def make_distilbert_classifier(folder: Path) -> None:
    """Its tokenizer allows more tokens than it has positions."""
    settings = {
        "vocab_size": len(VOCABULARY),
        "dim": HIDDEN,
        "n_heads": HEADS,
        "hidden_dim": INTERMEDIATE,
        "n_layers": LAYERS,
        "max_position_embeddings": POSITIONS,
        **label_settings(["NEGATIVE", "POSITIVE"]),
    }
    config = transformers.DistilBertConfig.from_dict(settings)
    randomized(transformers.DistilBertForSequenceClassification(config)).save_pretrained(folder)
    save_tokenizer(folder, transformers.DistilBertTokenizer, model_max_length=512)
    record_training(folder, ["NEGATIVE" if at % 3 else "POSITIVE" for at in range(len(TRAINING_TEXTS))])


def make_bert_legacy(folder: Path) -> None:
    """A masked language model in two f16 shards, with the first BERT's names and only vocab.txt."""
    config = bert_config(hidden_act="relu", architectures=["BertForMaskedLM"], dtype="float16")
    config.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n", encoding="utf-8")
    tensors = {
        name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta"): value
        for name, value in randomized(transformers.BertForMaskedLM(config)).named_parameters()
    }
    files = {name: f"model-0000{at % 2 + 1}-of-00002.safetensors" for at, name in enumerate(sorted(tensors))}
    for file in set(files.values()):
        shard = {name: value.detach() for name, value in tensors.items() if files[name] == file}
        save_tensors(folder / file, shard, torch.float16)
    size = 2 * sum(value.numel() for value in tensors.values())
    write_json(
        folder / "model.safetensors.index.json", {"metadata": {"total_size": size}, "weight_map": files}
    )


def record_training(folder: Path, labels: list[str]) -> None:
    classifier = Classifier(folder, torch.float64)
    targets = classifier.label_ids(labels)
    before = classifier.probabilities(TRAINING_TEXTS)
    losses, norms = classifier.train(TRAINING_TEXTS, labels, RECIPE)
    record = {
        "texts": TRAINING_TEXTS,
        "labels": labels,
        **asdict(RECIPE),
        "losses": rounded(losses),
        "grad_norms": rounded(norms),
        "probabilities": rounded(classifier.probabilities(TRAINING_TEXTS)),
        "eval": {
            "loss": rounded(torch.nn.functional.nll_loss(before.log(), targets)),
            "accuracy": accuracy_score(targets, before.argmax(dim=1)),
            "f1": f1_score(targets, before.argmax(dim=1), average="macro"),
        },
    }
    write_record(folder / "training.json", record)
    save_tensors(folder / "trained.safetensors", classifier.model.state_dict(), torch.float32)


def record_outputs(folder: Path) -> None:
    model = SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": torch.float64}).double()
    assert len(model.tokenizer(LONG_TEXT, verbose=False).input_ids) > POSITIONS
    record = {"texts": TEXTS, "embeddings": rounded(model.encode(TEXTS))}
    if names := [name for name, prompt in model.prompts.items() if prompt]:
        record["prompted"] = {name: rounded(model.encode(TEXTS, prompt_name=name)) for name in names}
    if (folder / "training.json").exists():
        record["probabilities"] = rounded(Classifier(folder, torch.float64).probabilities(TEXTS))
    write_record(folder / "expected.json", record)


MAKERS: dict[str, Callable[[Path], None]] = {
    "bert-embedder": make_bert_embedder,
    "bert-pooling": make_bert_pooling,
    "bert-embedder-current": make_bert_embedder_current,
    "bert-classifier": make_bert_classifier,
    "distilbert-classifier": make_distilbert_classifier,
    "bert-legacy": make_bert_legacy,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).resolve().parents[1] / "tests/fixtures")
    out = parser.parse_args().out
    torch.set_num_threads(1)
    for name, make in MAKERS.items():
        folder = out / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        torch.manual_seed(zlib.crc32(name.encode()))  # by name, so that a new model leaves the others alone
        make(folder)
        record_outputs(folder)
        print(folder)


if __name__ == "__main__":
    main()
