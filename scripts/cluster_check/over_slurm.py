"""A job on three nodes of a real Slurm, which is watched until it ends."""

import json
import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from viewer import Dashboard, Viewer, expect, seconds_until

NODES = ["n1", "n2", "n3"]
# Slurm only needs a GPU's file to be a device.
GPU_FILES = ["/dev/null", "/dev/zero"]


def configuration(folder: Path) -> str:
    here = socket.gethostname().split(".")[0]
    nodes = [
        f"NodeName={node} NodeHostname={here} NodeAddr=127.0.0.1 Port={17001 + place} "
        "CPUs=2 Gres=gpu:2"
        for place, node in enumerate(NODES)
    ]
    return "\n".join(
        [
            "ClusterName=check",
            f"SlurmctldHost={here}(127.0.0.1)",
            "SlurmUser=root",
            f"AuthInfo=socket={folder}/munge.socket",
            f"StateSaveLocation={folder}/state",
            f"SlurmdSpoolDir={folder}/spool-%n",
            f"SlurmctldPidFile={folder}/controller.pid",
            f"SlurmdPidFile={folder}/%n.pid",
            f"SlurmctldLogFile={folder}/controller.log",
            f"SlurmdLogFile={folder}/%n.log",
            "ProctrackType=proctrack/linuxproc",
            "TaskPlugin=task/none",
            "SelectType=select/cons_tres",
            "SlurmdParameters=config_overrides",
            "GresTypes=gpu",
            "MailProg=/bin/true",
            *nodes,
            "PartitionName=all Nodes=ALL Default=YES State=UP",
            "",
        ]
    )


class Slurm:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack = folder, stack
        self.environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        # Without a second address on loopback, the resolver finds no network and Slurm no host.
        for command in ("ip link set lo up", "ip address add 127.0.0.2/8 dev lo"):
            subprocess.run(command.split(), check=True)
        (folder / "slurm.conf").write_text(configuration(folder))
        (folder / "gres.conf").write_text("".join(f"Name=gpu File={file}\n" for file in GPU_FILES))
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        self.start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        seconds_until("munge", (folder / "munge.socket").exists)
        self.start("slurmctld", "-D")
        for node in NODES:
            self.start("slurmd", "-D", "-N", node)
        seconds_until(
            "three idle nodes", lambda: self.ask("sinfo", "-h", "-o%t %D") == "idle 3", self.logs
        )

    def start(self, daemon: str, *arguments: str) -> None:
        quiet = subprocess.DEVNULL
        command = [f"/usr/sbin/{daemon}", *arguments]
        process = subprocess.Popen(command, env=self.environment, stdout=quiet, stderr=quiet)
        self.stack.callback(process.wait)
        self.stack.callback(process.terminate)

    def ask(self, *command: str) -> str:
        ended = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, check=False
        )
        return ended.stdout.strip()

    def logs(self) -> str:
        return "\n".join(log.read_text()[-1500:] for log in self.folder.glob("*.log"))

    def submit(self) -> str:
        """The job's first step takes all that it has, and ends when the file `finish` exists."""
        first = f"srun sh -c 'touch started; until [ -e {self.folder}/finish ]; do sleep 0.1; done'"
        script = f"{first} && srun touch second-step"
        shape = ["--nodes=3", "--exclusive", "--gres=gpu:2", f"--chdir={self.folder}"]
        job = self.ask("sbatch", "--parsable", *shape, f"--wrap={script}")
        seconds_until("the job to start", (self.folder / "started").exists, self.logs)
        return job

    def cancel(self, job: str) -> None:
        """A step would run on for ever if its daemon were stopped before it."""
        self.ask("scancel", job)
        seconds_until("the job to leave the queue", lambda: not self.ask("squeue", "-h"), self.logs)


def check_reports(viewer: Viewer, job: str) -> None:
    hosts = viewer.report(0, f"--job={job}", "doctor")["hosts"]
    expect("the job's nodes answer", [host["address"] for host in hosts] == NODES, hosts)
    unknown = viewer.run("--job=999999", "doctor")
    expect(
        "an unknown job is refused", unknown.returncode == 2 and "999999" in unknown.stderr, unknown
    )


def check_end_of_job(viewer: Viewer, slurm: Slurm, job: str) -> None:
    pipe = subprocess.PIPE
    stat, summary = (
        subprocess.Popen(
            viewer.command(f"--job={job}", "--gpus=0", *view, "--format=json"),
            env=viewer.environment,
            stdout=pipe,
            stderr=pipe,
            text=True,
        )
        for view in (["stat", "--interval=2s"], ["summary", "--for=1h"])
    )
    with Dashboard(viewer, f"--job={job}") as dashboard:
        print(f"Slurm: three nodes on screen after {dashboard.shows('3 hosts  24 GPUs'):.2f} s")
        seconds_until("every agent", lambda: len(viewer.agents()) == 9)
        dashboard.press("Enter", "6")
        dashboard.shows("bound by its kernels")
        (slurm.folder / "finish").touch()
        took = dashboard.shows(f"job {job} has ended")
        dashboard.shows("exit status 0")
        print(f"Slurm: the dashboard ended {took:.2f} s after the job was let finish")
    for process in (stat, summary):
        printed, said = process.communicate(timeout=60)
        expect(
            "it ends well with the job",
            process.returncode == 0 and "has ended" in said,
            said + printed[-2000:],
        )
    expect(
        "the summary covers all nodes",
        all(host["gpus"] for host in json.loads(printed)["hosts"]),
        printed,
    )
    expect("no agent is left", not viewer.agents())
    expect("the job's next step ran", (slurm.folder / "second-step").exists())
    seconds_until(
        "the job to complete",
        lambda: "JobState=COMPLETED" in slurm.ask("scontrol", "show", "job", job),
    )
    account = slurm.ask("scontrol", "--details", "show", "job", job)
    expect("the job's exit code is its own", " ExitCode=0:0" in account, account)
    print("Slurm:", next(word for word in account.split() if word.startswith("DerivedExitCode")))


def check(binary: str) -> None:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        slurm = Slurm(Path(name), stack)
        job = slurm.submit()
        stack.callback(slurm.cancel, job)
        # These are what a shell inside some other job would have.
        inherited = {"SLURM_JOB_ID": "4242", "SLURM_NTASKS": "64", "SLURM_CPUS_PER_TASK": "99"}
        viewer = Viewer(binary, Path(name), slurm.environment | inherited)
        check_reports(viewer, job)
        check_end_of_job(viewer, slurm, job)
