"""Runs a full-screen program in a 160x48 pseudo-terminal."""

import fcntl
import os
import struct
import subprocess
import termios
import threading
import time
from contextlib import suppress


class Terminal:
    def __init__(self, command: list[str]) -> None:
        self.master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 48, 160, 0, 0))
        environment = os.environ | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"}
        self.output = bytearray()
        self.arrived = threading.Condition()
        self.began = time.perf_counter()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=slave, stdout=slave, stderr=slave, env=environment
        )
        os.close(slave)
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        with suppress(OSError):
            while data := os.read(self.master, 1 << 16):
                with self.arrived:
                    self.output += data
                    self.arrived.notify_all()

    def wait_for(self, text: str) -> float:
        """Seconds from the start until `text` was written."""
        with self.arrived:
            if not self.arrived.wait_for(lambda: text.encode() in self.output, timeout=20):
                raise RuntimeError(f"{text!r} never appeared: {bytes(self.output[-500:])!r}")
        return time.perf_counter() - self.began

    def press(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()
        os.close(self.master)
