"""Writes tiny random image classifiers into tests/fixtures/vision, and one batch of images for them.

Each model's `recorded` folder holds what transformers gives in float64: the logits, the loss, the gradients,
and the running statistics after one training pass over the whole batch. Run it with tools/peer-python.sh.
"""

import json
import shutil
import zlib
from pathlib import Path
from typing import Any

import torch
import transformers
from record_models import label_settings, randomized, save_tensors
from vision_reference import batch_record, reference_pass

FIXTURES = Path(__file__).resolve().parents[1] / "tests/fixtures/vision"
SIDE = 40
LABELS = [2, 0, 1, 2]

MODELS: dict[str, dict[str, Any]] = {
    "resnet-basic": {
        "model_type": "resnet",
        "layer_type": "basic",
        "embedding_size": 5,
        "hidden_sizes": [5, 7],
        "depths": [1, 2],
        "hidden_act": "silu",
    },
    # Its first rows are long enough to be taken in pieces, which then end inside pixels.
    "resnet-bottleneck": {
        "model_type": "resnet",
        "embedding_size": 21,
        "hidden_sizes": [12, 18],
        "depths": [2, 1],
    },
    "resnet-downsampling": {
        "model_type": "resnet",
        "embedding_size": 4,
        "hidden_sizes": [8, 13],
        "depths": [1, 1],
        "downsample_in_first_stage": True,
        "downsample_in_bottleneck": True,
    },
    "vit": {
        "model_type": "vit",
        "image_size": SIDE,
        "patch_size": 9,  # which leaves a margin unread
        "hidden_size": 12,
        "num_attention_heads": 2,
        "intermediate_size": 14,
        "num_hidden_layers": 2,
        "hidden_dropout_prob": 0.11,
        "attention_probs_dropout_prob": 0.12,
    },
}


def random_model(settings: dict[str, Any]) -> Any:
    config = transformers.AutoConfig.for_model(**settings, **label_settings(["a", "b", "c"]))
    auto: Any = transformers.AutoModelForImageClassification
    model = randomized(auto.from_config(config, attn_implementation="eager"))
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.Conv2d):
                module.weight.normal_(0, module.weight[0].numel() ** -0.5)
        for name, buffer in model.named_buffers():
            if "running_" in name:
                buffer.uniform_(*((0.5, 2) if name.endswith("var") else (-0.3, 0.3)))
    return model


def record(folder: Path, settings: dict[str, Any], pixels: torch.Tensor) -> None:
    torch.manual_seed(zlib.crc32(folder.name.encode()))
    model = random_model(settings)
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": SIDE}) + "\n")
    recorded = reference_pass(model.double(), pixels, LABELS)
    model.train()(pixels.double())
    recorded |= {name: value for name, value in model.named_buffers() if "running_" in name}
    (folder / "recorded").mkdir()
    save_tensors(folder / "recorded/model.safetensors", recorded, torch.float32)


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    pixels = torch.randint(0, 3, (len(LABELS), 3, SIDE, SIDE))
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir()
    (FIXTURES / "batch.json").write_text(
        json.dumps(batch_record(pixels, LABELS), separators=(",", ":")) + "\n"
    )
    for name, settings in MODELS.items():
        record(FIXTURES / name, settings, pixels)


if __name__ == "__main__":
    main()
