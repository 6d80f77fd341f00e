#!/bin/bash
# Fuzzes the parsers, one target at a time: tools/fuzz.sh CPU_SECONDS [TARGET...]
# Corpora, logs and findings stay in build-fuzz/work, and the next run goes on from them.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:?give the CPU seconds for each target}
shift
cmake --preset fuzz >/dev/null
cmake --build build-fuzz --target fuzzer ${JOBS:+-j "$JOBS"}
fuzzer=build-fuzz/tests/fuzz/fuzzer
work=build-fuzz/work
targets=("$@")
[ $# -gt 0 ] || mapfile -t targets < <("$fuzzer")

failed=0
for target in "${targets[@]}"; do
    mkdir -p "$work/$target"
    # The fuzzer has its own limit for an input, in CPU time.
    if FUZZ_TARGET=$target FUZZ_SECONDS=$seconds FUZZ_CORPUS=$work/$target "$fuzzer" "$work/$target" \
        -timeout=0 -report_slow_units=86400 -rss_limit_mb=4096 -len_control=0 -print_final_stats=1 \
        -artifact_prefix="$work/$target-" >"$work/$target.log" 2>&1; then
        echo "$target: nothing found in $(sed -n 's/^stat::number_of_executed_units: *//p' "$work/$target.log") inputs"
    else
        echo "$target: FAILED; see $work/$target.log"
        failed=1
    fi
done
exit $failed
