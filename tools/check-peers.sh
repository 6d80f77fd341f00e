#!/bin/sh
# Checks build/lockstep against the Python peers on real models and data. See --help.
tools=$(dirname "$0")
exec "$tools/peer-python.sh" "$tools/check_peers.py" "$@"
