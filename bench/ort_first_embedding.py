"""The start-up peer: the least Python that prints one text's embedding.

Usage: ort_first_embedding.py GRAPH TOKENIZER TEXT_FILE THREADS
"""

import os
import sys

import numpy as np
import onnxruntime
from tokenizers import Tokenizer


def main(graph: str, tokenizer_file: str, text_file: str, threads: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    # The graph is fused already, and one call would not repay packing the weights.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    session = onnxruntime.InferenceSession(graph, options)
    tokenizer = Tokenizer.from_file(tokenizer_file)
    with open(text_file, encoding="utf-8") as file:
        ids = np.array([tokenizer.encode(file.readline()).ids], np.int32)
    (embeddings,) = session.run(None, {"ids": ids, "types": np.zeros_like(ids)})
    print(embeddings[0].tolist(), flush=True)
    os._exit(0)  # The whole process is timed, and shutting Python down is no part of starting it.


if __name__ == "__main__":
    main(*sys.argv[1:])
