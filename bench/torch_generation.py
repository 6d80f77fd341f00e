"""The peer of generation_worker.c, with its arguments. A request is "PIECE ATTENTION CACHE"."""

import sys
import time
from typing import Any

import torch
import transformers
from parity import serve_records


class Watch:
    """A streamer: generate() hands it the decoder's input, and then each step's tokens."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _tokens: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def main() -> None:
    name, prompt, long_prompt = sys.argv[1:4]
    new_tokens, batch, threads = map(int, sys.argv[4:])
    torch.set_num_threads(threads)
    has_source = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    auto: Any = transformers.AutoModelForSeq2SeqLM if has_source else transformers.AutoModelForCausalLM
    model = auto.from_pretrained(name, dtype=torch.float32).eval()
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    own = model.generation_config
    model.generation_config = type(own)(  # greedy, with no token that ends the text
        decoder_start_token_id=own.decoder_start_token_id,
        forced_bos_token_id=own.forced_bos_token_id,
        disable_compile=True,
    )

    def answer(words: str) -> dict[str, Any]:
        piece, attention, cache = words.split()
        model.set_attn_implementation(attention)
        prompts = [long_prompt if piece == "first" else prompt] * (batch if piece == "batch" else 1)
        count, watch = 1 if piece == "first" else new_tokens, Watch()
        started = time.perf_counter()
        inputs = tokenizer(prompts, return_tensors="pt", return_token_type_ids=False)
        with torch.inference_mode():
            ids = model.generate(**inputs, max_new_tokens=count, cache_implementation=cache, streamer=watch)
        recipe = {
            "prompts": len(prompts),
            "prompt_tokens": inputs["input_ids"].shape[1],
            "ids": " ".join(map(str, ids[0, -count:].tolist())),
        }
        seconds = watch.times[-1] - (watch.times[1] if piece == "decode" else started)
        attentions = ["sdpa", "eager"] if model._supports_sdpa else ["eager"]
        settings = {"recipe": recipe, "layout": {"threads": threads}, "attentions": attentions}
        return {**settings, "result": {"seconds": seconds}}

    serve_records(answer)


if __name__ == "__main__":
    main()
