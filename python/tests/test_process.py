"""Signals, threads, forks and exits."""

import contextlib
import http.client
import json
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

import lockstep
import numpy as np
from support import EMBEDDER, TEXTS, TICKETS, Case, run_command

HANG_SECONDS = 600
MANY = 100_000


def press_ctrl_c() -> None:
    os.kill(os.getpid(), signal.SIGINT)


def join_other_threads() -> None:
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join()


@contextlib.contextmanager
def once_encoding(model: lockstep.Model, action: Callable[[], None]) -> Iterator[Any]:
    """Acts on another thread once the library has begun to fill the array that this gives."""
    out = np.zeros((MANY, model.get_embedding_dimension()), np.float32)
    allocate = np.empty

    def watch() -> None:
        while not out[0].any():
            time.sleep(0.001)
        action()

    threading.Thread(target=watch, daemon=True).start()
    with mock.patch("numpy.empty", lambda shape, kind: out if shape == out.shape else allocate(shape, kind)):
        yield out
    join_other_threads()


def encode_at_length(model: lockstep.Model) -> None:
    model.encode([""] * MANY, prompt="a " * 2000)


def run_script(body: str) -> subprocess.CompletedProcess[str]:
    """The script has a `model` whose workers have started, and its `first` result."""
    start = f"""
import lockstep
model = lockstep.Model({str(EMBEDDER)!r}, threads=3)
first = model.encode({TEXTS!a})
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", start + body]
    return subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)


class Interrupts(Case):
    def setUp(self) -> None:
        super().setUp()
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        self.addCleanup(signal.signal, signal.SIGINT, earlier)

    def test_python_runs_during_a_call_and_ctrl_c_ends_it(self) -> None:
        model = lockstep.Model(EMBEDDER)
        before = model.encode(TEXTS)
        with once_encoding(model, press_ctrl_c) as out, self.assertRaises(KeyboardInterrupt):
            encode_at_length(model)
        self.assertFalse(out[-1].any())
        self.assert_same_bits(model.encode(TEXTS), before)

    def test_ctrl_c_leaves_a_checkpoint_that_the_command_resumes(self) -> None:
        def interrupt(progress: lockstep.Progress) -> None:
            if progress.step == 2:
                press_ctrl_c()

        out, steps = self.scratch / "out", 10**6
        with self.assertRaises(KeyboardInterrupt), warnings.catch_warnings(action="ignore"):
            lockstep.train(EMBEDDER, TICKETS, out, max_steps=steps, callback=interrupt)
        arguments = [
            "--model",
            EMBEDDER,
            "--train",
            self.write(**TICKETS),
            "--out",
            out,
            "--max-steps",
            steps,
        ]
        (run,) = run_command("train", *arguments, "--resume", "--stop-after", 1, "--json")
        self.assertGreaterEqual(run["steps"], 2)

    def test_a_handler_that_uses_the_interrupted_model_is_refused(self) -> None:
        model = lockstep.Model(EMBEDDER)
        signal.signal(signal.SIGINT, lambda *_: model.encode("a"))
        with once_encoding(model, press_ctrl_c), self.assertRaisesRegex(RuntimeError, "signal handler"):
            encode_at_length(model)
        self.assertEqual(len(model.encode(TEXTS)), len(TEXTS))

    def test_a_checkpoint_that_fails_is_raised_in_place_of_the_interruption(self) -> None:
        def stop(_: lockstep.Progress) -> None:
            raise KeyError

        for index, interrupt in enumerate([stop, lambda _: press_ctrl_c()]):
            out = self.scratch / str(index)

            def block(progress: lockstep.Progress, out: Any = out, interrupt: Any = interrupt) -> None:
                if progress.step == 2:
                    (out / "checkpoints").write_text("in the way")
                    interrupt(progress)

            with self.assertRaisesRegex(ValueError, "not a folder"), warnings.catch_warnings(action="ignore"):
                lockstep.train(EMBEDDER, TICKETS, out, max_steps=10**6, callback=block)

    def test_ctrl_c_ends_the_wait_for_a_silent_hub(self) -> None:
        hub = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        hub.settimeout(HANG_SECONDS)
        environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}",
            "HF_HOME": str(self.scratch),
            "HF_HUB_ETAG_TIMEOUT": str(2 * HANG_SECONDS),
        }
        command = [sys.executable, "-c", "import lockstep; lockstep.Model('some/model')"]
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as child, hub.accept()[0]:
            child.send_signal(signal.SIGINT)
            self.assertIn(b"KeyboardInterrupt", child.communicate(timeout=HANG_SECONDS)[1])
        self.assertEqual(child.returncode, -signal.SIGINT)


class Threads(Case):
    def test_threads_that_share_a_model_get_their_own_results_and_errors(self) -> None:
        model = lockstep.Model(EMBEDDER)

        def work(index: int) -> Any:
            with self.assertRaisesRegex(ValueError, f"name{index}x"):
                model.encode("a", prompt_name=f"name{index}x")
            return model.encode(TEXTS[index % len(TEXTS)])

        with ThreadPoolExecutor(8) as pool:
            ours = np.array(list(pool.map(work, range(len(TEXTS) * 20))))
        self.assert_same_bits(ours, model.encode(TEXTS * 20))

    def test_workers_end_with_their_model(self) -> None:
        before = set(os.listdir("/proc/self/task"))
        model = lockstep.Model(EMBEDDER, threads=4)
        model.encode(TEXTS)
        join_other_threads()
        self.assertGreaterEqual(len(set(os.listdir("/proc/self/task")) - before), 3)
        del model
        deadline = time.monotonic() + HANG_SECONDS  # a joined thread is listed a moment longer
        while set(os.listdir("/proc/self/task")) - before:
            self.assertLess(time.monotonic(), deadline)


class Forks(Case):
    def assert_prints(self, script: str, expected: str) -> None:
        done = run_script(script)
        self.assertEqual((done.returncode, done.stderr, done.stdout.split()), (0, "", expected.split()))

    def test_a_child_gets_new_workers_and_exits_cleanly_whatever_it_does(self) -> None:
        script = f"""
