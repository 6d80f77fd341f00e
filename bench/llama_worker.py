"""A resident worker that runs llama-bench, and reports the time that it gives for its tokens.

Usage: llama_worker.py LLAMA_BENCH GGUF PROMPT_TOKENS NEW_TOKENS THREADS
A request's words are more flags. llama-bench chooses no tokens and writes no text, which is in its favour.
"""

import json
import subprocess
import sys
from typing import Any

from parity import serve_records


def main(program: str, model: str, prompt_tokens: str, new_tokens: str, threads: str) -> None:
    work = ["-p", "0", "-d", prompt_tokens, "-n", new_tokens, "-t", threads]
    command = [program, "-m", model, *work, "-ngl", "0", "-r", "2", "-o", "json"]

    def answer(flags: str) -> dict[str, Any]:
        (run,) = json.loads(
            subprocess.run([*command, *flags.split()], capture_output=True, check=True).stdout
        )
        seconds = 1e-9 * run["samples_ns"][-1]  # the second run is warm
        return {"layout": {"threads": run["n_threads"]}, "result": {"seconds": seconds}}

    serve_records(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
