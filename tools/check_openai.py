"""Checks `lockstep serve` with OpenAI's own client. It needs `pip install openai`, and `make`."""

import argparse
import base64
import json
import os
import socket
import subprocess
import sys
from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import openai

LOCKSTEP = Path(__file__).resolve().parents[1] / "build/lockstep"
KEY = "key-for-this-check"
MAX_QUEUE = 40
TEXTS = ["I lost my card", "Où est mon remboursement ? 返金 🙂", 'a "quoted", two-line\ntext', "word " * 600]


def check(name: str, passed: bool) -> None:
    print(f"{'ok' if passed else 'FAILED'}: {name}")
    if not passed:
        sys.exit(1)


def results_of(command: str, model: str, key: str) -> list[Any]:
    records = "".join(json.dumps({"text": text}) + "\n" for text in TEXTS)
    printed = subprocess.check_output(
        [LOCKSTEP, command, "--model", model, "--quiet", "-"], input=records.encode()
    )
    return [json.loads(line)[key] for line in printed.splitlines()]


def bits(embedding: list[float] | str) -> bytes:
    return base64.b64decode(embedding) if isinstance(embedding, str) else array("f", embedding).tobytes()


def embed(client: Any, inputs: object, **options: object) -> list[bytes]:
    return [
        bits(item.embedding) for item in client.embeddings.create(model="any", input=inputs, **options).data
    ]


def check_answers(client: Any, model: str) -> None:
    expected = [bits(row) for row in results_of("embed", model, "embedding")]
    ids = results_of("tokenize", model, "ids")
    check("the default format has the command's bits", embed(client, TEXTS) == expected)
    for encoding in "float", "base64":
        check(encoding, embed(client, TEXTS, encoding_format=encoding) == expected)
    check("one string", embed(client, TEXTS[0], user="u", dimensions=len(expected[0]) // 4) == expected[:1])
    check("token arrays", embed(client, ids) == expected)
    check("one token array", embed(client, ids[0]) == expected[:1])
    check("usage", client.embeddings.create(model="any", input=TEXTS[0]).usage.total_tokens == len(ids[0]))
    check("the list of models", [each.id for each in client.models.list()] == [model])
    with ThreadPoolExecutor(32) as pool:
        crowd = pool.map(lambda text: embed(client, text)[0], TEXTS * 32)
        check("32 threads", list(crowd) == expected * 32)


def check_error(kind: type[Exception], words: str, call: Callable[[], object]) -> None:
    try:
        call()
    except kind as error:
        check(f"{kind.__name__}: {words}", words in str(error))
    else:
        check(f"{kind.__name__}: {words}", False)


def check_errors(client: Any) -> None:
    check_error(openai.AuthenticationError, "API key", lambda: embed(client.copy(api_key="wrong"), "a"))
    check_error(openai.BadRequestError, "empty list", lambda: embed(client, []))
    check_error(openai.BadRequestError, "--max-inputs", lambda: embed(client, ["a"] * 2049))
    check_error(openai.BadRequestError, "dimensions", lambda: embed(client, "a", dimensions=3))
    check_error(openai.BadRequestError, "another tokenizer's", lambda: embed(client, [[15339, 1917]]))
    check_error(openai.APIStatusError, "--max-body", lambda: embed(client, "a" * 5_000_000))
    check_error(openai.NotFoundError, "the paths are", lambda: client.models.retrieve("other"))

    head = f"POST /v1/embeddings HTTP/1.1\r\nHost: check\r\nAuthorization: Bearer {KEY}\r\n"
    holders = [socket.create_connection(("127.0.0.1", client.base_url.port)) for _ in range(MAX_QUEUE)]
    for holder in holders:  # each keeps a place in the queue, by never sending its body
        holder.sendall(f"{head}Expect: 100-continue\r\nContent-Length: 9\r\n\r\n".encode())
        holder.recv(1024)
    check_error(openai.InternalServerError, "--max-queue", lambda: embed(client, "a"))
    for holder in holders:
        holder.close()
    check("a retry succeeds", len(embed(client.copy(max_retries=2), "a")) == 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="sentence-transformers/all-MiniLM-L6-v2")
    model = parser.parse_args().model
    command = [str(LOCKSTEP), "serve", "--model", model, "--port=0", f"--max-queue={MAX_QUEUE}", "--quiet"]
    environment = {**os.environ, "LOCKSTEP_API_KEY": KEY}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            url = server.stdout.readline().strip() if server.stdout else ""
            check("the server starts on loopback", url.startswith("http://127.0.0.1:"))
            direct = openai.DefaultHttpxClient(trust_env=False)  # never through a proxy
            with openai.OpenAI(
                base_url=f"{url}/v1", api_key=KEY, max_retries=0, http_client=direct
            ) as client:
                check_answers(client, model)
                check_errors(client)
        finally:
            server.terminate()
    check("the server ends cleanly", server.returncode == 0)


if __name__ == "__main__":
    main()
