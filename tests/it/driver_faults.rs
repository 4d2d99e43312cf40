//! Makes each driver call fail in turn. Nothing may panic, read as a false zero, or leak, and what
//! a passing failure takes away must come back.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gpulinktop::bench::Job;
use gpulinktop::export::{Format, StatRows, StatWriter};
use gpulinktop::model::Gpu;
use gpulinktop::sample::{Experiment, FailureKind, FlowState, Focus, GpuStatus, TrafficSource};
use gpulinktop::session::Options;
use gpulinktop::sim::{Injected, MachineFile, Simulator, VirtualClock};
use gpulinktop::units::{Bytes, Rate};
use proptest::collection::vec;
use proptest::prelude::any;
use proptest::sample::select;

use crate::property::check;
use crate::simulation::{Simulation, quiet};

const JOB: &str = r#"[[job]]
memory = "8GiB"
traffic = [{ from = "host", to = "gpu0", rate = "9GB/s" }, { from = "gpu0", to = "gpu1", rate = "20GB/s" }]"#;

/// Between them, these make every CUDA call.
const LOADS: [&str; 8] = [
    "0:1,both,size=8M",
    "host:0,size=8M,mem=registered,engine=kernel",
    "0:host,size=8M,mem=prefetch,numa=0",
    "host:0,size=8M,mem=managed",
    "0:0,size=8M",
    "alloc:0,count=2,allocator=pool",
    "alloc:0,count=2,allocator=vmm",
    "alloc:0,count=2",
];

/// The slowest readings are taken every ten seconds.
const SECONDS_TO_RECOVER: f64 = 12.0;

/// A sweep starts hundreds of machines from one file, so it parses the file only once.
fn machine_file(base: &str, more: &str) -> MachineFile {
    MachineFile::parse(&quiet(base, more)).expect("a valid machine")
}

fn simulator(file: &MachineFile) -> Arc<Simulator> {
    Simulator::new(file, VirtualClock::new())
}

fn watching(gpus: &str) -> Options {
    Options { gpus: gpus.parse().expect("a valid selection"), eager: false, ..Options::default() }
}

fn start(file: &MachineFile) -> Simulation {
    Simulation::open(simulator(file), &watching("all")).expect("the machine starts")
}

/// A C function, and how often a healthy run calls it.
struct Call {
    name: &'static str,
    count: u64,
}

fn calls_of(simulation: &Simulation, prefix: &str) -> Vec<Call> {
    let calls = simulation.sim.calls().into_iter().filter(|(name, _)| name.starts_with(prefix));
    calls.map(|(name, count)| Call { name, count }).collect()
}

fn is_near(rate: Rate, gigabytes_per_second: f64) -> bool {
    (rate.in_gb() / gigabytes_per_second - 1.0).abs() < 0.3
}

/// Whatever is shown of GPU 0 and its job is about right; the rest is missing, with a reason.
fn assert_truthful(simulation: &Simulation) {
    let gpu = simulation.gpu(0);
    let (traffic, frame) = (&gpu.traffic, &gpu.frame);
    if let Ok(rates) = traffic.host {
        assert!(is_near(rates.rx, 9.6), "{traffic:?}");
    }
    if let Ok(rates) = traffic.nvlink {
        assert!(traffic.nvlink_partial || is_near(rates.tx, 20.0), "{traffic:?}");
    }
    if let Ok(memory) = frame.memory {
        assert!((Bytes::gib(8)..Bytes::gib(9)).contains(&memory.used), "{memory:?}");
    }
    for used in frame.listed_processes().iter().flat_map(|process| process.used) {
        assert_eq!(used, Bytes::gib(8));
    }
    if let Ok(percent) = frame.utilization_percent {
        assert!((1..=100).contains(&percent), "{percent}% used");
    }
    for errors in frame.links.iter().flat_map(|link| link.errors) {
        assert_eq!(errors.total(), 0);
    }
    for ceiling in [gpu.host_ceiling(), gpu.nvlink_ceiling()].into_iter().flatten() {
        assert!((1.0..1000.0).contains(&ceiling.in_gb()), "a ceiling of {ceiling}");
    }
    StatWriter::new(Format::Json, StatRows::Gpus)
        .write(&mut Vec::new(), simulation.model())
        .expect("memory takes it");
    gpulinktop::doctor::examine(simulation.model());
}

