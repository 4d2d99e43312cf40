//! The real binary, through nvml-wrapper and cudarc, on the stand-in driver.
//!
//! Each result is held against `--demo` and against what the machine is known to do, since the
//! two share all the code above the adapters. These tests run on the real clock and a busy machine
//! can delay any thread, so they judge medians and totals, with room that a wrong unit exceeds.
//! The tests on the virtual clock hold the rates of loads more tightly.

pub mod machine;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::diagnosis::fault;
use crate::side_by_side::{all_at_once, side_by_side};
use machine::Standin;

/// The one JSON document of a command that must succeed.
fn document(mut command: Command, arguments: &str) -> Value {
    let output = command.args(arguments.split(' ')).arg("--format=json").output().expect("a run");
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).expect("JSON")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// False where a poller was kept waiting for so long that it has no rate to give.
fn is_fresh(line: &Value) -> bool {
    let gpus = list(&line["gpus"]);
    let mut ends = gpus.first().into_iter().chain(gpus.last());
    gpus.iter().all(|gpu| gpu["status"] == "ok")
        && ends.all(|gpu| gpu["pcie"]["rx_bytes_per_s"].is_number())
}

/// Some fresh lines of `stat`.
struct Lines {
    fresh: Vec<Value>,
    /// The line before each of them.
    previous: Vec<Value>,
}

fn bytes_in_interval(line: &Value, gpu: usize, link: &str, way: &str) -> Option<f64> {
    let rate = line["gpus"][gpu][link][format!("{way}_bytes_per_s")].as_f64()?;
    Some(rate * line["interval_s"].as_f64()?)
}

fn moved_bytes(line: &Value, flow: usize) -> f64 {
    line["loads"][flow]["moved_bytes"].as_f64().expect("a total")
}

impl Lines {
    const WANTED: usize = 5;

    /// From after every load's bytes were checked.
    fn of(mut command: Command, loads: &[String]) -> Self {
        command.args(loads.iter().map(|load| format!("--load={load}")));
        Self::when(command, |line| {
            let flows = list(&line["loads"]);
            flows.len() == loads.len() && flows.iter().all(|flow| !flow["verified"].is_null())
        })
    }

    fn when(mut command: Command, ready: impl Fn(&Value) -> bool) -> Self {
        command.args(["stat", "--format=json", "--interval=300ms", "--count=200"]);
        let mut child = command.stdout(Stdio::piped()).spawn().expect("a run");
        let lines = BufReader::new(child.stdout.take().expect("a pipe")).lines();
        let lines = lines.map(|line| serde_json::from_str(&line.expect("a line")).expect("JSON"));
        // The first intervals may hold the start of a load.
        let pairs = lines
            .filter(ready)
            .scan(Value::Null, |previous, line: Value| {
                Some((line.clone(), std::mem::replace(previous, line)))
            })
            .skip(2);
        let (lines, previous): (Vec<_>, _) =
            pairs.filter(|(line, _)| is_fresh(line)).take(Self::WANTED).unzip();
        child.kill().and_then(|()| child.wait()).expect("an end");
        assert_eq!(lines.len(), Self::WANTED, "{command:?} never got ready");
        Self { fresh: lines, previous }
    }

    /// The median of a rate, in GB/s.
    fn rate(&self, pointer: &str) -> f64 {
        let mut rates: Vec<f64> =
            self.fresh.iter().filter_map(|line| line.pointer(pointer)?.as_f64()).collect();
        rates.sort_by(f64::total_cmp);
        *rates.get(rates.len() / 2).unwrap_or_else(|| panic!("no {pointer} in {}", self.last()))
            / 1e9
    }

    fn gpu(&self, gpu: usize, link: &str, way: &str) -> f64 {
        self.rate(&format!("/gpus/{gpu}/{link}/{way}_bytes_per_s"))
    }

