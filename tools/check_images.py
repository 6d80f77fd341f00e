"""Compares lockstep's decoding and preprocessing with transformers' PIL backend, bit for bit.

tools/check_images.py [--count N] [FOLDER...]    generated images, and those in the folders
tools/check_images.py --record                   rewrites tests/fixtures/images
"""

import argparse
import json
import shutil
import struct
import subprocess
import sys
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile
from transformers import ConvNextImageProcessorPil, ViTImageProcessorPil
from transformers.image_utils import load_image

ROOT = Path(__file__).resolve().parent.parent
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
CONVNEXT = {"feature_extractor_type": "ConvNextFeatureExtractor", **IMAGENET}
VIT = {"image_processor_type": "ViTImageProcessor"}
SMALL: dict[str, dict[str, Any]] = {
    "convnext": {**CONVNEXT, "size": 14, "crop_pct": 0.875, "resample": 3},
    "convnext-enlarging": {**CONVNEXT, "size": {"shortest_edge": 45}, "crop_pct": 0.9, "resample": 2},
    "vit": {**VIT, "size": 16},
    "vit-oblong": {**VIT, "size": {"height": 9, "width": 40}, "resample": 3, "do_normalize": False},
    "vit-cropping": {**VIT, "size": 20, "do_center_crop": True, "crop_size": 15, "do_rescale": False},
}
PUBLISHED: dict[str, dict[str, Any]] = {
    "resnet-50": {**CONVNEXT, "size": 224, "crop_pct": 0.875, "resample": 3},
    "vit-base": {**VIT, "size": 224},
    "convnext-384": {**CONVNEXT, "size": 384},
}
PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
PNG_DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}
ADAM7 = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))
ORIENTATION = 0x0112


def png_chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png_rows(samples: NDArray[np.int64], depth: int) -> bytes:
    if samples.size == 0:
        return b""
    bits = (samples.reshape(len(samples), -1, 1) >> np.arange(depth)[::-1]) & 1
    return b"".join(b"\0" + np.packbits(row.ravel()).tobytes() for row in bits)


