#!/bin/bash
# Checks the bits of the kernels that this x86-64 CPU may not have, by emulation, and the pinned hash of a training
# run with gcc and clang on x86-64 and aarch64: tools/check-isas.sh [PRESET...]
set -euo pipefail
cd "$(dirname "$0")/.."

(($#)) || set -- aarch64 aarch64-clang avx512 release
tools/install-packages.sh build emulation
jobs=$(nproc)
runs=()

# plan PRESET ISA TEST [EMULATOR...]
plan() {
    local folder=build-$1
    [[ $1 != release ]] || folder=build
    runs+=("LOCKSTEP_ISA=$2 ${*:4} $folder/tests/test_$3")
}

plan_kernels() {
    plan "$1" "$2" kernels_agree "${@:3}"
    plan "$1" "$2" compact "${@:3}"
    plan "$1" "$2" narrow "${@:3}"
    plan "$1" "$2" graph_trials "${@:3}"
}

hash='identity fifty_steps_give_the_pinned_bits'
for preset; do
    targets=(test_identity test_kernels_agree test_compact test_narrow test_graph_trials)
    case $preset in
    aarch64*)
        tools/fetch-arm64-libraries.sh
        qemu='qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu'
        plan "$preset" neon "$hash" "$qemu" cortex-a53 # Armv8.0, with no dot product
        plan "$preset" neon compact "$qemu" cortex-a53
        plan "$preset" neon 'identity the_callers_*' "$qemu" neoverse-n1
        plan_kernels "$preset" neon "$qemu" neoverse-n1
        ;;
    avx512)
        plan avx512 avx512 "$hash"
        plan avx512 avx2 "$hash"
        plan avx512 avx512 products
        plan_kernels avx512 avx512
        targets+=(test_products)
        ;;
    *)
        plan "$preset" '' "$hash"
        targets=(test_identity)
        ;;
    esac
    cmake --preset "$preset" --log-level=WARNING >/dev/null
    folder=build-$preset
    [[ $preset != release ]] || folder=build
    cmake --build "$folder" --parallel "$jobs" --target "${targets[@]}" | { grep -v '^\[[0-9]' || true; }
done

# shellcheck disable=SC2016 # the inner shell expands these
printf '%s\n' "${runs[@]}" | xargs -d '\n' -n 1 -P "$jobs" bash -fc '
    if output=$(env $1 2>&1) && [[ $output == *"[       OK ]"* ]]; then
        echo "Passed in $SECONDS s: $1"
    else
        printf "FAILED: %s\n%s\n" "$1" "$output"
        exit 1
    fi' run