    /// The bytes that a counter saw in these intervals.
    fn counted(&self, gpu: usize, link: &str, way: &str) -> f64 {
        self.fresh.iter().filter_map(|line| bytes_in_interval(line, gpu, link, way)).sum()
    }

    /// The bytes that a flow moved over the same time.
    fn sent(&self, flow: usize) -> f64 {
        self.fresh
            .iter()
            .zip(&self.previous)
            .map(|(line, previous)| moved_bytes(line, flow) - moved_bytes(previous, flow))
            .sum()
    }

    /// A GPU's counter saw about as many bytes as the flow moved.
    fn assert_counted(&self, flow: usize, gpu: usize, link: &str, way: &str) {
        let (sent, counted) = (self.sent(flow), self.counted(gpu, link, way));
        let close = sent > 0.0 && (0.5..2.0).contains(&(counted / sent));
        assert!(close, "GPU {gpu}, {link} {way}: {counted} bytes counted, {sent} sent");
    }

    fn last(&self) -> &Value {
        &self.fresh[Self::WANTED - 1]
    }
}

#[track_caller]
fn assert_about(found: f64, wanted: f64, what: &str) {
    assert!((found - wanted).abs() <= wanted * 0.3 + 0.01, "{what}: {found}, not {wanted}");
}

#[test]
fn the_scope_reads_a_job_s_kernels_and_copies_through_the_real_adapter() {
    let scope = document(Standin::new("base = 'pageable-job'").real(), "scope");
    let gpu = &scope["gpus"][0];
    assert_about(gpu["kernel_share"].as_f64().expect("a share"), 0.32, "kernels");
    assert_about(gpu["in"]["active_bytes_per_s"].as_f64().expect("a rate") / 1e9, 4.2, "copies");
}

const ROUTE_TOLERANCE: f64 = 0.1;
/// An idle machine needs only the first.
const ROUTE_ATTEMPTS: usize = 10;

struct Case {
    machine: &'static str,
    gpus: usize,
    /// How GPU 0 reaches its best peer, and the GB/s of a large copy, with peer access on and then off.
    routes: &'static [(&'static str, f64)],
}

fn may_lead_to_gpu0(link: &Value) -> bool {
    link["peer_gpu"].as_u64().is_none_or(|peer| peer == 0)
}

impl Case {
    fn has_nvlink(&self) -> bool {
        self.routes.first().is_some_and(|route| route.0 == "nvlink")
    }

    fn topology(&self) {
        let machine = Standin::quiet(self.machine, "");
        let [mut real, demo] = machine.both().map(|command| document(command, "topo"));
        assert_eq!((&real["source"], list(&real["gpus"]).len()), (&"live".into(), self.gpus));
        (real["source"], real["simulated"]) = ("demo".into(), true.into());
        real["time"] = demo["time"].clone();
        assert_eq!(real, demo);
    }

    /// A job's traffic is set by the machine file, so it is known whatever the CPU is doing.
    fn counters(&self) {
        let peer = if self.has_nvlink() { "{ from = '0', to = '1', rate = '18GB/s' }" } else { "" };
        let traffic = format!("[{{ from = 'host', to = '0', rate = '2GB/s' }}, {peer}]");
        let job = format!("[[job]]\npid = 700\ncount = 40\nmemory = '100MiB'\ntraffic = {traffic}");
        let machine = Standin::quiet(self.machine, &job);
        let runs = side_by_side(machine.both(), |command| Lines::of(command, &[]));
        for lines in &runs {
            assert_about(lines.gpu(0, "pcie", "rx"), 2.1, "in from the host");
            assert!(lines.gpu(0, "pcie", "tx") < 0.4, "more than read requests went out");
            if self.has_nvlink() {
                for (gpu, way, wanted) in
                    [(0, "tx", 18.0), (0, "rx", 0.0), (1, "rx", 18.0), (1, "tx", 0.0)]
                {
                    assert_about(lines.gpu(gpu, "nvlink", way), wanted, "NVLink");
                }
                Self::links_share_evenly(lines);
            }
        }
        let [real, demo] = [&runs[0], &runs[1]].map(|lines| &lines.last()["gpus"][0]);
        assert_eq!(real["memory"]["used_bytes"], 4000_u64 << 20);
        assert_eq!(list(&real["processes"]).len(), 40);
        for key in ["memory", "bar1", "utilization_percent", "power_watts", "temperature_celsius"] {
            assert_eq!(real[key], demo[key], "{key}");
        }
        assert_eq!(real["pcie"]["errors"], demo["pcie"]["errors"]);
    }