import os, sys
def threads():
    return len(os.listdir("/proc/self/task"))
for action in "use", "drop", "ignore":
    if os.fork() == 0:
        if action == "use":
            print((model.encode({TEXTS}) == first).all(), threads() >= 3)
        if action == "drop":
            del model
        sys.exit(7)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
print((model.encode({TEXTS}) == first).all())
"""
        self.assert_prints(script, "True True 7 7 7 True")

    def test_multiprocessing_with_an_inherited_or_a_pickled_model(self) -> None:
        script = f"""
import multiprocessing
def encode(text):
    return model.encode(text)
with multiprocessing.get_context("fork").Pool(2) as pool:
    for function in encode, model.encode:
        print((pool.map(function, {TEXTS}) == first).all())
"""
        self.assert_prints(script, "True True")

    def test_a_fork_during_another_threads_call(self) -> None:
        model = lockstep.Model(EMBEDDER, threads=2)
        expected = model.encode(TEXTS)
        child = multiprocessing.get_context("fork").Process(
            target=lambda: self.assert_same_bits(model.encode(TEXTS), expected), daemon=True
        )
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.addCleanup(signal.signal, signal.SIGINT, earlier)

        def fork() -> None:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child.start()
            press_ctrl_c()

        with once_encoding(model, fork), self.assertRaises(KeyboardInterrupt):
            encode_at_length(model)
        child.join(HANG_SECONDS)
        self.assertEqual(child.exitcode, 0)

    def test_a_child_refuses_a_folder_that_now_holds_another_model(self) -> None:
        folder = shutil.copytree(EMBEDDER, self.scratch / "model")
        script = f"""
import os, threading, time
busy = lockstep.Model({str(folder)!r}, threads=2)
threading.Thread(target=lambda: busy.encode([""] * {MANY}, prompt="a " * 2000), daemon=True).start()
while not busy._engine._callers:
    time.sleep(0.001)
os.utime({str(folder / "model.safetensors")!r}, (0, 0))
if os.fork() == 0:
    try:
        busy.encode("a")
    except ValueError as error:
        print("has changed" in str(error), flush=True)
    os._exit(0)
os.wait()
"""
        self.assert_prints(script, "True")

    def test_exit_handlers_and_daemon_threads(self) -> None:
        script = f"""
import atexit, threading, time
busy = lockstep.Model({str(EMBEDDER)!r}, threads=2)
threading.Thread(target=lambda: busy.encode([""] * {MANY}, prompt="a " * 2000), daemon=True).start()
while not busy._engine._callers:
    time.sleep(0.001)
atexit.register(lambda: print((model.encode({TEXTS}) == first).all()))
"""
        self.assert_prints(script, "True")


class Locales(Case):
    def test_a_prompt_is_utf8_in_any_locale(self) -> None:
        with mock.patch.dict(os.environ, LC_ALL="C", PYTHONUTF8="0"):
            done = run_script(r"print(model.encode('a', prompt='\u20ac ').tobytes().hex())")
        expected = lockstep.Model(EMBEDDER).encode("a", prompt="\u20ac ").tobytes().hex()
        self.assertEqual((done.stderr, done.stdout.strip()), ("", expected))


class Command(Case):
    def run_module(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "lockstep", *map(str, arguments)]
        return subprocess.run(command, text=True, stderr=subprocess.PIPE, **options)

    def test_it_has_the_packages_version(self) -> None:
        done = self.run_module("--version", stdout=subprocess.PIPE)
        self.assertEqual((done.returncode, done.stdout), (0, f"lockstep {lockstep.__version__}\n"))

    def test_its_status_is_passed_on(self) -> None:
        done = self.run_module("nonsense")
        self.assertEqual(done.returncode, 2)
        self.assertIn("no command 'nonsense'", done.stderr)

    def test_a_closed_pipe_ends_it_quietly(self) -> None:
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        done = self.run_module("embed", "--quiet", "--model", EMBEDDER, self.write(text=TEXTS), stdout=writer)
        self.assertEqual((done.returncode, done.stderr), (-signal.SIGPIPE, ""))

    def test_it_serves_the_bits_of_encode(self) -> None:
        command = [sys.executable, "-m", "lockstep", "serve", "--quiet", "--model", str(EMBEDDER), "--port=0"]
        server = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.addCleanup(server.terminate)
        assert server.stdout
        client = http.client.HTTPConnection(server.stdout.readline().strip().removeprefix("http://"))
        self.addCleanup(client.close)
        client.request("POST", "/v1/embeddings", json.dumps({"input": TEXTS}))
        served = [row["embedding"] for row in json.load(client.getresponse())["data"]]
        self.assert_same_bits(lockstep.Model(EMBEDDER).encode(TEXTS), served)