/// What the collector manages to read of one GPU.
#[derive(Debug, PartialEq)]
struct Coverage {
    status: GpuStatus,
    host_source: Option<TrafficSource>,
    missing: Vec<&'static str>,
    links_with_traffic: usize,
    links_with_error_counts: usize,
}

impl Coverage {
    fn of(gpu: &Gpu) -> Self {
        let (traffic, frame) = (&gpu.traffic, &gpu.frame);
        let readings = [
            ("name", gpu.info.name.is_some()),
            ("UUID", gpu.info.uuid.is_some()),
            ("host traffic", traffic.host.is_ok()),
            ("host ceiling", gpu.host_ceiling().is_ok()),
            ("NVLink traffic", traffic.nvlink.is_ok() && !traffic.nvlink_partial),
            ("NVLink ceiling", gpu.nvlink_ceiling().is_ok()),
            ("VRAM traffic", traffic.vram.is_ok()),
            ("memory", frame.memory.is_ok()),
            ("BAR1", frame.bar1.is_ok()),
            ("processes", !frame.listed_processes().is_empty()),
            ("utilization", frame.utilization_percent.is_ok()),
            ("power", frame.power_milliwatts.is_ok()),
            ("temperature", frame.temperature_celsius.is_ok()),
            ("PCIe link", frame.pcie_link.is_ok()),
            ("PCIe errors", frame.pcie_errors.is_ok()),
            ("Xids", frame.xids.is_ok()),
        ];
        let unread = readings.into_iter().filter(|(_, is_read)| !is_read);
        Self {
            status: frame.status,
            host_source: frame.host_traffic.ok().map(|traffic| traffic.source),
            missing: unread.map(|(name, _)| name).collect(),
            links_with_traffic: frame.links.iter().filter(|link| link.traffic.is_ok()).count(),
            links_with_error_counts: frame.links.iter().filter(|link| link.errors.is_ok()).count(),
        }
    }

    fn of_each_gpu(simulation: &Simulation) -> Vec<Self> {
        simulation.model().gpus.iter().map(Self::of).collect()
    }
}

/// Two GPUs under a job, on which one NVML call after another is spoilt.
struct NvmlSweep {
    file: MachineFile,
    calls: Vec<Call>,
    healthy: Vec<Coverage>,
}

impl NvmlSweep {
    /// Without these there is no GPU to watch.
    const NEEDED_TO_START: [&str; 2] = ["nvmlInit", "nvmlDeviceGetCount"];

    fn on(base: &str) -> Self {
        let file = machine_file(base, JOB);
        let mut simulation =
            Simulation::open(simulator(&file), &watching("0,1")).expect("the machine starts");
        simulation.wait(1.0);
        let (calls, healthy) = (calls_of(&simulation, "nvml"), Coverage::of_each_gpu(&simulation));
        assert!(calls.len() > 20, "only {} calls were made", calls.len());
        // GPUs before Hopper do not count their VRAM traffic.
        assert!(healthy[0].missing.iter().all(|name| *name == "VRAM traffic"), "{healthy:?}");
        Self { file, calls, healthy }
    }

    /// Lets `skip` calls pass, and then spoils either one or all the rest.
    fn spoil(&self, call: &str, effect: Injected, skip: u64, is_lasting: bool) {
        let sim = simulator(&self.file);
        sim.inject(call, skip, if is_lasting { u64::MAX } else { 1 }, effect);
        let Ok(mut simulation) = Simulation::open(sim, &watching("0,1")) else {
            let is_needed = Self::NEEDED_TO_START.iter().any(|name| call.starts_with(name));
            assert!(is_needed, "the monitor did not start without {call}");
            return;
        };
        simulation.wait(0.4);
        simulation.each_frame(0.9, assert_truthful);
        if !is_lasting {
            self.assert_recovers(&mut simulation);
        }
    }

