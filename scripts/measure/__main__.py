"""Measures gpulinktop on GPU 0, beside its peers, and prints each figure with its target.

    python3 scripts/measure target/release/gpulinktop --nvtop PATH --nvbandwidth PATH [SECTION...]

It needs an idle GPU and `nvidia-ml-py`; `memory`, `power`, `cost`, `verdicts`, `run` and
`scope-slowdown` also need PyTorch, and `verdicts` CuPy. It changes no setting.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import cost
import loads
import scope
import traffic
from report import Bench

SECTIONS: dict[str, Callable[[Bench], None]] = {
    "accuracy": traffic.accuracy,
    "wake": traffic.first_burst,
    "load": loads.default_load,
    "stop": loads.stopping,
    "memory": loads.memory,
    "peers": loads.beside_nvbandwidth,
    "experiments": loads.experiments,
    "doctor": loads.doctor,
    "power": loads.power_cap,
    "churn": loads.churn,
    "verdicts": scope.verdicts,
    "run": scope.wrapping,
    "scope-slowdown": scope.slowdown,
    "cost": cost.watching,
    "sources": cost.older_sources,
    "slowdown": cost.slowdown,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--nvtop", type=Path)
    parser.add_argument("--nvbandwidth", type=Path)
    parser.add_argument("--recordings", type=Path, help="a folder for the traces of `verdicts`")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    bench = Bench(
        str(arguments.binary), arguments.nvtop, arguments.nvbandwidth, arguments.recordings
    )
    for name in arguments.sections or SECTIONS:
        print(f"\n{name}", flush=True)
        SECTIONS[name](bench)
    print(f"\n{bench.misses} missed")
    return int(bench.misses > 0)


if __name__ == "__main__":
    sys.exit(main())
