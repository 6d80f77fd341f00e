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

# Every input becomes a file, so they are kept in memory.
TMPDIR=$(mktemp -d -p /dev/shm)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT

total() {
    awk -v name="stat::$1:" '$1 == name { sum += $2 } END { print sum + 0 }' "$2"
}

# The fuzzer has its own limit for an input, in CPU time. It ends early when it has grown large.
fuzz() {
    local corpus=$work/$1 log=$work/$1.log left=$seconds
    mkdir -p "$corpus"
    : >"$log"
    while [ "$left" -gt 0 ]; do
        FUZZ_TARGET=$1 FUZZ_SECONDS=$left FUZZ_CORPUS=$corpus "$fuzzer" "$corpus" -timeout=0 \
            -report_slow_units=86400 -rss_limit_mb=4096 -len_control=0 -print_final_stats=1 -print_coverage=1 \
            -artifact_prefix="$corpus-" >>"$log" 2>&1 || return
        left=$((seconds - $(total cpu_seconds "$log")))
    done
}

failed=0
for target in "${targets[@]}"; do
    if fuzz "$target"; then
        echo "$target: nothing found in $(total number_of_executed_units "$work/$target.log") inputs"
    else
        echo "$target: FAILED; see $work/$target.log"
        failed=1
    fi
done
exit $failed
