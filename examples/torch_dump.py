"""Dumps what each module of a transformers model returns, for `lockstep diff`:

python torch_dump.py MODEL texts.txt theirs.safetensors
lockstep embed --model MODEL texts.txt --no-fuse --dump ours.safetensors >/dev/null
lockstep diff ours.safetensors theirs.safetensors --atol 1e-4 --rtol 1e-4
"""

import sys
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer, PreTrainedModel


def dump(model: PreTrainedModel, samples: list[dict[str, torch.Tensor]], path: str) -> None:
    """Runs one sample at a time, so that there is no padding and a row is a token."""
    rows: dict[str, list[torch.Tensor]] = defaultdict(list)
    ops = {"input_ids": "tokenizer"}
    calls: Counter[str] = Counter()

    def record(name: str, module: torch.nn.Module, _inputs: object, output: object) -> None:
        calls[name] += 1
        if isinstance(output, torch.Tensor):
            name += f"#{calls[name]}" if calls[name] > 1 else ""
            ops[name] = type(module).__name__
            rows[name].append(output.reshape(-1, output.shape[-1]).float().cpu().clone())

    prefix = f"{model.base_model_prefix}." if model.base_model is model else ""
    for name, module in model.named_modules():
        if list(module.parameters(recurse=False)):
            module.register_forward_hook(partial(record, prefix + name))
    with torch.no_grad():
        for sample in samples:
            calls.clear()
            rows["input_ids"].append(sample["input_ids"].reshape(-1, 1).float())
            model(**sample)
    notes = {name: f"op {order}: {op}" for order, (name, op) in enumerate(ops.items(), 1)}
    save_file({name: torch.cat(parts) for name, parts in rows.items()}, path, metadata=notes)


if __name__ == "__main__":
    model_name, texts, out = sys.argv[1:]
    tokenizer = AutoTokenizer.from_pretrained(model_name)
    lines = [line for line in Path(texts).read_text(encoding="utf-8-sig").split("\n") if line.strip()]
    encoded = [dict(tokenizer(line, truncation=True, return_tensors="pt")) for line in lines]
    dump(AutoModel.from_pretrained(model_name).eval(), encoded, out)
