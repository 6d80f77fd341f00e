"""Turns the record of a `lockstep train` into the figure that torch_train.py records: seconds per sample.

The first step is lockstep's warm-up, and like PyTorch's is left out.
"""

import json
import os
from pathlib import Path


def main() -> None:
    path = Path(os.environ["LOCKSTEP_RECORD"])
    record = json.loads(path.read_text())
    result = record["result"]
    seconds = result["seconds"] - result["first_step_seconds"]
    samples = result["samples"] - record["recipe"]["batch_size"]
    recipe = {name: record["recipe"][name] for name in ("steps", "batch_size", "max_length")}
    layout = {"threads": record["layout"]["threads"]}
    path.write_text(
        json.dumps({"recipe": recipe, "layout": layout, "result": {"seconds": seconds / samples}})
    )


if __name__ == "__main__":
    main()
