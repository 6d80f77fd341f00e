#!/bin/bash
# Checks that a shared library exports exactly the functions that the public headers declare.
# Usage: tools/check-exports.sh build/liblockstep.so
set -euo pipefail

declared=$(cat "$(dirname "$0")"/../include/lockstep/*.h | grep -Pzo '\nLS_API [^;(]*?\K\w+(?=\()' | tr '\0' '\n' | sort)
exported=$(nm --dynamic --defined-only --format=just-symbols "$1" | sort)

diff --unchanged-line-format= --old-line-format='declared but not exported: %L' \
    --new-line-format='exported but not declared: %L' <(echo "$declared") <(echo "$exported")
