"""Writes a GPT-2 or Llama checkpoint with tied embeddings as a GGUF file, for llama.cpp."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
from safetensors.torch import load_file

TYPES = {
    "f32": gguf.GGMLQuantizationType.F32,
    "f16": gguf.GGMLQuantizationType.F16,
    "int8": gguf.GGMLQuantizationType.Q8_0,
}


def add_gpt2_sizes(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(config.get("n_inner") or 4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_tokenizer_pre("gpt-2")


def add_llama_sizes(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_pre("smollm")


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    model = json.loads((folder / "tokenizer.json").read_text())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(sorted(model["vocab"], key=model["vocab"].get))
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in model["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def tensors_of(folder: Path, config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    is_gpt2 = config["model_type"] == "gpt2"
    layers = config["n_layer" if is_gpt2 else "num_hidden_layers"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2 if is_gpt2 else gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in load_file(folder / "model.safetensors").items():
        if name.endswith((".attn.bias", ".attn.masked_bias")):  # the causal mask
            continue
        if is_gpt2 and ".c_" in name:  # stored as [inputs, outputs]
            tensor = tensor.t()
        elif name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp turns neighbours, not halves
            half = config["hidden_size"] // config["num_attention_heads"] // 2
            tensor = tensor.reshape(-1, 2, half, tensor.shape[1]).transpose(1, 2).reshape(tensor.shape)
        yield (
            str(names.get_name(name, try_suffixes=(".weight", ".bias"))),
            tensor.float().contiguous().numpy(),
        )


def write_gguf(folder: Path, precision: str, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, config["model_type"])
    {"gpt2": add_gpt2_sizes, "llama": add_llama_sizes}[config["model_type"]](writer, config)
    add_tokenizer(writer, folder, config)
    for name, values in tensors_of(folder, config):
        kind = TYPES[precision if values.ndim == 2 and name != "position_embd.weight" else "f32"]
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
