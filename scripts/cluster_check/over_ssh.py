"""Hosts behind real OpenSSH servers: directly, through a jump host, killed, and cut off."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from viewer import Dashboard, Viewer, descendants, expect, seconds_until

LOOPBACK = "127.0.0.1"
CHATTER = "Welcome to the cluster"


class Server:
    """An sshd on a free port, whose user has a start-up file that prints."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with socket.create_server((LOOPBACK, 0)) as listener:
            self.port: int = listener.getsockname()[1]
        self.start()

    def start(self) -> None:
        settings = [
            f"ListenAddress={LOOPBACK}:{self.port}",
            f"AuthorizedKeysFile={self.folder}/key.pub",
            f"SetEnv=HOME={self.folder}",
            "StrictModes=no",
            "PidFile=none",
            "LogLevel=FATAL",
        ]
        sshd = ["/usr/sbin/sshd", "-D", "-f", "/dev/null", "-h", f"{self.folder}/key"]
        self.process = subprocess.Popen(sshd + [f"-o{setting}" for setting in settings])
        seconds_until("sshd to listen", self.is_listening)

    def is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0

    def send_to_all(self, number: signal.Signals) -> None:
        for pid in [self.process.pid, *descendants(self.process.pid)]:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill(self) -> None:
        self.send_to_all(signal.SIGKILL)
        self.process.wait()


def configure_client(folder: Path, jump: Server, nodes: Server, mortal: Server) -> dict[str, str]:
    """Returns an environment in which `ssh` reads this check's configuration and no other."""
    key = (folder / "key.pub").read_text()
    (folder / "known_hosts").write_text(f"known {key}")
    (folder / "config").write_text(f"""
        Host stranger
            HostKeyAlias unknown
        Host beyond-stranger
            ProxyJump stranger
        Host j*
            ProxyJump bastion
        Host bastion
            Port {jump.port}
        Host mortal
            Port {mortal.port}
        Host *
            HostName {LOOPBACK}
            Port {nodes.port}
            HostKeyAlias known
            UserKnownHostsFile {folder}/known_hosts
            GlobalKnownHostsFile /dev/null
            IdentityFile {folder}/key
            IdentitiesOnly yes
    """)
    wrapper = folder / "ssh"
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/config "$@"\n')
    wrapper.chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}


def check_reports(viewer: Viewer) -> None:
    plain = ["ssh", "j1", "true"]
    printed = subprocess.run(
        plain, env=viewer.environment, capture_output=True, text=True, check=True
    )
    expect("the start-up file prints", CHATTER in printed.stdout, printed)
    report = viewer.report(0, "--hosts=j[1-12]", "--gpus=0-1", "doctor")
    expect("twelve hosts answer through the jump host", len(report["hosts"]) == 12, report)
    report = viewer.report(1, "--hosts=n1,stranger,beyond-stranger", "--gpus=0", "doctor")
    kinds = [host["error_kind"] for host in report["hosts"]]
    expect(
        "an unknown key is refused, also a jump host's",
        kinds == [None, "host-key", "host-key"],
        report,
    )
    expect("no key was accepted", "unknown" not in (viewer.folder / "known_hosts").read_text())
    report = viewer.report(1, "--hosts=n1", "--remote-path=/no such/path; echo", "doctor")
    expect("a missing binary is named", report["hosts"][0]["error_kind"] == "no-binary", report)
    print("ssh: a jump host, a start-up file that prints, unknown keys and a missing binary")


def check_sixteen_hosts(viewer: Viewer) -> None:
    with Dashboard(viewer, "--hosts=n[01-16]", "--interval=1s") as dashboard:
        dashboard.shows("16 hosts  128 GPUs")
        print(
            f"ssh: 16 hosts on screen after {time.monotonic() - dashboard.began:.2f} s (target 3 s)"
        )
        expect("each host has an agent", len(viewer.agents()) == 16)
        os.kill(dashboard.pid(), signal.SIGKILL)
        took = seconds_until("the agents to end", lambda: not viewer.agents())
        print(f"ssh: viewer killed, agents gone after {took:.2f} s")


def check_failing_hosts(viewer: Viewer, jump: Server, mortal: Server) -> None:
    with Dashboard(viewer, "--hosts=n1,j1,mortal,beyond-stranger", "--gpus=0") as dashboard:
        dashboard.shows("3 of 4 hosts")
        dashboard.shows("host-key")
        expect("no prompt is on screen", "continue connecting" not in dashboard.screen())
        mortal.kill()
        dashboard.shows("2 of 4 hosts")
        dashboard.shows("unreachable")
        mortal.start()
        print(f"ssh: host killed, and back {dashboard.shows('3 of 4 hosts'):.2f} s after its sshd")
        # A stopped jump host passes nothing on and closes nothing, like a cut cable.
        jump.send_to_all(signal.SIGSTOP)
        took = seconds_until("the agent behind it to end", lambda: len(viewer.agents()) == 2)
        dashboard.shows("2 of 4 hosts")
        print(f"ssh: network cut, agent gone after {took:.2f} s")
        jump.send_to_all(signal.SIGCONT)
        dashboard.shows("3 of 4 hosts")
        dashboard.press("q")
        dashboard.shows("exit status 0")
        seconds_until("the agents to end", lambda: not viewer.agents())


def check(binary: str) -> None:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True
        )
        (folder / ".bashrc").write_text(f"echo {CHATTER}; printf 'no newline'; nosuchmodule\n")
        jump, nodes, mortal = servers = [Server(folder) for _ in range(3)]
        for server in servers:
            stack.callback(server.kill)
        viewer = Viewer(binary, folder, configure_client(folder, jump, nodes, mortal))
        check_reports(viewer)
        check_sixteen_hosts(viewer)
        check_failing_hosts(viewer, jump, mortal)
