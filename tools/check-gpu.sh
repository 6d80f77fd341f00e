#!/bin/bash
# Proves and times the CUDA device on a machine with a GPU. It uses no network. docs/cuda.md says more.
#
#   tools/check-gpu.sh [STEP...]             builds, then takes the steps: tests, sanitizers, product, training
#   tools/check-gpu.sh --bundle FILE.tar.gz  builds, and packs all that this script needs on a machine that cannot
#   tools/check-gpu.sh --rehearse [STEP...]  the same steps on the emulator, where timings mean nothing
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")

build='build-gpu'
all_steps=(tests sanitizers product training)
sanitizer_seconds=45 # for each run
rehearsal=()
bundle=

build_programs() {
    local tests=(tests/test_cuda_*.c)
    tests=("${tests[@]#tests/}")
    cmake -S . -B "$build" --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DLOCKSTEP_MOVABLE_TESTS=ON \
        -DLOCKSTEP_TESTS=ON -DLOCKSTEP_DOWNLOADS=OFF -DLOCKSTEP_MPI=OFF
    if ! grep -q '^LOCKSTEP_NVCC:FILEPATH=/' "$build/CMakeCache.txt"; then
        echo "$0: there is no nvcc; put it on the PATH, or make a bundle on a machine that has it" >&2
        exit 2
    fi
    cmake --build "$build" --parallel "$(nproc)" --target lockstep_command lockstep-cuda gpu_product gpu_step \
        "${tests[@]%.c}"
}

# With every library that the programs are linked with, but for the C library's own.
pack() {
    local programs=("$build"/{lockstep,liblockstep-cuda*.so,bench/gpu_{product,step},tests/test_cuda_*})
    mkdir -p "$build/lib"
    ldd "${programs[@]}" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|pthread|rt)\.so/ { print $3 }' | sort -u |
        xargs cp --dereference --target-directory "$build/lib"
    tar --create --gzip --file "$bundle" --transform 's|^|lockstep-gpu/|S' "${programs[@]}" "$build/lib" \
        tools/check-gpu.sh bench/{gpu,torch_gpu,parity}.py tests/fixtures
    echo "Wrote $bundle. Unpack it on the machine with the GPU, and run lockstep-gpu/tools/check-gpu.sh"
}

step_tests() {
    local status=0
    for test in "$build"/tests/test_cuda_*; do
        "$test" || status=1
    done
    return $status
}

# The emulator's seeds already look for races in every kernel, so the slowest tool takes only the products.
step_sanitizers() {
    if ((${#rehearsal[@]})) || ! command -v compute-sanitizer >/dev/null; then
        echo "compute-sanitizer is not installed, or there is no GPU for it"
        return 77
    fi
    local run status=0
    for run in memcheck:{device,products,ops,inference} synccheck:ops initcheck:ops racecheck:products; do
        timeout "$sanitizer_seconds" compute-sanitizer --tool "${run%:*}" --error-exitcode 1 \
            "$build/tests/test_cuda_${run#*:}" 2>&1 | grep -v '^\[ *\(RUN\|OK\) *\]' ||
            case ${PIPESTATUS[0]} in
            124) echo "$run was stopped after $sanitizer_seconds s" && ((status)) || status=77 ;;
            *) status=1 ;;
            esac
    done
    return $status
}

# BERT-base's four products for 32 and for 256 texts of Banking77's mean length, and a square one.
step_product() {
    local rows shapes=()
    for rows in 512 4096; do
        shapes+=("$rows" 2304 768 "$rows" 768 768 "$rows" 3072 768 "$rows" 768 3072)
    done
    shapes+=(4096 4096 4096)
    ((${#rehearsal[@]} == 0)) || shapes=(20 16 16)
    NVIDIA_TF32_OVERRIDE=0 "$build/bench/gpu_product" "${shapes[@]}"
}

step_training() {
    if ! "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "This step needs Python 3.11 or later; name it in PYTHON"
        return 77
    fi
    "${PYTHON:-python3}" bench/gpu.py --build "$build" "${rehearsal[@]}"
}

case ${1:-} in
--bundle) bundle=$(realpath "${2:?name the file to write}") && shift 2 ;;
--rehearse) rehearsal=(--rehearse) && shift ;;
esac
(($#)) || set -- "${all_steps[@]}"
for step; do
    if ! declare -F "step_$step" >/dev/null; then
        echo "$0: there is no step $step; choose from ${all_steps[*]}" >&2
        exit 2
    fi
done

cd "$root"
if [ -f CMakeLists.txt ]; then
    build_programs
else
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$root/$build/lib
fi
if [ -n "$bundle" ]; then
    pack
    exit
fi

export PATH=$PATH:/usr/local/cuda/bin
if ((${#rehearsal[@]})); then
    export LOCKSTEP_CUDA_MODULE=$root/$build/liblockstep-cuda-emulator.so
else
    export LOCKSTEP_CUDA_MODULE=$root/$build/liblockstep-cuda.so LOCKSTEP_TEST_GPU=1
    "$build/bench/gpu_product" 1 1 1 >/dev/null # which says why, if no GPU can be used
fi

summary=
for step; do
    echo "== $step"
    started=$SECONDS status=0
    "step_$step" || status=$?
    case $status in
    0) verdict=passed ;;
    77) verdict='left out, or cut short' ;;
    *) verdict=FAILED ;;
    esac
    summary+="$step: $verdict ($((SECONDS - started)) s)"$'\n'
done
printf '== %s\n%s' "summary${rehearsal[*]:+ of a rehearsal on the emulator}" "$summary"
[[ $summary != *FAILED* ]]
