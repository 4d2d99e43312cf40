"""The scope and `run`, on the PyTorch jobs of `jobs.py`."""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from report import Bench, Json, cpu_seconds
from terminal import Terminal

JOBS = [sys.executable, str(Path(__file__).with_name("jobs.py"))]
PAIRS = 120
HALF_OF_A_PAIR = 0.04


@dataclass
class Expected:
    bound: str
    likeliest_cause: str | None = None
    # A job that copies nothing, or only commands, shows no step on the link.
    shows_steps: bool = True


EXPECTED = {
    "pageable": Expected("slow-copies", "pageable-memory"),
    "pinned": Expected("compute"),
    "slow-loader": Expected("host", "slow-loader"),
    "streamed-weights": Expected("link", "too-many-bytes"),
    "fresh-host-memory": Expected("slow-copies", "fresh-host-memory"),
    "products": Expected("compute", shows_steps=False),
    "small-copies": Expected("slow-copies", "small-copies"),
    "thrashing": Expected("slow-copies", "managed-memory"),
    "hidden-copies": Expected("compute"),
    "medium-copies": Expected("slow-copies", "small-copies"),
    "pageable-out": Expected("slow-copies", "pageable-memory"),
    "uneven-loader": Expected("host", "slow-loader"),
    "slow-loader-pageable": Expected("host", "slow-loader"),
    "short-pageable": Expected("slow-copies", "pageable-memory"),
    "short-pinned": Expected("link", "no-overlap"),
    "long-pageable": Expected("compute"),
    "barely-computing": Expected("link", "no-overlap"),
    "mapped-memory": Expected("link", "mapped-memory"),
    "launches": Expected("host", "tiny-kernels", shows_steps=False),
    "round-trips": Expected("host", "tiny-kernels", shows_steps=False),
    "resting": Expected("host", "slow-loader", shows_steps=False),
}
PINNED_TWINS = {"pageable": "pinned", "short-pageable": "short-pinned"}


class RunningJob:
    """One process that runs each job in turn, since PyTorch takes seconds to start."""

    def __init__(self) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([*JOBS, "resting"], stdin=pipe, stdout=pipe, text=True)
        self.read()

    def read(self) -> str:
        assert self.process.stdout
        return str(self.process.stdout.readline())

    def ask(self, line: str) -> str:
        print(line, file=self.process.stdin, flush=True)
        return self.read()

    def progress(self) -> Json:
        progress: Json = json.loads(self.ask(""))
        return progress

    def step_seconds_since(self, earlier: Json) -> float:
        later = self.progress()
        return float((later["time_s"] - earlier["time_s"]) / (later["steps"] - earlier["steps"]))

    def step_seconds_over(self, seconds: float) -> float:
        earlier = self.progress()
        time.sleep(seconds)
        return self.step_seconds_since(earlier)

    def __enter__(self) -> "RunningJob":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()


@dataclass
class Traced:
    gpu: Json
    step_seconds: float


def trace(bench: Bench, job: RunningJob, name: str) -> Traced:
    record = ["--record", str(bench.recordings / f"{name}.glt")] if bench.recordings else []
    job.ask(name)
    earlier = job.progress()
    report, _ = bench.json("scope", "--redact", *record)
    return Traced(report["gpus"][0], job.step_seconds_since(earlier))


def check_trace(bench: Bench, name: str, traced: Traced) -> None:
    gpu, expected = traced.gpu, EXPECTED[name]
    cause = gpu["causes"][0]["id"] if gpu["causes"] else None
    is_right = gpu["bound"] == expected.bound and cause == expected.likeliest_cause
    bench.note(
        f"{name}: step {traced.step_seconds * 1e3:.2f} ms, samples {gpu['resolution_s'] * 1e3:.2f}"
        f" ms, kernels {gpu['kernel_share']}, in {gpu['in']}, out {gpu['out']}"
    )
    bench.check(f"  {gpu['bound']}, {cause}", is_right, 1, 1)
    if expected.shows_steps or gpu["period_s"]:
        ratio = (gpu["period_s"] or 0) / traced.step_seconds
        bench.check("  period over the job's own step", ratio, 0.95, 1.05)


def verdicts(bench: Bench) -> None:
    traces: dict[str, Traced] = {}
    with RunningJob() as job:
        for name in EXPECTED:
            traces[name] = trace(bench, job, name)
            check_trace(bench, name, traces[name])
    for pageable, pinned in PINNED_TWINS.items():
        predicted = traces[pageable].gpu["possible_speedup"] or 0
        real = traces[pageable].step_seconds / traces[pinned].step_seconds
        name = f"{pageable}: predicted gain {predicted:.2f} over the real {real:.2f}"
        bench.check(name, predicted / real, 0.75, 1.25)


def wrapping(bench: Bench) -> None:
    """The payload leaves out the model's weights, which are under 0.3% of it."""
    for name in ("pageable", "streamed-weights"):
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "summary.json"
            command = [bench.binary, "run", "--format", "json", "--output", str(output), "--"]
            began = time.perf_counter()
            process = subprocess.Popen([*command, *JOBS, name, "12"], stdout=subprocess.PIPE)
            # The process is left unreaped, so that its own CPU clock can still be read.
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            share = cpu_seconds(process.pid) / (time.perf_counter() - began)
            payload = json.loads(process.communicate()[0].splitlines()[-1])["bytes_in"]
            gpu = json.loads(output.read_text())["gpus"][0]
        bench.check(f"{name}: bytes over payload", gpu["pcie"]["rx_bytes"] / payload, 1.03, 1.12)
        bench.check(f"{name}: {gpu['bound']}", gpu["bound"] == EXPECTED[name].bound, 1, 1)
        bench.check(f"{name}: shared", gpu["shared"], 0, 0)
        bench.check(f"{name}: percent of a core", 100 * share, high=3)


@contextmanager
def job_tab(bench: Bench) -> Iterator[Terminal]:
    with Terminal([bench.binary]) as terminal:
        terminal.wait_for("Job")
        terminal.press("6")
        terminal.wait_for("a sample")
        yield terminal


@contextmanager
def wrapper(bench: Bench) -> Iterator[Terminal]:
    with Terminal([bench.binary, "run", "--", "sleep", "600"]) as terminal:
        time.sleep(0.5)
        yield terminal


def percent_lost(job: RunningJob, watcher: Terminal, is_watched_first: bool) -> float:
    steps: dict[bool, float] = {}
    for is_watched in (is_watched_first, not is_watched_first):
        watcher.process.send_signal(signal.SIGCONT if is_watched else signal.SIGSTOP)
        steps[is_watched] = job.step_seconds_over(HALF_OF_A_PAIR)
    return 100 * (steps[True] / steps[False] - 1)


def slowdown(bench: Bench) -> None:
    """A job's speed drifts by a tenth within seconds, so the pairs are short and many.

    The watcher is stopped and continued, since starting it afresh would take longer than a pair.
    """
    with RunningJob() as job:
        for name in ("streamed-weights", "launches"):
            job.ask(name)
            for start_watcher in (job_tab, wrapper):
                with start_watcher(bench) as watcher:
                    losses = [percent_lost(job, watcher, pair % 2 == 0) for pair in range(PAIRS)]
                    watcher.process.send_signal(signal.SIGCONT)
                low, median, high = statistics.quantiles(losses, n=4)
                spread = f"{name}, {start_watcher.__name__}, quartiles {low:.1f} and {high:.1f}"
                bench.check(f"{spread}: percent slowdown", median, high=1)
