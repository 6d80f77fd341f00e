"""`lockstep serve` under 32 clients: its bits and throughput beside `lockstep embed`, overload, and memory.

It needs only Python's own library and `make`. The texts are Banking77's test set, from $LOCKSTEP_DATA. The
clients share the machine with the server, so they are one thread, and parse nothing while they are timed.
"""

import argparse
import base64
import csv
import json
import re
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from parity import BUILD
from workloads import DATA, MODEL

TEXTS = DATA / "banking77/test.csv"
CLIENTS = 32
CASES = [(32, "base64"), (8, "base64"), (8, "float"), (1, "base64"), (1, "float")]  # texts in a request
OVERLOAD_CLIENTS = 400


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    def resident_mib(self) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


@dataclass
class Exchange:
    request: bytes
    reply: bytearray = field(default_factory=bytearray)
    sent: float = 0
    seconds: float = 0

    def is_complete(self) -> bool:
        head = re.match(rb"(?s).*?Content-Length: (\d+)(?=\r\n).*?\r\n\r\n", self.reply)
        return head is not None and len(self.reply) == head.end() + int(head[1])

    def status(self) -> int:
        return int(self.reply[9:12])

    def embedding_bytes(self) -> bytes:
        if self.status() != 200:
            sys.exit(self.reply.decode())
        rows = [item["embedding"] for item in json.loads(self.reply.partition(b"\r\n\r\n")[2])["data"]]
        return b"".join(base64.b64decode(r) if isinstance(r, str) else array("f", r).tobytes() for r in rows)


@contextmanager
def serving(model: str) -> Iterator[Server]:
    """A server on a loopback port of the system's choosing. It must end cleanly."""
    command = [str(BUILD / "lockstep"), "serve", "--model", model, "--port=0", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline() if process.stdout else ""
            if not url:
                sys.exit("the server did not start")
            yield Server(process.pid, int(url.rpartition(":")[2]))
        finally:
            process.terminate()
    if process.returncode:
        sys.exit(f"the server ended with status {process.returncode}")


def exchanges_for(texts: list[str], per_request: int, encoding: str) -> list[Exchange]:
    head = b"POST /v1/embeddings HTTP/1.1\r\nHost: bench\r\nContent-Length: %d\r\n\r\n"
    bodies = (
        json.dumps({"input": texts[at : at + per_request], "encoding_format": encoding}).encode()
        for at in range(0, len(texts), per_request)
    )
    return [Exchange(head % len(body) + body) for body in bodies]


def run_clients(server: Server, exchanges: list[Exchange], clients: int) -> float:
    """Each client sends its next request when it has a reply. Returns the seconds for all."""
    waiting = iter(exchanges)
    current: dict[int, tuple[socket.socket, Exchange]] = {}
    with selectors.DefaultSelector() as selector, ExitStack() as connections:

        def send_next(client: socket.socket) -> None:
            if exchange := next(waiting, None):
                exchange.sent = time.perf_counter()
                client.sendall(exchange.request)
                current[client.fileno()] = client, exchange

        start = time.perf_counter()
        for _ in range(clients):
            client = connections.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            selector.register(client, selectors.EVENT_READ)
            send_next(client)
        while current:
            for key, _events in selector.select():
                client, exchange = current[key.fd]
                exchange.reply += client.recv(1 << 18) or sys.exit("the server closed a connection")
                if exchange.is_complete():
                    exchange.seconds = time.perf_counter() - exchange.sent
                    del current[key.fd]
                    send_next(client)
        return time.perf_counter() - start


def run_command(matrix: Path) -> float:
    start = time.perf_counter()
    embed = [str(BUILD / "lockstep"), "embed", "--model", MODEL, "--quiet", str(TEXTS), "--out", str(matrix)]
    subprocess.run(embed, check=True)
    return time.perf_counter() - start


def check_bits(exchanges: list[Exchange], matrix: Path) -> None:
    if b"".join(each.embedding_bytes() for each in exchanges) != matrix.read_bytes().partition(b"\n")[2]:
        sys.exit("the server's embeddings differ from the command's")


def check_alone(server: Server, texts: list[str], matrix: Path, _rounds: int) -> None:
    run_command(matrix)
    exchanges = exchanges_for(texts, 1, "base64")
    run_clients(server, exchanges, 1)
    check_bits(exchanges, matrix)
    latency = 1000 * median(each.seconds for each in exchanges)
    print(f"One client, a text a request: the command's bits, in {latency:.1f} ms each (median)")


def print_throughput(server: Server, texts: list[str], matrix: Path, rounds: int) -> None:
    """Each run of the clients is compared with the mean of the command's runs before and after it."""
    runs: dict[tuple[int, str], list[tuple[float, float]]] = {case: [] for case in CASES}
    run_clients(server, exchanges_for(texts[:512], 32, "base64"), CLIENTS)
    before = run_command(matrix)
    for case in CASES * rounds:
        exchanges = exchanges_for(texts, *case)
        seconds = run_clients(server, exchanges, CLIENTS)
        after = run_command(matrix)
        check_bits(exchanges, matrix)
        runs[case].append((len(texts) / seconds, (before + after) / 2 / seconds))
        before = after
    print("| Texts in a request | Format | Texts a second | Of the command's throughput |\n|---|---|---|---|")
    for (per_request, encoding), results in runs.items():
        speeds, ratios = zip(*results, strict=True)
        share = f"{median(ratios):.0%} ({min(ratios):.0%} to {max(ratios):.0%})"
        print(f"| {per_request} | {encoding} | {median(speeds):,.0f} | {share} |")


def overload(server: Server, texts: list[str]) -> list[Exchange]:
    exchanges = exchanges_for(texts * 8, 8, "float")
    run_clients(server, exchanges, OVERLOAD_CLIENTS)
    if {each.status() for each in exchanges} != {200, 503}:
        sys.exit("overload should give both answers and refusals, and nothing else")
    return exchanges


def print_overload(server: Server, texts: list[str], _matrix: Path, _rounds: int) -> None:
    exchanges = overload(server, texts)
    for status, name in (200, "answered"), (503, "refused"):
        times = [1000 * each.seconds for each in exchanges if each.status() == status]
        print(f"{len(times)} {name}, in {median(times):.0f} ms (median) and {max(times):.0f} ms at most")


def print_memory(server: Server, texts: list[str], _matrix: Path, rounds: int) -> None:
    sizes = []
    for _ in range(4 * rounds):
        run_clients(server, exchanges_for(texts, 1, "float"), CLIENTS)
        overload(server, texts)
        sizes.append(f"{server.resident_mib():.1f}")
    print(f"Resident MiB after each round of {len(texts):,} requests and an overload: {', '.join(sizes)}")


PARTS = {
    "alone": check_alone,
    "throughput": print_throughput,
    "overload": print_overload,
    "memory": print_memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    with TEXTS.open(newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as scratch, serving(MODEL) as server:
        for name in args.parts or PARTS:
            PARTS[name](server, texts, Path(scratch, "embeddings.npy"), args.rounds)


if __name__ == "__main__":
    main()
