#!/bin/bash
# Trains across two hosts over TCP, and checks that the model has the bytes of one process. The hosts are two new
# network namespaces joined by a veth pair, which reach nothing else and vanish with this script.
# It needs Open MPI, iproute2 and the right to make namespaces; without that right it exits with 77.
# Usage: tools/check-hosts.sh [TRAIN ARGUMENTS...]
# With RATE set, to 1gbit say, the link is limited to that each way.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
lockstep=${LOCKSTEP:-$root/build/lockstep}
first=192.0.2.1 second=192.0.2.2

if [[ ${1:-} != --on-first-host ]]; then
    namespaces=(--net --uts)
    ((EUID == 0)) || namespaces+=(--map-root-user)
    if ! unshare "${namespaces[@]}" true; then
        echo "This machine does not allow new network namespaces" >&2
        exit 77
    fi
    exec unshare "${namespaces[@]}" "$0" --on-first-host "$@"
fi
shift
(($#)) || set -- --model "$root/tests/fixtures/bert-classifier" --train "$root/examples/tickets/train.csv" \
    --eval "$root/examples/tickets/test.csv" --batch-size 24 --max-steps 50 --dropout 0.1

work=$(mktemp -d)
unshare --net --uts sleep infinity &
holder=$!
trap 'kill "$holder"; rm -rf "$work"' EXIT
until [[ $(<"/proc/$holder/comm") == sleep ]]; do sleep 0.05; done
on_second=(nsenter --target "$holder" --net --uts)

# Arguments: the host's name, its address, and the command that runs another there.
bring_up() {
    local name=$1 address=$2
    shift 2
    "$@" hostname "$name"
    "$@" ip address add "$address/24" dev link0
    "$@" ip link set lo up
    "$@" ip link set link0 up
    [[ -z ${RATE:-} ]] || "$@" tc qdisc add dev link0 root tbf rate "$RATE" burst 256kb latency 50ms
}
ip link add link0 type veth peer name link0 netns "$holder"
bring_up first "$first" env
bring_up second "$second" "${on_second[@]}"

# It stands in for ssh, whose first argument is the host.
cat >"$work/agent" <<EOF
#!/bin/sh
shift
exec ${on_second[*]} sh -c "\$*"
EOF
chmod +x "$work/agent"

bytes_on_link() {
    awk '$1 == "link0:" { print $10 }' /proc/net/dev
}

"$lockstep" train "$@" --threads 1 --quiet --out "$work/alone" >/dev/null
for ranks_on_second in 1 2; do
    out=$work/ranks-$((1 + ranks_on_second))
    before=$(bytes_on_link)
    mpirun --allow-run-as-root --host "$first:1,$second:$ranks_on_second" --bind-to none \
        --mca plm_rsh_agent "$work/agent" --mca pml ob1 --mca btl self,tcp --mca mpi_yield_when_idle 1 \
        "$lockstep" train "$@" --threads 1 --quiet --json --out "$out" |
        grep -oE '"(steps|ranks|seconds|bytes_sent|seconds_waiting)": [^,]*' | paste -sd ' '
    echo "The first host put $(($(bytes_on_link) - before)) bytes on the link"
    cmp "$work/alone/model.safetensors" "$out/model.safetensors"
done
echo "2 and 3 ranks on two hosts wrote the bytes of one process"
