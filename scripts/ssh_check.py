#!/usr/bin/env python3
"""Runs the demo dashboard through a real OpenSSH server of its own, on loopback.

    scripts/ssh_check.py target/release/gpulinktop

It kills the client during a load, then throttles the connection. It needs sshd and ssh.
"""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

LOOPBACK = "127.0.0.1"
SLOW_BYTES_PER_SECOND = 1000


def wait_until(what: str, condition: Callable[[], object]) -> float:
    began = time.monotonic()
    while not condition():
        if time.monotonic() - began > 30:
            sys.exit(f"FAILED: {what}")
        time.sleep(0.02)
    return time.monotonic() - began


def relay(listener: socket.socket, sshd: list[str], slow: threading.Event) -> None:
    """Serves one connection, passing the server's output on slowly once `slow` is set."""
    client, _ = listener.accept()
    server = subprocess.Popen(sshd, stdin=client.fileno(), stdout=subprocess.PIPE, bufsize=0)
    with client, suppress(OSError):
        while server.stdout and (data := server.stdout.read(100 if slow.is_set() else 1 << 16)):
            client.sendall(data)
            time.sleep(len(data) / SLOW_BYTES_PER_SECOND if slow.is_set() else 0)


class Remote:
    """The dashboard, with a load running, at the far end of a connection."""

    def __init__(self, binary: str, folder: Path, prelude: str) -> None:
        self.binary, self.recording, self.slow = binary, folder / "run.zst", threading.Event()
        key, pid_file = folder / "key", folder / "pid"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        settings = [f"AuthorizedKeysFile={key}.pub", "StrictModes=no", "LogLevel=ERROR"]
        sshd = ["/usr/sbin/sshd", "-i", "-e", "-f", "/dev/null", "-h", str(key)]
        listener = socket.create_server((LOOPBACK, 0))
        arguments = (listener, sshd + [f"-o{setting}" for setting in settings], self.slow)
        threading.Thread(target=relay, args=arguments, daemon=True).start()
        dashboard = [binary, "--demo", "--interval=200ms", "--load=gpu0:gpu1"]
        dashboard.append(f"--record={self.recording}")
        command = (
            f"{prelude} stty cols 200 rows 50; echo $$ >{pid_file}; exec {shlex.join(dashboard)}"
        )
        options = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"]
        ssh = ["ssh", "-F", "/dev/null", "-tt", "-i", str(key), f"-p{listener.getsockname()[1]}"]
        self.client = subprocess.Popen(
            [*ssh, *(f"-o{option}" for option in options), LOOPBACK, command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"TERM": "xterm-256color"},
            bufsize=0,
        )
        wait_until("the load never ran", lambda: any(running for _, running in self.frames()))
        self.pid = int(pid_file.read_text())

    def frames(self) -> list[tuple[float, bool]]:
        """From the recording: each frame's time of day, and whether the load ran."""
        replay = [self.binary, "stat", "--format=json", "--gpus=0", f"--replay={self.recording}"]
        lines = subprocess.run(replay, capture_output=True, check=False).stdout.splitlines()
        return [
            (
                datetime.fromisoformat(row["time"]).timestamp(),
                any(load["state"] == "running" for load in row["loads"]),
            )
            for row in map(json.loads, lines)
        ]

    def press(self, key: bytes) -> None:
        if self.client.stdin:
            self.client.stdin.write(key)

    def has_exited(self) -> bool:
        with suppress(OSError):
            return ") Z " in Path(f"/proc/{self.pid}/stat").read_text()
        return True


@contextmanager
def connect(binary: str, prelude: str = "") -> Iterator[Remote]:
    with tempfile.TemporaryDirectory() as folder:
        remote = Remote(binary, Path(folder), prelude)
        try:
            yield remote
        finally:
            remote.client.kill()
            remote.client.wait()


def main(binary: str) -> None:
    for name, prelude in (("delivered", ""), ("ignored", "trap '' HUP;")):
        with connect(binary, prelude) as remote:
            remote.client.kill()
            took = wait_until("it outlived its connection", remote.has_exited)
            print(f"client killed, SIGHUP {name}: gone after {took:.2f} s")
    with connect(binary) as remote:
        remote.slow.set()
        began = time.time()
        wait_until("sampling stalled", lambda: remote.frames()[-1][0] > began + 5)
        pressed = time.time()
        remote.press(b"x")
        wait_until("the load did not stop", lambda: not remote.frames()[-1][1])
        frames = [frame for frame in remote.frames() if frame[0] > began]
        stopped = max(next(at for at, running in frames if not running) - pressed, 0)
        gap = max(b[0] - a[0] for a, b in zip(frames, frames[1:], strict=False))
        remote.press(b"q")
        took = wait_until("it did not quit", remote.has_exited)
        print(
            f"throttled: frames {gap:.2f} s apart at most, stop {stopped:.2f} s, quit {took:.2f} s"
        )


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
