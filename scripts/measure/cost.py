"""What watching costs, beside nvtop, at 160x48 and a 1 s interval."""

import re
import statistics
import time
from contextlib import nullcontext
from dataclasses import dataclass

import pynvml
from loads import gpu
from plain import MIB, Cuda
from report import Bench, cpu_seconds, status_number
from scope import RunningJob
from terminal import Terminal


@dataclass
class Cost:
    percent_of_core: float
    resident_mib: float
    bytes_per_second: float


def cost_of(command: list[str], seconds: float = 15) -> Cost:
    with Terminal(command) as terminal:
        time.sleep(3)
        pid = terminal.process.pid
        spent, written = cpu_seconds(pid), len(terminal.output)
        time.sleep(seconds)
        return Cost(
            round(100 * (cpu_seconds(pid) - spent) / seconds, 3),
            round(status_number(pid, "VmRSS") / 1024, 1),
            round((len(terminal.output) - written) / seconds),
        )


def ms_until(command: list[str], text: str) -> float:
    with Terminal(command) as terminal:
        return 1e3 * terminal.wait_for(text)


def watching(bench: Bench) -> None:
    if not bench.nvtop:
        bench.note("skipped: no --nvtop")
        return
    ours, theirs = [bench.binary, "--interval", "1s"], [str(bench.nvtop), "-d", "10"]
    model = re.findall(r"\w*\d\w*", pynvml.nvmlDeviceGetName(gpu()))[0]
    starts = [(ms_until(ours, model), ms_until(theirs, model)) for _ in range(9)]
    mine, peer = (statistics.median(times) for times in zip(*starts, strict=True))
    bench.check(f"GPU on screen, {mine:.0f} ms over nvtop's {peer:.0f}", mine / peer, high=0.4)

    def compare(state: str, most_output: int) -> None:
        mine, peer = cost_of(ours), cost_of(theirs)
        bench.note(f"{state}: ours {mine}; nvtop {peer}")
        bench.check("CPU over nvtop's", mine.percent_of_core / peer.percent_of_core, high=0.33)
        bench.check("memory over nvtop's", mine.resident_mib / peer.resident_mib, high=1.2)
        bench.check("terminal output, B/s", mine.bytes_per_second, high=most_output)

    compare("idle", 200)
    with Cuda() as cuda, cuda.copying():
        compare("under load", 4000)
    with RunningJob() as job:
        job.ask("pinned")
        compare("under a training job", 4000)


def older_sources(bench: Bench) -> None:
    counter = [bench.binary, "--interval", "1s", "--pcie-source", "counter"]
    vacant = cost_of(counter)
    bench.note(f"counter, with no process on the GPU: {vacant}")
    if bench.nvtop:
        peer = cost_of([str(bench.nvtop), "-d", "10"]).percent_of_core
        bench.check(f"CPU over nvtop's {peer}%", vacant.percent_of_core / peer, high=1)
    with Cuda() as cuda, cuda.copying():
        under_a_job = cost_of(counter)
    bench.note(f"counter, under a job: {under_a_job}")
    bench.check("percent of a core", under_a_job.percent_of_core, high=2)
    window = [bench.binary, "--interval", "1s", "--pcie-source", "window"]
    bench.note(f"window: {cost_of(window, 8)}")


def slowdown(bench: Bench) -> None:
    def rates(watched: bool) -> tuple[float, float]:
        with Terminal([bench.binary]) if watched else nullcontext():
            time.sleep(0.3)
            return cuda.copy_rate(1), cuda.launch_rate(1)

    with Cuda(64 * MIB) as cuda:
        # In both orders, so that drift cancels.
        runs = [{on: rates(on) for on in (run % 2 == 0, run % 2 == 1)} for run in range(10)]
    for index, name in enumerate(("copies", "kernel launches")):
        losses = [100 * (1 - run[True][index] / run[False][index]) for run in runs]
        bench.note(f"{name}: from {min(losses):.2f}% to {max(losses):.2f}%")
        bench.check(f"percent slowdown of {name}, median of ten", statistics.median(losses), high=1)