    fn assert_recovers(&self, simulation: &mut Simulation) {
        let deadline = simulation.model().now().seconds() + SECONDS_TO_RECOVER;
        while Coverage::of_each_gpu(simulation) != self.healthy
            && simulation.model().now().seconds() < deadline
        {
            simulation.session.next_frame();
        }
        assert_eq!(
            Coverage::of_each_gpu(simulation),
            self.healthy,
            "the collector did not recover"
        );
        assert_truthful(simulation);
    }
}

/// Every code that NVML has, two that it does not, and absurd answers.
fn nvml_effects() -> Vec<Injected> {
    let codes = (1..=30).chain([999, 12_345, u32::MAX]);
    codes.map(Injected::Code).chain([Injected::Absurd; 4]).collect()
}

#[test]
fn no_nvml_failure_shows_a_false_number_or_outlasts_its_cause() {
    let sweep = NvmlSweep::on("h100-nvl");
    for Call { name: call, .. } in &sweep.calls {
        for (index, effect) in nvml_effects().into_iter().enumerate() {
            let name = format!("{call}, effect {index}: {effect:?}");
            check(&name, 1, &(0..6_u64, any::<bool>()), |(skip, is_lasting)| {
                sweep.spoil(call, effect, skip, is_lasting);
            });
        }
    }
}

/// The Volta machine is slower to simulate, and differs in few calls, so it gets fewer effects.
#[test]
fn no_failure_of_an_old_nvml_shows_a_false_number_or_outlasts_its_cause() {
    let sweep = NvmlSweep::on("dgx1-v100");
    let failures = (select(nvml_effects()), 0..6_u64, any::<bool>());
    for Call { name: call, .. } in &sweep.calls {
        check(call, 6, &failures, |(effect, skip, is_lasting)| {
            sweep.spoil(call, effect, skip, is_lasting);
        });
    }
}

fn run_briefly(simulation: &mut Simulation, spec: &str) {
    let spec = format!("{spec},for=1ms").parse().expect("valid");
    let Ok(id) = simulation.session.start_load(spec, true) else { return };
    while simulation.flows(id).is_empty()
        || !simulation.flows(id).iter().all(|flow| flow.status.state.is_over())
    {
        simulation.session.next_frame();
    }
}

/// Only these undo something, so only their own failure may leave it behind.
fn undoes(call: &str) -> bool {
    ["Free", "Destroy", "Release", "Unload", "Unregister", "Unmap", "Disable", "SetCurrent"]
        .iter()
        .any(|word| call.contains(word))
}

fn quick_experiment() -> Job {
    Job::Experiments(vec![Experiment::Quick], Focus::default())
}

#[test]
fn a_failure_in_any_step_of_an_experiment_leaks_no_spare_buffer() {
    let file = machine_file("h100-vm", "");
    let mut healthy = start(&file);
    healthy.run(quick_experiment(), false).unwrap();
    for call in calls_of(&healthy, "cu").iter().filter(|call| !undoes(call.name)) {
        check(call.name, 1, &(0..call.count), |skip| {
            let mut simulation = start(&file);
            simulation.sim.inject(call.name, skip, 1, Injected::Code(2));
            _ = simulation.run(quick_experiment(), false);
            assert_eq!(simulation.leaks(), Vec::<String>::new());
        });
    }
}

fn cuda_effects() -> Vec<Injected> {
    let codes =
        [1, 2, 3, 100, 201, 205, 217, 221, 304, 400, 600, 700, 711, 719, 801, 802, 999, 54_321];
    codes.map(Injected::Code).into_iter().chain([Injected::Absurd]).collect()
}

