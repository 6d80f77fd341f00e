"""The models and texts of inference.py, written where every side reads them."""

import csv
import json
import random
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode
from workloads import DATA, MODEL

PUBLISHED = Path(__file__).resolve().parents[1] / "tests/fixtures/architectures/published.json"
BERT = "google-bert/bert-base-uncased"

# A name with no slash is a published configuration, which gets random weights and BERT's tokenizer.
TABLE_MODELS = {
    "MiniLM": MODEL,
    "BERT-base": BERT,
    "ALBERT": "albert/albert-base-v2",
    "MobileBERT": "mobilebert-uncased",
    "distilgpt2": "distilbert/distilgpt2",
}
OTHER_MODELS = {
    "DistilBERT": "distilbert/distilbert-base-uncased",
    "ELECTRA": "electra-small-discriminator",
    "ModernBERT": "answerdotai/ModernBERT-base",
    "MPNet": "sentence-transformers/all-mpnet-base-v2",
    "RoBERTa": "FacebookAI/roberta-base",
    "XLM-RoBERTa": "FacebookAI/xlm-roberta-base",
}
MODULES = [
    {"idx": at, "path": path, "type": f"sentence_transformers.models.{kind}"}
    for at, (path, kind) in enumerate([("", "Transformer"), ("Pooling", "Pooling")])
]
REAL_TEXT, FEW_REAL_TEXTS = "real", "few"
REAL_COUNTS = {REAL_TEXT: 64, FEW_REAL_TEXTS: 16}


class Work:
    """One model, saved in `folder` with no head, to be pooled by the mean."""

    def __init__(self, name: str, folder: Path) -> None:
        source = (TABLE_MODELS | OTHER_MODELS)[name]
        auto: Any = transformers.AutoModel
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        if "/" in source:
            model = auto.from_pretrained(source, attn_implementation="eager")
        else:
            torch.manual_seed(0)
            config = transformers.AutoConfig.for_model(**json.loads(PUBLISHED.read_text())[source])
            model = auto.from_config(config, attn_implementation="eager")
        self.folder = folder
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(source if "/" in source else BERT)
        self.causal = model.config.model_type == "gpt2"
        model.save_pretrained(folder, save_original_format=False)  # or BERT's norms get their old names
        self.tokenizer.save_pretrained(folder)
        (folder / "modules.json").write_text(json.dumps(MODULES))
        (folder / "Pooling").mkdir(exist_ok=True)
        pooling = {"word_embedding_dimension": model.config.hidden_size, "pooling_mode_mean_tokens": True}
        (folder / "Pooling/config.json").write_text(json.dumps(pooling))

        # A text of n tokens costs a + b n + c n^2, where a is the pooler that nobody reads.
        one, two, three = (self.counted_flops(model, length) for length in (2, 4, 6))
        self.pair_flops = (three - 2 * two + one) / 8
        self.token_flops = (two - one) / 2 - 6 * self.pair_flops

    @staticmethod
    def counted_flops(model: Any, length: int) -> int:
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            model(torch.full((1, length), 9))
        return int(counter.get_total_flops())

    def texts(self, row: str) -> list[str]:
        generator = random.Random(0)
        with (DATA / "banking77/test.csv").open(newline="", encoding="utf-8") as file:
            texts = [" ".join(record["text"].split()) for record in csv.DictReader(file)]
        if row in REAL_COUNTS:
            return generator.sample(texts, REAL_COUNTS[row])
        batch, length = map(int, row.split("x"))
        words = sorted({word for text in texts for word in text.split() if word.isalpha()})
        words = [word for word in words if len(self.tokenizer.tokenize(f"{word} {word}")) == 2]
        count = length - self.tokenizer.num_special_tokens_to_add()
        return [" ".join(generator.choices(words, k=count)) for _ in range(batch)]

    def write(self, row: str) -> float:
        """Writes ROW.txt and its tokens, ROW.json. Returns the arithmetic of their products, in FLOP."""
        texts = self.texts(row)
        ids = self.tokenizer(texts)["input_ids"]
        (self.folder / f"{row}.txt").write_text("\n".join(texts) + "\n", encoding="utf-8")
        (self.folder / f"{row}.json").write_text(json.dumps(ids))
        pairs = sum(n * (n + 1) / 2 if self.causal else n * n for n in map(len, ids))
        return self.token_flops * sum(map(len, ids)) + self.pair_flops * pairs
