#!/usr/bin/env python3
"""Has a real Prometheus scrape `gpulinktop serve --demo`, and checks the files under assets/.

Usage: .ci/prometheus.py PATH_TO_GPULINKTOP
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RULES = ROOT / "assets/prometheus"
PATIENCE_SECONDS = 120
WINDOW_SECONDS = 10
LOADS = ["gpu0:gpu1,rate=20GB/s,for=forever", "host:gpu2,burst=10ms/140ms,for=forever"]
# Both servers are on loopback, so a proxy in the environment must not be asked.
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class NotYetError(Exception):
    """What is awaited has not happened."""


def wait_for(what: str, attempt: Callable[[], str]) -> str:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            found = attempt()
        except (NotYetError, OSError) as error:
            if time.monotonic() > deadline:
                sys.exit(f"FAILED {what}: {error}")
            time.sleep(0.25)
        else:
            print(f"ok {what}: {found}", flush=True)
            return found


def install() -> Path:
    """The directory of the two programs. The package is unpacked, so that no service starts."""
    found = shutil.which("prometheus")
    if found and Path(found).with_name("promtool").exists():
        return Path(found).parent
    home = ROOT / "target/prometheus"
    if not (home / "usr/bin/promtool").exists():
        home.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
            download = ["apt-get", "-qq", "download", "prometheus"]
            if subprocess.run(download, cwd=scratch, check=False).returncode != 0:
                subprocess.run(["apt-get", "-qq", "update"], check=True)
                subprocess.run(download, cwd=scratch, check=True)
            # Since Debian 13, promtool is a package of its own.
            subprocess.run(
                [*download[:-1], "promtool"], cwd=scratch, check=False, capture_output=True
            )
            for package in Path(scratch).glob("*.deb"):
                subprocess.run(["dpkg", "-x", package, "unpacked"], cwd=scratch, check=True)
            shutil.rmtree(home, ignore_errors=True)
            (Path(scratch) / "unpacked").rename(home)
    return home / "usr/bin"


@contextmanager
def server(command: list[str], log: Path, announcement: str) -> Iterator[str]:
    """Runs a server that picks a free port on loopback, and gives the address that it reports."""

    def address() -> str:
        if process.poll() is not None:
            sys.exit(f"FAILED {command[0]} ended:\n{log.read_text()}")
        found = re.search(announcement + r".*?(127\.0\.0\.1:[1-9]\d*)\D", log.read_text())
        if not found:
            raise NotYetError(log.read_text())
        return found.group(1)

    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        yield wait_for(f"{log.stem} listens", address)
    finally:
        process.kill()
        process.wait()


def get(url: str) -> str:
    with HTTP.open(url, timeout=30) as response:
        return str(response.read().decode())


def query(prometheus: str, expression: str) -> list[float]:
    url = f"http://{prometheus}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
    try:
        answer = json.loads(get(url))
    except urllib.error.HTTPError as error:
        if error.code in (400, 422):
            sys.exit(f"FAILED {expression}: {error.read().decode()}")
        raise
    values = [float(series["value"][1]) for series in answer["data"]["result"]]
    if not values:
        raise NotYetError(f"no data for {expression}")
    return values


def within(prometheus: str, expression: str, low: float, high: float) -> str:
    (value,) = query(prometheus, expression)
    if not low <= value <= high:
        raise NotYetError(f"{expression} is {value:.4g}, not {low:.4g} to {high:.4g}")
    return f"{value:.4g}"


def has_data(prometheus: str, expression: str) -> str:
    return f"{len(query(prometheus, expression))} series"


def check_rates(prometheus: str) -> None:
    def rate(series: str) -> str:
        return f"sum(rate(gpulinktop_{series}[{WINDOW_SECONDS}s]))"

    # A shorter run could pass through the right value on its way to a wrong one.
    running = 'gpulinktop_pcie_covered_seconds_total{gpu="0"}'
    sent = rate('load_payload_bytes_total{to="gpu2"}')
    wire = rate('pcie_bytes_total{gpu="2",direction="rx"}')
    checks = [
        ("seconds counted", running, WINDOW_SECONDS + 4, float("inf")),
        ("NVLink out of gpu0", rate('nvlink_bytes_total{gpu="0",direction="tx"}'), 19e9, 21e9),
        ("links into gpu1", rate('nvlink_link_bytes_total{gpu="1",direction="rx"}'), 19e9, 21e9),
        ("NVLink into gpu0", rate('nvlink_bytes_total{gpu="0",direction="rx"}'), 0, 1e9),
        ("PCIe wire over payload, in bursts", f"{wire} / {sent}", 1.03, 1.12),
    ]
    for what, expression, low, high in checks:
        wait_for(what, partial(within, prometheus, expression, low, high))


def check_dashboard(prometheus: str) -> None:
    text = (ROOT / "assets/grafana/gpulinktop.json").read_text()
    text = text.replace("$__rate_interval", f"{WINDOW_SECONDS}s")
    dashboard = json.loads(re.sub(r"\$(instance|gpu)\b", ".*", text))
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            what = f"panel '{panel['title']}' {target['refId']}"
            wait_for(what, partial(has_data, prometheus, target["expr"]))
    for variable in dashboard["templating"]["list"]:
        if found := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            series, label = found.groups()
            what = f"variable '{variable['name']}'"
            wait_for(what, partial(has_data, prometheus, f"count by ({label}) ({series})"))


def check_rules_use_real_metrics(metrics: str) -> None:
    exported = set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE))
    used = set(re.findall(r"gpulinktop_\w+", (RULES / "alerts.yml").read_text()))
    # A healthy machine has no finding.
    if unknown := used - exported - {"gpulinktop_finding"}:
        sys.exit(f"FAILED the alert rules use metrics that are not exported: {unknown}")


def main(binary: str, scratch: Path) -> None:
    programs = install()
    promtool = programs / "promtool"
    subprocess.run([promtool, "check", "rules", "alerts.yml"], cwd=RULES, check=True)
    subprocess.run([promtool, "test", "rules", "alerts.test.yml"], cwd=RULES, check=True)

    serve = [binary, "serve", "--demo", "--interval=100ms", "--listen=127.0.0.1:0"]
    with server(serve + [f"--load={load}" for load in LOADS], scratch / "serve.log", "") as target:
        job = {"job_name": "gpulinktop", "static_configs": [{"targets": [target]}]}
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        (scratch / "config.yml").write_text(json.dumps(config))
        command = [
            str(programs / "prometheus"),
            f"--config.file={scratch}/config.yml",
            f"--storage.tsdb.path={scratch}/data",
            "--web.listen-address=127.0.0.1:0",
        ]
        with server(command, scratch / "prometheus.log", '"Listening on"') as prometheus:
            check_rates(prometheus)
            check_dashboard(prometheus)
        metrics = get(f"http://{target}/metrics")
    subprocess.run([promtool, "check", "metrics"], input=metrics, text=True, check=True)
    check_rules_use_real_metrics(metrics)
    print("ok promtool accepts the metrics")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1], Path(directory))