    /// Each link that leads to the sender carries its share, and every other carries nothing.
    fn links_share_evenly(lines: &Lines) {
        let links = list(&lines.last()["gpus"][1]["nvlink"]["links"]);
        let active = links.iter().enumerate().filter(|(_, link)| link["state"] == "active");
        let share = 18.0 / active.clone().filter(|(_, link)| may_lead_to_gpu0(link)).count() as f64;
        for (index, link) in active {
            let rate = lines.gpu(1, &format!("nvlink/links/{index}"), "rx");
            assert_about(
                rate,
                if may_lead_to_gpu0(link) { share } else { 0.0 },
                &format!("link {index}"),
            );
        }
    }

    fn loads(&self) {
        let last = self.gpus - 1;
        let mut loads = vec![format!("host:gpu{last},size=4MiB,rate=2GB/s")];
        loads.extend(self.has_nvlink().then(|| "gpu1:gpu0,size=16MiB,rate=12GB/s".to_owned()));
        let host_route = if self.machine == "gh200" { "c2c" } else { "pcie" };
        let machine = Standin::quiet(self.machine, "");
        for lines in side_by_side(machine.both(), |command| Lines::of(command, &loads)) {
            for (flow, route) in list(&lines.last()["loads"]).iter().zip([host_route, "nvlink"]) {
                assert!(flow["verified"] == true && flow["route"] == route, "{flow}");
            }
            // The window call samples, so it can only say where the bytes did not go.
            if lines.fresh.iter().all(|line| line["gpus"][last]["pcie"]["estimated"] == false) {
                lines.assert_counted(0, last, "pcie", "rx");
            }
            for other in 0..last {
                assert!(lines.counted(other, "pcie", "rx") < 1e6, "GPU {other} got the bytes");
            }
            if self.has_nvlink() {
                lines.assert_counted(1, 1, "nvlink", "tx");
                lines.assert_counted(1, 0, "nvlink", "rx");
            }
        }
    }

    /// The GB/s that one run of `bench route` finds on each route.
    fn route_rates(&self, command: Command) -> Vec<f64> {
        let bench = document(command, "bench route");
        let results = list(&bench["results"]);
        assert_eq!(results.len(), self.routes.len(), "{bench}");
        let mut rates = Vec::new();
        for (result, (route, rate)) in results.iter().zip(self.routes) {
            assert!(result["verified"] == true && result["route"] == *route, "{result}");
            let found = result["payload_bytes_per_s"].as_f64().expect("a rate") / 1e9;
            assert!(found < rate * (1.0 + ROUTE_TOLERANCE), "{route}: {found}, not {rate}");
            rates.push(found);
        }
        rates
    }

    /// A starved thread lets its stream run dry, which can only lower a rate. So no run may be too
    /// fast, and on each route some run must be fast enough.
    fn reaches_the_rate_of_each_route(&self, command: impl Fn() -> Command) {
        let mut runs = Vec::new();
        for _ in 0..ROUTE_ATTEMPTS {
            runs.push(self.route_rates(command()));
            let is_every_rate_reached = self.routes.iter().enumerate().all(|(index, (_, rate))| {
                runs.iter().any(|rates| rates[index] > rate * (1.0 - ROUTE_TOLERANCE))
            });
            if is_every_rate_reached {
                return;
            }
        }
        panic!("{:?} found {runs:?}, not {:?}", command(), self.routes);
    }

