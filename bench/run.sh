#!/bin/sh
# Times build/lockstep side by side with PyTorch and ONNX Runtime. See --help.
bench=$(dirname "$0")
exec "$bench/../tools/peer-python.sh" "$bench/compare.py" "$@"
