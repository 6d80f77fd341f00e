"""Calls `lockstep parity` for the scripts of this folder. docs/parity.md describes its flags and report."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

BUILD = Path(__file__).resolve().parents[1] / "build"

Report = dict[str, Any]
Piece = Callable[[], float]  # does some work, and returns the seconds that it took

# A request is the line "TICKET PIECE", and its reply "TICKET RECORD". Other lines are skipped, such as the
# reply to a run that was cut short. Opening a FIFO both ways never blocks, so a dead worker reads as an end.
HAND_OVER = """
exec 3<>{replies} <{replies} 3>&-
kill -CONT -{group}
printf '%s\\n' "#$$: $*" 1<>{requests}
while read -r line; do
    case $line in *"#$$: "*)
        kill -STOP -{group}
        printf '%s\\n' "${{line#*"#$$: "}}" >"${{LOCKSTEP_RECORD:-/dev/stdout}}"
        exit
    esac
done
echo this worker has ended: {name} >&2
exit 1
"""


def shell(*words: object) -> str:
    """A shell command in which each word stays one word."""
    return shlex.join(map(str, words))


def parity(a: str, b: str, *flags: object, build: Path = BUILD) -> Report:
    """Compares two shell commands, B against A. Exits if that ends without a report."""
    command = [build / "lockstep", "parity", "--json", "--a", a, "--b", b, *flags]
    finished = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=False)
    if finished.returncode not in (0, 1):  # 1 is the verdict "slower"; otherwise it has said what is wrong
        sys.exit(finished.returncode)
    report: Report = json.loads(finished.stdout)
    return report


def recorded(a: str, b: str, pairs: int, *flags: object, build: Path = BUILD) -> Report:
    """So many pairs, of sides that are warm already and time themselves."""
    return parity(a, b, "--recorded-time", "--warmup=0", "--pairs", pairs, "--quiet", *flags, build=build)


def fastest(sides: Mapping[str, str], pairs: int, build: Path = BUILD) -> str:
    """The name of the side that wins short heats. It finds a peer's best settings."""
    best, *others = sides
    for other in others:
        if recorded(sides[best], sides[other], pairs, build=build)["time_ratio"] < 1:
            best = other
    return best


def speed_up(report: Report) -> str:
    """How many times as fast as B side A is, with the interval: "1.42x (1.35 to 1.50)"."""
    interval = report["time"]["interval"]
    if report["time_ratio"] is None:
        return "no pair in time"
    bounds = "{:.2f} to {:.2f}".format(*interval) if interval else "too few pairs"
    return f"{report['time_ratio']:.2f}x ({bounds})"


def kill_group_after(worker: int) -> None:
    """Its children would keep the replies open. It is left unreaped, so its id passes to no other process."""
    os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
    os.killpg(worker, signal.SIGKILL)


@contextmanager
def resident(*words: object, env: Mapping[str, str] | None = None, piece: str = "") -> Iterator[str]:
    """Starts a worker, warms it up with one request for `piece`, and yields its side's command.

    A word added to that command names the piece. `env` adds to the worker's environment. Between requests its
    process group is stopped, so threads that spin while they wait take nothing from the other side.
    """
    with tempfile.TemporaryDirectory(prefix="lockstep-worker-") as folder:
        requests, replies, script = (Path(folder, name) for name in ("requests", "replies", "ask"))
        os.mkfifo(requests)
        os.mkfifo(replies)
        # Our own ends keep both FIFOs open from one request to the next.
        with requests.open("r+b", 0) as our_requests, os.fdopen(os.open(replies, os.O_NONBLOCK), "rb"):
            with requests.open("rb") as stdin, replies.open("wb") as stdout:
                command = ["setpriv", "--pdeathsig=KILL", *map(str, words)]
                environment = {**os.environ, **(env or {})}
                worker = subprocess.Popen(
                    command, stdin=stdin, stdout=stdout, env=environment, process_group=0
                )
            watcher = threading.Thread(target=kill_group_after, args=[worker.pid], daemon=True)
            watcher.start()
            try:
                names = {"requests": shell(requests), "replies": shell(replies), "name": shell(*words[:4])}
                script.write_text(HAND_OVER.format(group=worker.pid, **names))
                side = shell("exec", "sh", script)
                record_of(f"{side} {shell(piece)}")
                yield side
            finally:
                our_requests.close()
                os.killpg(worker.pid, signal.SIGCONT)
                watcher.join(timeout=2)
                os.killpg(worker.pid, signal.SIGKILL)
                watcher.join()
                worker.wait()


def record_of(side: str) -> dict[str, Any]:
    """Runs a resident worker's command once, outside any comparison. Exits if the worker has ended."""
    environment = {**os.environ, "LOCKSTEP_RECORD": ""}
    finished = subprocess.run(side, shell=True, env=environment, stdout=subprocess.PIPE, check=False)
    if finished.returncode:
        sys.exit(3)
    record: dict[str, Any] = json.loads(finished.stdout)
    return record


def timed(call: Callable[[], object], calls: int = 1) -> Piece:
    """A piece that takes the median of several calls. Freeing what a call returns is not timed."""

    def once() -> float:
        start = time.perf_counter()
        _kept = call()
        return time.perf_counter() - start

    return lambda: median(once() for _ in range(calls))


def serve_records(answer: Callable[[str], dict[str, Any]]) -> None:
    """A resident worker's loop, for one that makes its own record from the words of each request."""
    for request in sys.stdin:
        ticket, _, words = request.rstrip("\n").partition(" ")
        print(ticket, json.dumps(answer(words)), flush=True)


def serve(pieces: Piece | Mapping[str, Piece], **settings: object) -> None:
    """A resident worker's loop. `settings` are the record's: recipe={...}, layout={...} and so on."""

    def answer(name: str) -> dict[str, Any]:
        seconds = (pieces if callable(pieces) else pieces[name])()
        peak_kib = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
        return {**settings, "result": {"seconds": seconds, "peak_bytes": 1024 * int(peak_kib)}}

    serve_records(answer)


def write_record(record: dict[str, Any]) -> None:
    """For a script that is one side of a comparison. Run on its own, it prints the record."""
    if path := os.environ.get("LOCKSTEP_RECORD"):
        Path(path).write_text(json.dumps(record))
    else:
        print(json.dumps(record))
