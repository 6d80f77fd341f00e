#!/bin/sh
# Runs Python with the packages of bench/requirements.txt: tools/peer-python.sh SCRIPT [ARGUMENT...]
# They are installed into build-peers/ on first use, unless $LOCKSTEP_PEERS names a venv that has them.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
requirements=$root/bench/requirements.txt
venv=${LOCKSTEP_PEERS:-$root/build-peers}

if [ -n "${LOCKSTEP_PEERS:-}" ]; then
    if [ ! -x "$venv/bin/python" ]; then
        echo "LOCKSTEP_PEERS is $venv, which has no bin/python" >&2
        exit 2
    fi
elif ! cmp -s "$requirements" "$venv/requirements.txt"; then
    echo "Installing PyTorch, ONNX Runtime and the other peers into $venv (several GB)" >&2
    python3 -m venv "$venv" >&2
    "$venv/bin/python" -m pip install --requirement "$requirements" >&2
    cp "$requirements" "$venv/requirements.txt" # last, so that an interrupted installation is repeated
fi

export HF_HUB_DISABLE_PROGRESS_BARS=1 TRANSFORMERS_VERBOSITY=error # new and unused heads are expected
exec "$venv/bin/python" "$@"