    fn routes(&self) {
        let machine = Standin::quiet(self.machine, "");
        let commands: [fn(&Standin) -> Command; 2] = [Standin::real, Standin::demo];
        side_by_side(commands, |command| self.reaches_the_rate_of_each_route(|| command(&machine)));
    }
}

macro_rules! machines {
    ($($module:ident: $machine:literal, $gpus:literal, $routes:expr;)*) => { $(
        mod $module {
            const CASE: super::Case = super::Case { machine: $machine, gpus: $gpus, routes: &$routes };

            #[test]
            fn topo_equals_the_demos() {
                CASE.topology();
            }

            #[test]
            fn counters_loads_and_bench_route_show_the_known_rates() {
                super::all_at_once(&[&|| CASE.counters(), &|| CASE.loads(), &|| CASE.routes()]);
            }
        }
    )* };
}

machines! {
    hgx_h100: "hgx-h100", 8, [("nvlink", 385.0), ("via-host", 37.0)];
    hgx_b200: "hgx-b200", 8, [("nvlink", 760.0), ("via-host", 37.0)];
    dgx_a100: "dgx-a100", 8, [("nvlink", 274.0), ("via-host", 12.6)];
    dgx1_v100: "dgx1-v100", 8, [("nvlink", 48.3), ("via-host", 6.2)];
    a100_nv4: "a100-nv4", 4, [("nvlink", 91.0), ("via-host", 12.6)];
    h100_nvl: "h100-nvl", 2, [("nvlink", 257.0), ("via-host", 37.0)];
    rtx3090_bridge: "rtx3090-bridge", 2, [("nvlink", 51.0), ("via-host", 8.7)];
    rtx4090_x8: "rtx4090-x8", 8, [("via-host", 17.0)];
    pcie_16: "pcie-16", 16, [("pcie-peer", 55.0), ("via-host", 37.0)];
    gh200: "gh200", 1, [];
    h100_vm: "h100-vm", 1, [];
}

#[test]
fn every_kind_of_memory_engine_and_allocator_works_through_the_adapters() {
    let copies = ["pageable", "untouched", "registered", "write-combined", "managed", "prefetch"]
        .into_iter()
        .flat_map(|memory| ["host:gpu0", "gpu0:host"].map(|ends| format!("{ends},mem={memory}")));
    let others = [
        "gpu0:host",
        "gpu0:gpu0",
        "host:gpu0,engine=kernel",
        "gpu0:host,engine=kernel",
        "host:gpu0,engine=read",
        "host:gpu0,engine=chase",
        "gpu0:gpu1,engine=kernel,by=dst",
        "alloc:gpu0,allocator=plain",
        "alloc:gpu0,allocator=pool",
        "alloc:gpu0,allocator=vmm",
    ];
    let loads: Vec<String> = copies
        .chain(others.map(String::from))
        .map(|load| format!("--load={load},size=2MiB,for=200ms"))
        .collect();
    let bench =
        document(Standin::quiet("h100-nvl", "").real(), &format!("bench {}", loads.join(" ")));
    assert_eq!(list(&bench["results"]).len(), loads.len());
    for result in list(&bench["results"]) {
        let allocates = !result["alloc"].is_null();
        assert!(result["error"].is_null() && (allocates || result["verified"] == true), "{result}");
    }
}

#[test]
fn lost_bytes_are_noticed_through_the_adapters() {
    let machine = Standin::quiet("lost-data", "");
    let output = machine
        .real()
        .args(["bench", "--format=json", "--load=gpu0:gpu1,size=1MiB"])
        .output()
        .unwrap();
    let bench: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &bench["results"][0]["verified"]), (Some(1), &false.into()));
}

