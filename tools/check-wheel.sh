#!/bin/bash
# Installs the committed Python package as its users do, each way in a fresh environment outside the checkout:
# with pip from the git URL, and from a wheel that carries its libraries. Leaves that wheel in build-wheel/.
# It compiles the library once, and needs the network. PYTHON chooses the interpreter that gets the wheel.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
url=git+file://$root@$(git -C "$root" rev-parse HEAD)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$root/examples/tickets" "$work"
cd "$work"
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
model=sentence-transformers/all-MiniLM-L6-v2

# run_main_job ENVIRONMENT: trains and embeds from Python and with the command, which must give the same bits.
run_main_job() {
    "$1/bin/python" - "$model" "$1/by-python" <<'PYTHON'
import csv, sys
import lockstep, numpy

def read(path):
    rows = list(csv.DictReader(open(path, encoding="utf-8")))
    return {name: [row[name] for row in rows] for name in rows[0]}

name, out = sys.argv[1:]
test = read("tickets/test.csv")
result = lockstep.train(name, read("tickets/train.csv"), out, eval_dataset=test, max_steps=20)
model = lockstep.Model(out)
labels = [model.labels[best] for best in model.predict(test["text"]).argmax(1)]
accuracy = sum(ours == true for ours, true in zip(labels, test["label"])) / len(labels)
assert accuracy == result.metrics["accuracy"] > 0.7, (accuracy, result)
numpy.save(f"{out}.npy", lockstep.Model(name).encode(test["text"]))
print("accuracy", accuracy)
PYTHON
    "$1/bin/lockstep" train --quiet --model "$model" --train tickets/train.csv --max-steps 20 --out "$1/by-command"
    cmp "$1"/by-{python,command}/model.safetensors
    "$1/bin/python" -m lockstep predict --quiet --model "$1/by-python" --max-rows 1 tickets/new.csv
    "$1/bin/lockstep" embed --quiet --model "$model" tickets/test.csv --out "$1/by-command.npy"
    "$1/bin/lockstep" diff "$1"/by-{python,command}.npy
}

# system_libraries ENVIRONMENT: those that the package loads from outside itself.
system_libraries() {
    ldd "$1"/lib/python*/site-packages/lockstep/{lockstep,liblockstep.so.*} |
        awk -v inside="$(realpath "$1")/" '$2 == "=>" && index($3, inside) != 1 { print $1 }' | sort -u
}

echo "== pip install $url"
/usr/bin/python3 -m venv from-git
PIP_CACHE_DIR=$work/cache from-git/bin/pip install "$url"
run_main_job from-git
echo "It needs: $(system_libraries from-git | xargs)"

echo "== The wheel"
/usr/bin/python3 -m venv auditwheel
auditwheel/bin/pip install auditwheel patchelf wheel
PIP_CACHE_DIR=$work/cache from-git/bin/pip wheel --no-deps --wheel-dir plain "$url" # cached by its commit
rm -rf "$root/build-wheel"
PATH=$work/auditwheel/bin:$PATH auditwheel repair --wheel-dir "$root/build-wheel" plain/*.whl
PATH=$work/auditwheel/bin:$PATH "$root/tools/add-wheel-licences.sh" "$root"/build-wheel/*.whl
"${PYTHON:-/usr/bin/python3}" -m venv from-wheel
from-wheel/bin/pip install "$root"/build-wheel/*.whl
from-wheel/bin/python - <<'PYTHON'
from importlib.metadata import distribution

package = distribution("lockstep")
terms, files = package.metadata["License-Expression"], package.metadata.get_all("License-File")
print("Licence:", terms)
assert terms.startswith("Apache-2.0 AND ") and "LGPL-2.1-or-later" in terms
assert {"packaging/copyright", "bundled/libcsv3.copyright"} <= set(files)
assert all(package.read_text(f"licenses/{name}") for name in files)
PYTHON
run_main_job from-wheel
cmp from-{git,wheel}/by-python/model.safetensors
from-wheel/bin/python -m unittest discover --start-directory "$root/python/tests"
echo "It needs: $(system_libraries from-wheel | xargs)"
if system_libraries from-wheel | grep -vE '^lib(c|m|dl|pthread|resolv|z)\.so'; then # glibc and zlib
    echo "Those should have been in the wheel" >&2
    exit 1
fi
stat --format '%s bytes: %n' plain/*.whl "$root"/build-wheel/*.whl