fn spoil_cuda_call(file: &MachineFile, spec: &str, call: &str, effect: Injected, skip: u64) {
    let mut simulation = start(file);
    simulation.sim.inject(call, skip, 1, effect);
    run_briefly(&mut simulation, spec);
    let leaks = simulation.leaks();
    // After a sticky error the driver refuses every call, those that free included.
    let is_sticky = matches!(effect, Injected::Code(700 | 719));
    let may_leak = undoes(call) || is_sticky || effect == Injected::Absurd;
    assert!(leaks.is_empty() || may_leak, "{leaks:?}");
    simulation.wait(0.5);
    if is_sticky && !undoes(call) && call != "cuStreamSynchronize" {
        assert!(simulation.model().frame.loads.disabled.is_some(), "loads are still allowed");
    }
    assert!(simulation.gpu(0).traffic.host.is_ok(), "the monitoring has ended");
}

#[test]
fn no_cuda_failure_leaks_or_ends_the_monitoring() {
    let file = machine_file("h100-nvl", "");
    let mut swept = BTreeSet::new();
    for spec in LOADS {
        let mut healthy = start(&file);
        run_briefly(&mut healthy, spec);
        let flows = &healthy.model().flows;
        assert!(flows.iter().all(|flow| flow.status.state == FlowState::Done), "{spec}");
        for Call { name: call, count } in calls_of(&healthy, "cu") {
            // The first load to make a call tries every effect on it; the others try one.
            if swept.insert(call) {
                for effect in cuda_effects() {
                    check(&format!("{spec}: {call} {effect:?}"), 1, &(0..count), |skip| {
                        spoil_cuda_call(&file, spec, call, effect, skip);
                    });
                }
            } else {
                let failures = (select(cuda_effects()), 0..count);
                check(&format!("{spec}: {call}"), 1, &failures, |(effect, skip)| {
                    spoil_cuda_call(&file, spec, call, effect, skip);
                });
            }
        }
    }
    assert!(swept.len() > 40, "{swept:?}");
}

#[test]
fn after_the_worst_faults_loads_are_off_and_everything_else_goes_on() {
    let cases = [
        ("cuEventQuery", Injected::Code(700), FailureKind::Failed, "error 700"),
        ("cuEventQuery", Injected::Hang, FailureKind::Hung, "never finished"),
        ("cuEventQuery", Injected::Panic, FailureKind::Failed, "a bug"),
        ("cuInit", Injected::Hang, FailureKind::Hung, "never finished"),
        ("cuDevicePrimaryCtxRetain", Injected::Panic, FailureKind::Failed, "a bug"),
    ];
    for (call, effect, kind, reason) in cases {
        let mut simulation = Simulation::new(&quiet("h100-vm", ""));
        simulation.sim.inject(call, 0, 1, effect);
        assert_eq!(simulation.try_load("host:0", false).unwrap_err().kind, kind, "{call}");
        let refusal = simulation.try_load("0:host", false).unwrap_err().to_string();
        assert!(
            refusal.contains("until gpulinktop is restarted") && refusal.contains(reason),
            "{refusal}"
        );
        assert!(
            simulation.gpu(0).traffic.host.is_ok()
                && simulation.model().frame.loads.disabled.is_some()
        );
        let (clock, began) =
            (std::sync::Arc::clone(simulation.session.clock()), simulation.session.clock().now());
        simulation.session.close().unwrap();
        assert!(clock.now().since(began) <= Duration::from_secs(2));
    }
}

#[test]
fn a_hundred_starts_and_stops_at_random_moments_leak_nothing() {
    let step = (select(&LOADS[..]), 0..400_u64, any::<bool>());
    check("starts and stops", 1, &vec(step, 100), |steps| {
        let mut simulation = Simulation::new(&quiet("h100-nvl", ""));
        for (spec, milliseconds, stops) in steps {
            // These run for longer, and larger copies are fewer to simulate.
            let spec = spec.replace("size=8M", "size=64M");
            simulation.session.start_load(spec.parse().unwrap(), false).unwrap();
            simulation.session.clock().sleep(Duration::from_millis(milliseconds));
            if stops {
                simulation.session.stop_all();
            }
            simulation.session.pump();
        }
        assert_eq!((simulation.leaks(), simulation.session.load_failure()), (Vec::new(), None));
    });
}
