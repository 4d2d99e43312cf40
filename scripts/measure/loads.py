"""Loads, memory accounting, experiments and the doctor."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import islice

import pynvml
from plain import MIB, Cuda
from report import Bench, Json, cpu_seconds, status_number, timed
from terminal import Terminal

PCIE_RX_BYTES = 198


def gpu() -> object:
    pynvml.nvmlInit()
    return pynvml.nvmlDeviceGetHandleByIndex(0)


def is_listed(device: object, pid: int) -> bool:
    return any(each.pid == pid for each in pynvml.nvmlDeviceGetComputeRunningProcesses(device))


def is_copying(device: object) -> bool:
    def total() -> int:
        return int(pynvml.nvmlDeviceGetFieldValues(device, [PCIE_RX_BYTES])[0].value.uiVal)

    before = total()
    time.sleep(0.002)
    return (total() - before) % (1 << 32) > 4 * MIB


def seconds_until(condition: Callable[[], bool]) -> float:
    began = time.perf_counter()
    while not condition():
        if time.perf_counter() - began > 20:
            raise RuntimeError("gave up waiting")
        time.sleep(0.001)
    return time.perf_counter() - began


def default_load(bench: Bench) -> None:
    ratios, shares = [], []
    with Cuda(64 * MIB) as cuda:
        for _ in range(5):
            plain = cuda.copy_rate(1.5)
            with bench.stat("--load", "host:gpu0", "--allow-busy") as (pid, lines):
                next(lines)
                began, spent = time.perf_counter(), cpu_seconds(pid)
                rows = list(islice(lines, 4))
                shares.append((cpu_seconds(pid) - spent) / (time.perf_counter() - began))
            ours = statistics.mean(row["loads"][0]["payload_bytes_per_s"] for row in rows)
            bench.note(f"plain {plain / 1e9:.2f} GB/s, ours {ours / 1e9:.2f}")
            ratios.append(ours / plain)
    bench.check("rate over a plain loop's, median of five", statistics.median(ratios), low=0.98)
    bench.check("percent of a core, worst of five", 100 * max(shares), high=10)


def start_and_stop(terminal: Terminal, device: object, run_for: float) -> tuple[float, float]:
    """Seconds from the stop key until copying ends, and until the context has gone."""
    terminal.press("c")
    seconds_until(lambda: is_copying(device))
    time.sleep(run_for)
    terminal.press("x")
    quiet = seconds_until(lambda: not is_copying(device))
    return quiet, quiet + seconds_until(lambda: not is_listed(device, terminal.process.pid))


def stopping(bench: Bench) -> None:
    device = gpu()
    with Terminal([bench.binary]) as terminal:
        terminal.wait_for("PCIe")
        time.sleep(1)
        bench.check("contexts before the first load", is_listed(device, terminal.process.pid), 0, 0)
        stops = [start_and_stop(terminal, device, 1) for _ in range(5)]
    bench.check("ms until copying ends, worst of five", 1e3 * max(s[0] for s in stops), high=250)
    bench.check("ms until off NVML's list, worst of five", 1e3 * max(s[1] for s in stops), high=1e3)


def footprint(pid: int) -> tuple[float, int, int]:
    time.sleep(1)
    descriptors = len(os.listdir(f"/proc/{pid}/fd"))
    return status_number(pid, "VmRSS") / 1024, status_number(pid, "Threads"), descriptors


def check_flat(bench: Bench, name: str, pid: int, before: tuple[float, int, int]) -> None:
    after = footprint(pid)
    bench.note(f"{name}: (MiB, threads, descriptors) from {before} to {after}")
    bench.check("MiB gained", after[0] - before[0], high=4)
    bench.check("threads and descriptors gained", sum(after[1:]) - sum(before[1:]), high=0)


def churn(bench: Bench) -> None:
    device = gpu()
    with Terminal([bench.binary, "--allow-busy"]) as terminal:
        terminal.wait_for("PCIe")
        pid = terminal.process.pid
        for _ in range(10):
            start_and_stop(terminal, device, 0.05)
        before = footprint(pid)
        for _ in range(200):
            start_and_stop(terminal, device, 0.05)
        check_flat(bench, "200 starts and stops", pid, before)
        before = footprint(pid)
        with Cuda(MIB) as cuda:
            # The card fills up in steps, so that some loads are refused and some run out of memory.
            for leave in (4096, 2048, 1300, 600, 100):
                terminal.press("c")
                cuda.allocate(max(pynvml.nvmlDeviceGetMemoryInfo(device).free - leave * MIB, MIB))
                time.sleep(1)
                terminal.press("x")
                seconds_until(lambda: not is_listed(device, pid))
        start_and_stop(terminal, device, 0.05)
        check_flat(bench, "loads while the card fills", pid, before)


def torch_process(body: str) -> "subprocess.Popen[str]":
    code = (
        f"import sys, time, torch\nheld = [torch.ones(1, device='cuda')]\nprint(flush=True)\n{body}"
    )
    pipe = subprocess.PIPE
    process = subprocess.Popen([sys.executable, "-c", code], stdin=pipe, stdout=pipe, text=True)
    next(iter(process.stdout or []))
    return process


def smi(query: str) -> float:
    return float(timed(["nvidia-smi", query, "--format=csv,noheader,nounits"])[0].split()[0])


def memory(bench: Bench) -> None:
    tensor = "torch.empty({} << 20, dtype=torch.uint8, device='cuda')"
    resize = f"held[1:] = [{tensor.format('int(line)')}]; torch.cuda.empty_cache()"
    steady = torch_process(f"for line in sys.stdin: {resize}; print(flush=True)")
    worst = 0.0
    for mebibytes in (1000, 7777, 300, 20000, 64):
        print(mebibytes, file=steady.stdin, flush=True)
        next(iter(steady.stdout or []))
        ours = bench.json("stat", "--count", "1", "--interval", "100ms")[0]["gpus"][0]
        pairs = [
            (ours["memory"]["used_bytes"], "--query-gpu=memory.used"),
            (ours["memory"]["reserved_bytes"], "--query-gpu=memory.reserved"),
            (ours["processes"][0]["used_bytes"], "--query-compute-apps=used_memory"),
        ]
        worst = max(worst, *(abs(size / MIB - smi(query)) for size, query in pairs))
    bench.check("MiB from nvidia-smi, worst of five sizes", worst, high=1)

    leak = torch_process(f"while True: held.append({tensor.format(50)}); time.sleep(1)")
    began, flagged = time.perf_counter(), dict[int, float]()
    with bench.stat() as (_, lines):
        for row in islice(lines, 60):
            for process in filter(lambda each: each["growth"], row["gpus"][0]["processes"]):
                flagged.setdefault(process["pid"], time.perf_counter() - began)
    bench.check("seconds until the leak is flagged", flagged.get(leak.pid, 99), high=30)
    bench.check("the steady process is flagged", steady.pid in flagged, 0, 0)
    for each in (steady, leak):
        each.kill()
        each.wait()

    for keep, expected in (("0", 0), ("256MiB", 256), ("all", 640)):
        spec = f"alloc:gpu0,allocator=pool,keep={keep}"
        row = bench.json("stat", "--count", "1", "--load", spec, "--allow-busy")[0]
        held = row["loads"][0]["alloc"]["pool"]["reserved_bytes"] / MIB
        bench.check(f"MiB held by a pool with keep={keep}", held, expected - 32, expected)


def nvbandwidth(bench: Bench, tests: list[str]) -> tuple[list[float], float]:
    output, seconds = timed([str(bench.nvbandwidth), "-t", *tests])
    sums = dict(line.split()[1:3] for line in output.splitlines() if line.startswith("SUM"))
    return [float(sums[test]) for test in tests], seconds


def rates(results: Json) -> list[float]:
    return [result["payload_bytes_per_s"] / 1e9 for result in results["results"]]


def beside_nvbandwidth(bench: Bench) -> None:
    if not bench.nvbandwidth:
        bench.note("skipped: no --nvbandwidth")
        return
    ways = ["host_to_device", "device_to_host"]
    quick = [f"{way}{both}_memcpy_ce" for both in ("", "_bidirectional") for way in ways]
    quick.append("device_local_copy")
    kernels = [f"{way}_memcpy_sm" for way in ways]
    ours, theirs, times = [], [], []
    for _ in range(5):
        figures, their_time = nvbandwidth(bench, quick)
        results, our_time = bench.json("bench", "quick")
        times.append((our_time, their_time))
        theirs.append(figures + nvbandwidth(bench, kernels)[0] + figures[2:4])
        # 512 MiB is nvbandwidth's size.
        specs = (f"{ends},engine=kernel,size=512MiB" for ends in ("host:0", "0:host"))
        by_kernel = [rates(bench.json("bench", "--load", spec)[0])[0] for spec in specs]
        both_ways = rates(bench.json("bench", "--load", "host:0,both,size=512MiB")[0])
        ours.append(rates(results) + by_kernel + both_ways)
    at_their_size = [f"{name}, ours at 512 MiB" for name in quick[2:4]]
    for index, name in enumerate(quick + kernels + at_their_size):
        mine, peer = [run[index] for run in ours], [run[index] for run in theirs]
        bench.note(f"{name}: ours {[round(rate, 1) for rate in mine]}, nvbandwidth {peer}")
        ratio = statistics.median(a / b for a, b in zip(mine, peer, strict=True))
        spread = max((max(runs) - min(runs)) / statistics.median(runs) for runs in (mine, peer))
        margin = spread if "bidirectional" in name else 0.03
        bench.check("median ratio", ratio, 1 - margin, 1 + margin)
    bench.note(f"seconds, ours and nvbandwidth's: {[(round(a, 2), round(b, 2)) for a, b in times]}")
    bench.check(
        "time of `bench quick`, ratio", statistics.median(a / b for a, b in times), high=0.17
    )


def experiments(bench: Bench) -> None:
    output, seconds = timed([bench.binary, "bench", "all"])
    print(output)
    bench.check("seconds for `bench all`", seconds, high=20)


def doctor(bench: Bench) -> None:
    def warnings(*arguments: str) -> float:
        report, seconds = bench.json("doctor", *arguments)
        found.extend(each for each in report["findings"] if each["severity"] != "note")
        return seconds

    found: list[Json] = []
    slowest = max(warnings("--active") for _ in range(10))
    with Cuda() as cuda, cuda.copying():
        for run in range(10):
            warnings(*(["--active", "--allow-busy"] if run % 2 else []))
    bench.check(f"warnings in ten idle runs and ten loaded {json.dumps(found)}", len(found), high=0)
    bench.check("seconds for `doctor --active`, worst of ten", slowest, high=5)


def power_cap(bench: Bench) -> None:
    """A heavy job runs into the power cap, which is shown and is no alarm."""
    square = "torch.randn(8192, 8192, dtype=torch.bfloat16, device='cuda')"
    job = torch_process(f"a = {square}\nwhile True: (a @ a)[0, 0].item()")
    try:
        time.sleep(4)
        with Terminal([bench.binary]) as terminal:
            terminal.wait_for("cap")
        clocks = bench.json("stat", "--count", "1")[0]["gpus"][0]["clocks"]
        findings = bench.json("doctor", "--for", "6s")[0]["findings"]
    finally:
        job.kill()
        job.wait()
    bench.check(f"slowed by the power cap: {clocks}", "power-cap" in clocks["slowed_by"], 1, 1)
    alarms = [each for each in findings if each["severity"] != "note"]
    bench.check(f"warnings {json.dumps(alarms)}", len(alarms), high=0)
