#!/bin/bash
# Tests the Python package on the library in build/, so that nothing is compiled twice.
# Usage: tools/check-python.sh [ARGUMENTS OF UNITTEST...]
set -euo pipefail
cd "$(dirname "$0")/.."

venv=$PWD/build-python
if ! "$venv/bin/python" -c 'import cffi, numpy' 2>/dev/null; then
    /usr/bin/python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile numpy cffi
fi
PATH=$venv/bin:$PATH

# What a wheel would install.
site=$(python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
rm -rf "$site/lockstep"
cp -r python/lockstep python/_lockstep_command.py "$site"
cmake --build build --target lockstep_python_command
cmake --install build --component python --prefix "$site"

python -W error -m unittest discover --start-directory python/tests "$@"
