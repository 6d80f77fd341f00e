"""The inference peer, a resident worker: the median time of CALLS calls of ONNX Runtime, without tokenizing.

Usage: ort_latency.py GRAPH TOKENIZER TEXTS CALLS THREADS static|dynamic
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from parity import serve, timed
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

    session.run(None, inputs)
    recipe, layout = {"texts": len(ids), "calls": int(calls)}, {"threads": options.intra_op_num_threads}
    serve(timed(lambda: session.run(None, inputs), int(calls)), recipe=recipe, layout=layout)


if __name__ == "__main__":
    main(*sys.argv[1:])
