"""The inference peer: records the median time of a warm ONNX Runtime call. Tokenizing is not timed.

Usage: ort_latency.py GRAPH TOKENIZER TEXTS CALLS THREADS static|dynamic
"""

import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
from parity import write_record
from tokenizers import Tokenizer


def main(graph: str, tokenizer_file: str, texts: str, calls: str, threads: str, blocks: str) -> None:
    tokenizer = Tokenizer.from_file(tokenizer_file)
    ids = np.array([tokenizer.encode(text).ids for text in Path(texts).read_text().splitlines()], np.int32)
    inputs = {"ids": ids, "types": np.zeros_like(ids)}

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    if blocks == "dynamic":  # evens out the threads' shares, at some cost
        options.add_session_config_entry("session.dynamic_block_base", "4")
    session = onnxruntime.InferenceSession(graph, options)

    for _ in range(int(calls) // 5 + 1):
        session.run(None, inputs)
    seconds = []
    for _ in range(int(calls)):
        start = time.perf_counter()
        session.run(None, inputs)
        seconds.append(time.perf_counter() - start)
    recipe, layout = {"texts": len(ids), "calls": int(calls)}, {"threads": options.intra_op_num_threads}
    write_record({"recipe": recipe, "layout": layout, "result": {"seconds": median(seconds)}})


if __name__ == "__main__":
    main(*sys.argv[1:])
