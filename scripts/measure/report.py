"""The programs under test, and the tally of targets."""

import json
import math
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass
class Bench:
    binary: str
    nvtop: Path | None
    nvbandwidth: Path | None
    recordings: Path | None
    misses: int = 0

    def check(
        self, name: str, value: float, low: float = -math.inf, high: float = math.inf
    ) -> None:
        met = low <= value <= high
        self.misses += not met
        print(f"  {name}: {value:.4g}  [{low:g}, {high:g}] {'ok' if met else 'MISSED'}", flush=True)

    def note(self, text: str) -> None:
        print(f"  {text}", flush=True)

    def json(self, *arguments: str) -> tuple[Json, float]:
        """A command's JSON, and the seconds that the whole process took."""
        output, seconds = timed([self.binary, *arguments, "--format", "json"])
        return json.loads(output), seconds

    @contextmanager
    def stat(self, *arguments: str) -> Iterator[tuple[int, Iterator[Json]]]:
        """The PID and the lines of a `stat` that runs until the block ends."""
        command = [self.binary, "stat", "--format", "json", *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.pid, (json.loads(line) for line in process.stdout or [])
            finally:
                process.terminate()


def timed(command: list[str]) -> tuple[str, float]:
    began = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    return done.stdout, time.perf_counter() - began


def cpu_seconds(pid: int) -> float:
    """From the process's CPU clock, which is far finer than procfs's ticks."""
    return time.clock_gettime((~pid << 3) | 2)


def status_number(pid: int, field: str) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0])
