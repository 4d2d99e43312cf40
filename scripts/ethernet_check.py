#!/usr/bin/env python3
"""Sends known streams over real Ethernet interfaces, and checks what gpulinktop reads of them.

Usage: scripts/ethernet_check.py PATH_TO_GPULINKTOP

The interfaces are a veth pair between two network namespaces that this script makes for itself, so
nothing leaves the machine and no root is needed. It needs iproute2 and unprivileged user
namespaces. The GPU is the stand-in driver, which `cargo test` builds beside the binary.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

SENDER_ADDRESS, RECEIVER_ADDRESS, PORT = "192.0.2.1", "192.0.2.2", 5001
BYTES_OUT, BYTES_BACK = 1_500_000_000, 500_000_000
CHUNK = bytes(1_000_000)
TOLERANCE = 0.05
SELF = [sys.executable, __file__]


def send(connection: socket.socket, size: int) -> None:
    for _ in range(size // len(CHUNK)):
        connection.sendall(CHUNK)
    connection.shutdown(socket.SHUT_WR)


def receive(connection: socket.socket, size: int) -> None:
    received = sum(len(piece) for piece in iter(lambda: connection.recv(len(CHUNK)), b""))
    if received != size:
        sys.exit(f"FAILED {received} bytes of {size} arrived")


def configure(interface: str, address: str) -> None:
    subprocess.run(["ip", "address", "add", f"{address}/24", "dev", interface], check=True)
    subprocess.run(["ip", "link", "set", interface, "up"], check=True)


def far_end() -> None:
    """Each line on standard output tells the near end that it may go on."""
    print("in its own namespace", flush=True)
    if not sys.stdin.readline():
        return
    configure("far", RECEIVER_ADDRESS)
    with socket.create_server((RECEIVER_ADDRESS, PORT)) as server:
        print("listening", flush=True)
        connection, _ = server.accept()
        receive(connection, BYTES_OUT)
        send(connection, BYTES_BACK)
    # Both interfaces go with this namespace, so it has to outlast the last reading.
    sys.stdin.readline()


def job() -> None:
    with socket.create_connection((RECEIVER_ADDRESS, PORT), timeout=60) as connection:
        send(connection, BYTES_OUT)
        receive(connection, BYTES_BACK)


def watch_job(binary: Path, scratch: Path) -> dict[str, float]:
    (scratch / "libnvidia-ml.so.1").symlink_to(binary.parent / "examples/libstandin.so")
    (scratch / "machine.toml").write_text("base = 'h100-vm'\nbackground = false\n")
    environment = os.environ | {
        "LD_LIBRARY_PATH": str(scratch),
        "GPULINKTOP_STANDIN_MACHINE": str(scratch / "machine.toml"),
        "XDG_CONFIG_HOME": str(scratch),
    }
    output = scratch / "summary.json"
    command = [str(binary), "run", "--format=json", f"--output={output}", "--", *SELF, "--job"]
    subprocess.run(command, env=environment, check=True)
    ports = json.loads(output.read_text())["network"]
    if [port["name"] for port in ports] != ["near"]:
        sys.exit(f"FAILED the only interface should be `near`: {ports}")
    return {key: ports[0]["traffic"][key] for key in ("tx_bytes", "rx_bytes")}


def near_end(binary: Path) -> None:
    # Sysfs shows the interfaces of the namespace in which it was mounted.
    subprocess.run(["mount", "-t", "sysfs", "sysfs", "/sys"], check=True)
    command = ["unshare", "--net", *SELF, "--far-end"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as far:
        assert far.stdin
        assert far.stdout
        try:
            far.stdout.readline()
            pair = f"ip link add near type veth peer name far netns {far.pid}"
            subprocess.run(pair.split(), check=True)
            configure("near", SENDER_ADDRESS)
            print("the interface is there", file=far.stdin, flush=True)
            far.stdout.readline()
            with tempfile.TemporaryDirectory() as scratch:
                read = watch_job(binary, Path(scratch))
        finally:
            far.kill()
    for key, sent in (("tx_bytes", BYTES_OUT), ("rx_bytes", BYTES_BACK)):
        error = read[key] / sent - 1
        if abs(error) > TOLERANCE:
            sys.exit(f"FAILED {key} is {read[key]}, for a stream of {sent}")
        print(f"ok {key}: {error:+.2%} from the stream's {sent}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--far-end"]:
            far_end()
        case ["--job"]:
            job()
        case ["--near-end", binary]:
            near_end(Path(binary).resolve())
        case [binary]:
            own_namespaces = ["unshare", "--map-root-user", "--net", "--mount"]
            os.execvp("unshare", [*own_namespaces, *SELF, "--near-end", binary])
        case _:
            sys.exit(__doc__)