def write_png(
    random: np.random.Generator, size: tuple[int, int], colour: int, depth: int, interlaced: bool
) -> bytes:
    """Pillow writes neither interlaced files nor most depths."""
    samples = random.integers(0, 2**depth, (size[1], size[0], PNG_CHANNELS[colour]))
    if (colour, depth) == (0, 16):
        samples %= 400  # on both sides of where Pillow clips
    passes = ADAM7 if interlaced else ((0, 0, 1, 1),)
    rows = b"".join(png_rows(samples[y::down, x::across], depth) for y, x, down, across in passes)
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", *size, depth, colour, 0, 0, interlaced))]
    chunks.append((b"gAMA", struct.pack(">I", 100000)))
    if colour == 3:
        chunks += [(b"PLTE", random.bytes(3 * 2**depth)), (b"tRNS", random.bytes(2))]
    chunks += [(b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def write_jpeg(random: np.random.Generator, size: tuple[int, int], mode: str, **options: Any) -> bytes:
    noise = Image.frombytes(mode, size, random.bytes(size[0] * size[1] * Image.getmodebands(mode)))
    file = BytesIO()
    noise.save(file, "JPEG", quality=int(random.integers(30, 96)), optimize=True, **options)
    return file.getvalue()


def exif_for(orientation: int) -> bytes:
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x010F] = "maker"
    exif[ORIENTATION] = orientation
    return bytes(exif.tobytes())


def every_kind(random: np.random.Generator, longest: int) -> Iterator[tuple[str, bytes]]:
    def size() -> tuple[int, int]:
        width, height = random.integers(max(longest // 50, 1), longest + 1, 2)
        return int(width), int(height)

    for colour, depths in PNG_DEPTHS.items():
        for depth in depths:
            interlaced = bool(random.integers(2))
            name = f"colour{colour}-depth{depth}{'-interlaced' * interlaced}.png"
            yield name, write_png(random, size(), colour, depth, interlaced)
    for subsampling in range(3):
        yield f"subsampling{subsampling}.jpg", write_jpeg(random, size(), "RGB", subsampling=subsampling)
    yield "progressive.jpg", write_jpeg(random, size(), "RGB", progressive=True)
    yield "rgb.jpg", write_jpeg(random, size(), "RGB", keep_rgb=True)
    yield "grey.jpg", write_jpeg(random, size(), "L")
    yield "cmyk.jpg", write_jpeg(random, size(), "CMYK")
    for orientation in range(2, 9):
        yield f"orientation{orientation}.jpg", write_jpeg(random, size(), "RGB", exif=exif_for(orientation))
    xmp = b'<x tiff:Orientation="6"/>'
    yield "xmp.jpg", write_jpeg(random, size(), "RGB", xmp=xmp)
    late = {
        "exif": png_chunk(b"eXIf", exif_for(8)[6:]),
        "xmp": png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp),
    }
    for name, chunk in late.items():
        png = write_png(random, size(), 2, 8, False)
        yield f"{name}.png", png[:-12] + chunk + png[-12:]


def generate(folder: Path, count: int) -> list[Path]:
    random = np.random.default_rng(0)
    images: list[bytes] = []
    while len(images) < count:
        images += [data for longest in (8, 60, 60, 500) for _, data in every_kind(random, longest)]
    images += [write_png(random, size, 2, 8, False) for size in ((3, 700), (700, 3), (224, 224), (256, 300))]
    paths = [folder / str(number) for number in range(len(images))]
    for path, data in zip(paths, images, strict=True):
        path.write_bytes(data)
    return paths


def reference(folder: Path, settings: dict[str, Any], paths: list[Path]) -> Iterator[bytes]:
    """Also writes the settings into `folder`."""
    folder.mkdir(parents=True)
    (folder / "preprocessor_config.json").write_text(json.dumps(settings) + "\n")
    kind: Any = ViTImageProcessorPil if "image_processor_type" in settings else ConvNextImageProcessorPil
    processor = kind.from_pretrained(folder)
    values = (processor(load_image(str(path)))["pixel_values"][0] for path in paths)
    return (np.asarray(pixels, np.float32).transpose(1, 2, 0).tobytes() for pixels in values)


def count_differences(program: Path, folder: Path, settings: dict[str, Any], paths: list[Path]) -> int:
    expected = reference(folder, settings, paths)
    differences = 0
    with subprocess.Popen([program, folder, *paths], stdout=subprocess.PIPE) as process:
        assert process.stdout
        for path, pixels in zip(paths, expected, strict=True):
            if process.stdout.read(len(pixels)) != pixels:
                print(f"{folder.name}: {path} differs", file=sys.stderr)
                differences += 1
    return differences


def record(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "kinds").mkdir(parents=True)
    for name, data in every_kind(np.random.default_rng(0), 28):
        (folder / "kinds" / name).write_bytes(data)
    paths = sorted((folder / "kinds").iterdir())
    expected: dict[str, dict[str, int]] = {path.name: {} for path in paths}
    for name, settings in SMALL.items():
        for path, pixels in zip(paths, reference(folder / name, settings, paths), strict=True):
            expected[path.name][name] = zlib.crc32(pixels)
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(sums)}" for name, sums in expected.items())
    (folder / "crc32.json").write_text(f"{{\n{lines}\n}}\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--count", type=int, default=400, help="generate at least this many")
    parser.add_argument("--program", type=Path, default=ROOT / "build/dump_pixels")
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    ImageFile.MAXBLOCK = 1 << 22  # noise outgrows the encoder's usual buffer
    warnings.filterwarnings("ignore", "Palette images with Transparency")
    if arguments.record:
        record(ROOT / "tests/fixtures/images")
        return 0
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        paths = generate(Path(scratch), arguments.count)
        for folder in arguments.folders:
            paths += sorted(path for path in folder.rglob("*") if path.suffix in (".jpg", ".jpeg", ".png"))
        for name, settings in (SMALL | PUBLISHED).items():
            differences = count_differences(arguments.program, Path(scratch, name), settings, paths)
            print(f"{name}: {differences} of {len(paths)} images differ")
            failed |= differences > 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
