"""Checks `lockstep diff` and `flaky` at full size and against NumPy, SciPy and PyTorch.

Run it with tools/peer-python.sh, after building the tests. It prints what it measures, and exits 1 on a miss.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def lockstep(*arguments: object) -> Any:
    command = [str(BUILD / "lockstep"), str(arguments[0]), "--json", "--quiet", *map(str, arguments[1:])]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode > 1:
        raise subprocess.CalledProcessError(done.returncode, command)
    return json.loads(done.stdout)


def check_intervals(folder: Path) -> bool:
    from scipy.stats import binomtest

    gap = 0.0
    for runs, percent in [(1, 0), (1, 100), (7, 50), (60, 0), (60, 90), (300, 1), (1000, 5)]:
        found = lockstep(
            "flaky", "-n", runs, "--logs", folder, "sh", "-c", f"exit $(({{seed}} % 100 < {percent}))"
        )
        wanted = binomtest(found["failures"], runs).proportion_ci()
        gap = max(gap, *(abs(ours - theirs) for ours, theirs in zip(found["interval"], wanted, strict=True)))
    low, high = found["interval"]
    print(f"intervals: within {gap:.1g} of SciPy's")
    print(f"planted 5%: {found['failures']} of {runs}, {low:.1%} to {high:.1%}, cause {found['cause']}")
    return gap < 1e-9 and all(seed % 100 < percent for seed in found["failing_seeds"])


def check_sgd(folder: Path) -> bool:
    def flaky(runs: int, *arguments: float) -> Any:
        program = ["env", "-u", "LOCKSTEP_ERRORS"] * (runs != 1000) + [str(BUILD / "f16_sgd")]
        return lockstep("flaky", "-n", runs, "--logs", folder, *program, *arguments)

    found = flaky(1000, 1, 1)["tolerance"]
    atol, rtol = found["atol"], found["rtol"]
    false, caught = flaky(10_000, atol, rtol)["failures"], flaky(2000, atol, rtol, 1.05)["failures"]
    print(f"f16 SGD: atol {atol}, rtol {rtol} from 1000 runs; it fails {false} of 10000 fresh seeds,")
    print(f"  and {caught} of 2000 with a 5% error in the learning rate")
    return bool(false == 0 and caught == 2000)


def peak_private_bytes(*arguments: object) -> tuple[int, Any]:
    """Samples RssAnon. A data limit of 100 MB also fails any larger peak between the samples."""
    command = ["prlimit", "--data=100000000", BUILD / "lockstep", "diff", "--json", "--quiet", *arguments]
    peak = 0
    with tempfile.TemporaryFile() as out, subprocess.Popen(list(map(str, command)), stdout=out) as child:
        while child.poll() is None:
            for line in Path(f"/proc/{child.pid}/status").read_text().splitlines():
                peak = max(peak, int(line.split()[1]) * 1024 if line.startswith("RssAnon") else 0)
            time.sleep(0.05)
        out.seek(0)
        return peak, json.load(out)


def check_memory(folder: Path) -> bool:
    side = 16384
    block = np.random.default_rng(0).standard_normal((256, side), dtype=np.float32)
    entry = {"dtype": "F32", "shape": [side, side], "data_offsets": [0, 4 * side * side]}
    header = json.dumps({"x": entry}).encode()
    a, b = folder / "a.npy", folder / "b.safetensors"
    with a.open("wb") as first, b.open("wb") as second:
        np.lib.format.write_array_header_1_0(
            first, {"descr": "<f4", "fortran_order": False, "shape": (side, side)}
        )
        second.write(len(header).to_bytes(8, "little") + header)
        for _ in range(side // len(block)):
            first.write(block.tobytes())
            second.write(np.nextafter(block, np.float32(9)).tobytes())
    peak, found = peak_private_bytes(a, b)
    print(f"diff of two 1 GiB files that differ everywhere: {peak / 1e6:.1f} MB of private memory")
    return bool(peak < 100e6 and found["tensors"][0]["failures"] == side * side)


def check_formats(folder: Path) -> bool:
    import torch
    from safetensors.torch import save_file

    def agrees(path: Path, values: Any) -> bool:
        np.save(folder / "wanted.npy", np.array(values, np.float64, order="C"))
        return bool(lockstep("diff", path, folder / "wanted.npy", "--atol", 0, "--equal-nan")["same"])

    results = []
    for index, code in enumerate(
        order + code for order in "<>" for code in "f2 f4 f8 i1 i2 i4 i8 u1 u8 ?".split()
    ):
        for array in (
            np.arange(-12, 12).reshape(2, 3, 4).astype(code).T,
            np.array(3, code),
            np.zeros((0, 2), code),
        ):
            with (folder / "a.npy").open("wb") as file:
                np.lib.format.write_array(file, array, (index % 3 + 1, 0))
            results.append(agrees(folder / "a.npy", array))
    for (
        name
    ) in "bfloat16 float16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu".split():
        every = torch.arange(256).byte() if "8" in name else torch.arange(65536).short()
        save_file({"x": every.view(getattr(torch, name))}, folder / "a.safetensors")
        results.append(agrees(folder / "a.safetensors", every.view(getattr(torch, name)).double().numpy()))
    print(f"formats: {sum(results)} of {len(results)} files have the values that NumPy and PyTorch give them")
    return all(results)


def check_dumps(folder: Path) -> bool:
    from transformers import AutoModel, AutoTokenizer

    sys.path.append(str(ROOT / "examples"))
    from torch_dump import dump

    texts = ["My card was charged twice.", "Where is the parcel that I ordered last week?", "Hello"]
    (folder / "texts.txt").write_text("\n".join(texts))
    ours, theirs = folder / "ours.safetensors", folder / "theirs.safetensors"
    embed = [
        BUILD / "lockstep",
        "embed",
        "--model",
        MINILM,
        folder / "texts.txt",
        "--no-fuse",
        "--dump",
        ours,
    ]
    subprocess.run(list(map(str, embed)), check=True, capture_output=True)
    tokenizer, named = AutoTokenizer.from_pretrained(MINILM), []
    for planted in False, True:
        model = AutoModel.from_pretrained(MINILM).eval()
        if planted:
            model.encoder.layer[3].attention.output.LayerNorm.eps = 1e-3
        dump(model, [dict(tokenizer(text, return_tensors="pt")) for text in texts], str(theirs))
        found = lockstep("diff", ours, theirs, "--atol", 1e-4, "--rtol", 1e-4)
        named.append(found["first_divergence"] and found["first_divergence"]["name"])
        print(
            f"MiniLM against PyTorch, {'changed' if planted else 'as it is'}: {named[-1]}; {found['counts']}"
        )
    return named == [None, "bert.encoder.layer.3.attention.output.LayerNorm"]


CHECKS: dict[str, Callable[[Path], bool]] = {
    "intervals": check_intervals,
    "sgd": check_sgd,
    "memory": check_memory,
    "formats": check_formats,
    "dumps": check_dumps,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=CHECKS, help="may be repeated")
    missed = []
    for name in parser.parse_args().only or CHECKS:
        with tempfile.TemporaryDirectory() as folder:
            if not CHECKS[name](Path(folder)):
                missed.append(name)
    print(f"missed: {', '.join(missed)}" if missed else "all passed")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
