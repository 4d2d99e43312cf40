"""Watches simulated hosts through real OpenSSH and Slurm daemons of its own, on loopback.

    python3 scripts/cluster_check target/release/gpulinktop [ssh] [slurm]

`ssh` needs sshd, ssh and tmux. `slurm` needs root, slurmctld, slurmd, slurm-client and munge, and
runs them in a network namespace of its own. The times that it prints are no part of the check.
"""

import os
import subprocess
import sys
from pathlib import Path

import over_slurm
import over_ssh

IN_NAMESPACE = "slurm-in-namespace"


def main(binary: str, parts: list[str]) -> None:
    if "ssh" in parts:
        over_ssh.check(binary)
    if "slurm" in parts:
        sudo = [] if os.geteuid() == 0 else ["sudo"]
        again = [sys.executable, str(Path(__file__).parent), binary, IN_NAMESPACE]
        subprocess.run([*sudo, "unshare", "--net", *again], check=True)
    if IN_NAMESPACE in parts:
        over_slurm.check(binary)


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()), sys.argv[2:] or ["ssh", "slurm"])
