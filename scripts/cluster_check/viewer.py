"""The viewer under test, and the agents that it starts."""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 60


def expect(what: str, holds: object, details: object = "") -> None:
    if not holds:
        sys.exit(f"FAILED: {what}\n{details}")


def seconds_until(
    what: str, holds: Callable[[], object], details: Callable[[], str] = str
) -> float:
    began = time.monotonic()
    while not holds():
        if time.monotonic() - began > PATIENCE_SECONDS:
            sys.exit(f"FAILED: waited in vain for {what}\n{details()}")
        time.sleep(0.02)
    return time.monotonic() - began


def descendants(pid: int) -> list[int]:
    children: list[int] = []
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(OSError):
            children += map(int, (thread / "children").read_text().split())
    return [one for child in children for one in [child, *descendants(child)]]


@dataclass
class Viewer:
    binary: str
    folder: Path
    environment: dict[str, str]

    def __post_init__(self) -> None:
        self.machine = self.folder / "machine.toml"
        self.machine.write_text("base = 'hgx-h100'")

    def command(self, *arguments: str) -> list[str]:
        return [self.binary, f"--demo={self.machine}", *arguments]

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = self.command(*arguments)
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, check=False
        )

    def report(self, status: int, *arguments: str) -> dict[str, Any]:
        ended = self.run(*arguments, "--format=json")
        expect(f"{arguments} exits {status}", ended.returncode == status, ended)
        report: dict[str, Any] = json.loads(ended.stdout)
        return report

    def agents(self) -> list[int]:
        """Only those of this check have its machine file among their arguments."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                words = (process / "cmdline").read_text().split("\0")
                if words[:2] == self.command() and "agent" in words:
                    found.append(int(process.name))
        return found


class Dashboard:
    """A dashboard in a tmux server of its own. It leaves its exit status on the screen."""

    def __init__(self, viewer: Viewer, *arguments: str) -> None:
        socket = viewer.folder / f"tmux{time.monotonic_ns()}"
        self.tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(socket)]
        words = [
            "env",
            f"PATH={viewer.environment['PATH']}",
            "LANG=C.UTF-8",
            *viewer.command(*arguments),
        ]
        line = f"{shlex.join(words)}; echo exit status $?; sleep 600"
        self.began = time.monotonic()
        start = [*self.tmux, "new-session", "-d", "-x", "160", "-y", "48", "sh", "-c", line]
        subprocess.run(start, env=viewer.environment, check=True)

    def __enter__(self) -> "Dashboard":
        return self

    def __exit__(self, *_: object) -> None:
        self.ask("kill-server")

    def ask(self, *command: str) -> str:
        return subprocess.run(
            [*self.tmux, *command], capture_output=True, text=True, check=True
        ).stdout

    def screen(self) -> str:
        return self.ask("capture-pane", "-p")

    def shows(self, text: str) -> float:
        return seconds_until(repr(text), lambda: text in self.screen(), self.screen)

    def press(self, *keys: str) -> None:
        self.ask("send-keys", *keys)

    def pid(self) -> int:
        return descendants(int(self.ask("display-message", "-p", "#{pane_pid}")))[0]