fn has_crc_errors(link: &Value) -> bool {
    link["errors"]["crc"].as_u64() > Some(0)
}

fn gpu1_shows_crc_errors(line: &Value) -> bool {
    list(&line["gpus"][1]["nvlink"]["links"]).iter().any(has_crc_errors)
}

#[test]
fn mig_slices_xids_and_link_errors_come_through_the_adapters() {
    let faults = "[[fault]]\nkind = 'mig'\ngpus = [0]\nslices = ['3g.40gb', '1g.10gb']\n\
                  [[fault]]\nkind = 'xid'\ngpus = [1]\ncode = 31\nevery = '200ms'\n\
                  [[fault]]\nkind = 'link-errors'\ngpus = [1]\nlinks = [7]\nevery = '10ms'";
    let lines = Lines::when(Standin::quiet("h100-nvl", faults).real(), gpu1_shows_crc_errors);
    let gpus = &lines.last()["gpus"];
    assert_eq!(gpus[0]["mig_instances"][1]["name"], "NVIDIA H100 NVL MIG 1g.10gb");
    assert_eq!(gpus[0]["mig_instances"][1]["memory"]["total_bytes"], 10_040_u64 << 20);
    assert_eq!(gpus[1]["xids"][0]["code"], 31);
    let links = list(&gpus[1]["nvlink"]["links"]).iter();
    let rising = links.filter(|link| has_crc_errors(link));
    assert_eq!(rising.map(|link| &link["link"]).collect::<Vec<_>>(), [7]);
}

#[test]
fn a_driver_that_cannot_start_exits_3_with_both_versions() {
    let output = Standin::quiet("driver-mismatch", "").real().arg("topo").output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(3));
    assert!(message.contains("580.95.05") && message.contains("580.105.08"), "{message}");
}

#[test]
fn the_gpus_condition_comes_through_the_adapters() {
    let faults = [
        fault("hot", "gpus = [0]"),
        fault("power-limit", "gpus = [0]; watts = 500"),
        fault("remapping-pending", "gpus = [0]"),
        fault("recovery-action", "gpus = [0]; code = 2"),
        fault("compute-mode", "gpus = [0]; code = 3"),
        fault("fabric-unhealthy", "gpus = [0]"),
    ];
    let machine =
        Standin::quiet("hgx-b200", &format!("[host]\nconfidential = true\n{}", faults.concat()));
    let runs = side_by_side(machine.both(), |command| document(command, "--gpus=0 stat --count=1"));
    let (real, demo) = (&runs[0], &runs[1]);
    assert_eq!(real["host"]["confidential"], true);
    let gpu = &real["gpus"][0];
    assert_eq!(gpu["clocks"]["slowed_by"][0], "heat");
    assert_eq!(gpu["power_limit_watts"], 500.0);
    assert_eq!(gpu["row_remapping"]["pending"], true);
    assert_eq!(gpu["recovery_action"], "reboot");
    assert_eq!(gpu["compute_mode"], "exclusive");
    assert_eq!(gpu["fabric"]["healthy"], false);
    for key in ["clocks", "default_power_limit_watts", "ecc", "fabric"] {
        assert_eq!(gpu[key], demo["gpus"][0][key], "{key}");
    }
}

fn has_process_shares(line: &Value) -> bool {
    line["gpus"][0]["processes"][1]["utilization_percent"].is_u64()
}

#[test]
fn the_shares_of_processes_on_one_gpu_come_through_the_adapter() {
    let jobs = "[[job]]\npid = 501\nutilization = 60\n[[job]]\npid = 502\nutilization = 25";
    let lines = Lines::when(Standin::quiet("h100-vm", jobs).real(), has_process_shares);
    let processes = list(&lines.last()["gpus"][0]["processes"]).iter();
    let shares: Vec<&Value> = processes.map(|process| &process["utilization_percent"]).collect();
    assert_eq!(shares, [60, 25]);
}
