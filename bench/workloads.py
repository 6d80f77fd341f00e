"""What is compared: shared by the driver and by the script that writes its inputs."""

import os
from pathlib import Path

DATA = Path(os.environ.get("LOCKSTEP_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
MODEL = "sentence-transformers/all-MiniLM-L6-v2"

# Fine-tuning
BATCH_SIZE = 32
LONG_LENGTH = 128  # tokens in each text of the case without padding

# Inference: (texts, tokens in each) and the calls to time, which take a second or more
SHAPES = {(1, 16): 300, (1, 128): 60, (32, 128): 5}

# ONNX Runtime has two fused attention operators, and which is faster depends on the shape.
ATTENTION_OPS = ("Attention", "MultiHeadAttention")
