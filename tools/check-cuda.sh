#!/bin/sh
# Compiles the kernels for sm_80 and sm_90, and checks what the compiler made of them: tools/check-cuda.sh [BUILD]
# It needs no GPU. Without nvcc it says so and passes, unless LOCKSTEP_REQUIRE_NVCC is set.
set -eu
cd "$(dirname "$0")/.."
build=${1:-build}

if ! grep -q '^LOCKSTEP_NVCC:FILEPATH=/' "$build/CMakeCache.txt"; then
    echo "There is no nvcc, so the kernels were not compiled for a GPU" >&2
    [ -z "${LOCKSTEP_REQUIRE_NVCC:-}" ]
    exit
fi
cmake --build "$build" --parallel "$(nproc)" --target lockstep-cuda lockstep_command

stems=$(sed -n "s|^#include \"\(.*\)\.image\"|$build/cuda/\1|p" "$build/cuda/images.inc" | sort -u)
failed=0 kernels=0
for stem in $stems; do
    kernels=$((kernels + $(grep -c '^\.visible \.entry' "$stem.ptx")))

    # A stack frame is an array that did not stay in registers.
    awk -v file="$stem" '
        /Compiling entry function/ { architecture = $NF; seen[architecture]++ }
        /Function properties for/ { name = $NF }
        /bytes stack frame/ && ($1 || $5 || $9) { print file ": " name " for " architecture ":" $0; failed = 1 }
        END {
            for (architecture in seen)
                count++
            if (count != 2)
                print file ": ptxas did not report on two architectures"
            exit failed || count != 2
        }' "$stem.report" || failed=1

    # PTX is where a compiler's liberties show. ptxas may contract an add, sub or mul only if it names no rounding,
    # and must round div.rn and sqrt.rn correctly, though it starts from an approximation to do so.
    awk -v file="$stem.ptx" '
        { instruction = $1 ~ /^@/ ? $2 : $1 }
        instruction ~ /\.(approx|ftz|full|tf32)(\.|$)/ ||
        instruction ~ /^(add|sub|mul|mad|fma|div|rcp|sqrt)\..*f(32|64)$/ && instruction !~ /\.rn\./ ||
        instruction ~ /^(atom|red)\..*f(16|32|64)/ {
            print file ":" NR ": " instruction
            failed = 1
        }
        END { exit failed }' "$stem.ptx" || failed=1
done
[ "$failed" = 0 ]
echo "$kernels kernels: none spills, and all arithmetic is correctly rounded"

# With the file $1 as NVIDIA's driver, the command must refuse to run, with the words $2.
drivers=$(mktemp -d)
trap 'rm -r "$drivers"' EXIT
refuses() {
    ln -sf "$1" "$drivers/libcuda.so.1"
    if said=$(echo text | LOCKSTEP_CUDA_MODULE='' LD_LIBRARY_PATH=$drivers${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
        "$build/lockstep" embed --device cuda --model tests/fixtures/bert-embedder - 2>&1) ||
        ! echo "$said" | grep -q "$2"; then
        echo "With $1 as the driver, \"$2\" was wanted, but the command said: $said" >&2
        exit 1
    fi
}
refuses /dev/null "driver is not installed"

# The toolkit's stub has every call, in the versions that a driver has, and fails at the first.
stub=$(sed -n 's/^LOCKSTEP_CUDA_INCLUDE:PATH=//p' "$build/CMakeCache.txt")/../lib/stubs/libcuda.so
if [ -f "$stub" ]; then
    refuses "$stub" "driver does not start"
    echo "The module finds each of the driver's calls"
else
    echo "There is no $stub, so the driver's calls were not looked for" >&2
fi
