//! The collector and the model: true rates, honest gaps, and GPUs that fail one at a time.

use std::time::Duration;

use gpulinktop::collect::SourceChoice;
use gpulinktop::driver::Termination;
use gpulinktop::runtime::Signal;
use gpulinktop::sample::{EventKind, GpuStatus, Missing, Source, TrafficSource};
use gpulinktop::session::{Options, Session};
use gpulinktop::sim::SentSignal;
use gpulinktop::source::LocalMachine;
use gpulinktop::units::{Bytes, Rate};

use crate::simulation::{Simulation, assert_near, based, quiet, simulate};

const STEADY: &str = r#"[[job]]
traffic = [{ from = "host", to = "gpu0", rate = "40GB/s" }]"#;
const BURSTS: &str = r#"[[job]]
traffic = [{ from = "host", to = "gpu0", rate = "45GB/s", burst = "12ms/137ms" }]"#;

fn from_source(machine: &str, pcie_source: SourceChoice) -> Simulation {
    Simulation::with(
        machine,
        &Options { pcie_source, interval: Duration::from_secs(1), ..Options::default() },
    )
}

fn inbound(simulation: &Simulation) -> Result<f64, Missing> {
    simulation.gpu(0).traffic.host.map(|rates| rates.rx.in_gb())
}

#[test]
fn each_source_reads_a_steady_copy_with_its_headers() {
    for source in [SourceChoice::Gpm, SourceChoice::Counter, SourceChoice::Window] {
        let mut simulation = from_source(&quiet("h100-vm", STEADY), source);
        simulation.wait(1.0);
        for rate in simulation.each_frame(5.0, inbound) {
            assert_near(rate.unwrap(), 40.0 * 1.07, 0.02);
        }
        assert_eq!(simulation.gpu(0).traffic.estimated, source == SourceChoice::Window);
        assert_eq!(simulation.sim.contexts_created(), 0);
    }
}

#[test]
fn gpm_and_the_counters_see_every_burst() {
    for source in [SourceChoice::Gpm, SourceChoice::Counter] {
        for rate in from_source(&quiet("h100-vm", BURSTS), source).each_frame(10.0, inbound) {
            assert_near(rate.unwrap(), 45.0 * 12.0 / 149.0 * 1.07, 0.25);
        }
    }
}

fn pcie_source_of(simulation: &Simulation) -> Result<TrafficSource, Missing> {
    simulation.gpu(0).frame.host_traffic.map(|traffic| traffic.source)
}

#[test]
fn the_best_source_is_chosen_and_changes_while_running() {
    assert_eq!(
        pcie_source_of(&Simulation::new(&quiet("dgx-a100", ""))),
        Ok(TrafficSource::Counter)
    );
    assert_eq!(
        pcie_source_of(&Simulation::new(&quiet("dgx1-v100", ""))),
        Ok(TrafficSource::Window)
    );
    assert_eq!(
        pcie_source_of(&from_source(&quiet("dgx-a100", ""), SourceChoice::Gpm)),
        Err(Missing::Unsupported)
    );

    let denied = "\n[[fault]]\nkind = \"gpm-denied\"\nafter = \"2s\"\nuntil = \"10s\"";
    let mut simulation = Simulation::new(&quiet("h100-vm", &format!("{STEADY}{denied}")));
    let (mut sources, rates): (Vec<_>, Vec<_>) = simulation
        .each_frame(45.0, |simulation| (pcie_source_of(simulation), inbound(simulation)))
        .into_iter()
        .unzip();
    sources.retain(Result::is_ok);
    sources.dedup();
    assert_eq!(sources, [TrafficSource::Gpm, TrafficSource::Counter, TrafficSource::Gpm].map(Ok));
    assert!(rates.iter().flatten().skip(1).all(|rate| (41.0..44.0).contains(rate)), "{rates:?}");
    assert!(rates.iter().filter(|rate| rate.is_err()).count() <= 2);
}

#[test]
fn a_reset_makes_a_gap_and_never_a_spike() {
    let more = r#"[[job]]
traffic = [{ from = "gpu0", to = "gpu1", rate = "100GB/s" }, { from = "host", to = "gpu0", rate = "10GB/s" }]
[[fault]]
kind = "counter-reset"
after = "2200ms""#;
    let frames = Simulation::new(&quiet("dgx-a100", more))
        .each_frame(5.0, |simulation| simulation.gpu(0).traffic.clone());
    assert!(frames.iter().any(|traffic| traffic.nvlink == Err(Missing::Gap)));
    for traffic in frames {
        traffic.nvlink.iter().for_each(|rates| assert_near(rates.tx.in_gb(), 100.0, 0.02));
        assert_near(traffic.host.unwrap().rx.in_gb(), 10.7, 0.03);
    }
}

#[test]
fn a_window_far_above_the_ceiling_is_not_shown() {
    let machine = quiet("h100-vm", &format!("{STEADY}\n[[fault]]\nkind = \"window-scaled\""));
    let rates = from_source(&machine, SourceChoice::Window).each_frame(3.0, inbound);
    assert!(rates.iter().all(|rate| *rate == Err(Missing::Gap)), "{rates:?}");
}

#[test]
fn nvlink_is_summed_over_the_links_from_whichever_counters_exist() {
    let job = "[[job]]\ntraffic = [{ from = \"gpu0\", to = \"gpu1\", rate = \"20GB/s\" }]";
    let gpm_only = format!("[nvlink]\ncounters = \"gpm\"\n{job}");
    for (base, more) in [
        ("hgx-h100", job),
        ("hgx-b200", job),
        ("h100-nvl", job),
        ("dgx1-v100", job),
        ("hgx-h100", &gpm_only),
    ] {
        let mut simulation = Simulation::new(&quiet(base, more));
        simulation.wait(2.0);
        let (sender, receiver) =
            (simulation.gpu(0).traffic.nvlink.unwrap(), simulation.gpu(1).traffic.nvlink.unwrap());
        assert_near(sender.tx.in_gb(), 20.0, 0.02);
        assert_near(receiver.rx.in_gb(), 20.0, 0.02);
        assert!(sender.rx.in_gb() < 0.1, "{base}");
    }
}

fn host_ceiling(base: &str) -> String {
    Simulation::new(&quiet(base, "")).gpu(0).host_ceiling().expect("a ceiling").figure()
}

/// Also checks that the host's ceiling is known, as it must be on every machine.
fn nvlink_ceiling(base: &str) -> Result<String, Missing> {
    let simulation = Simulation::new(&quiet(base, ""));
    assert!(simulation.gpu(0).host_ceiling().is_ok(), "{base}");
    simulation.gpu(0).nvlink_ceiling().map(Rate::figure)
}

#[test]
fn ceilings_leave_out_line_coding_and_the_idle_state() {
    assert_eq!(host_ceiling("hgx-h100"), "63.0");
    assert_eq!(host_ceiling("dgx1-v100"), "15.8");
    assert_eq!(host_ceiling("rtx3090-bridge"), "15.8");
    assert_eq!(host_ceiling("gh200"), "447");

    assert_eq!(nvlink_ceiling("hgx-h100"), Ok("450".into()));
    assert_eq!(nvlink_ceiling("hgx-b200"), Ok("900".into()));
    assert_eq!(nvlink_ceiling("dgx1-v100"), Ok("150".into()));
    assert_eq!(nvlink_ceiling("rtx3090-bridge"), Ok("56.2".into()));
    assert_eq!(nvlink_ceiling("h100-vm"), Err(Missing::Unsupported));
}

#[test]
fn a_lost_gpu_and_a_stuck_one_leave_the_others_running() {
    let faults = r#"[[fault]]
kind = "lost-gpu"
gpus = [1]
after = "1s"
[[fault]]
kind = "stuck-calls"
gpus = [2]
after = "1s""#;
    let mut simulation = Simulation::new(&based("hgx-h100", faults));
    simulation.wait(3.0);
    assert!(
        simulation
            .each_frame(5.0, |simulation| simulation.gpu(0).traffic.host.is_ok())
            .iter()
            .filter(|ok| **ok)
            .count()
            >= 10
    );
    assert_eq!(
        [1, 2].map(|gpu| simulation.gpu(gpu).frame.status),
        [GpuStatus::Lost, GpuStatus::Stale]
    );
    assert_eq!(
        [1, 2].map(|gpu| simulation.gpu(gpu).traffic.nvlink.unwrap_err()),
        [Missing::Lost, Missing::Stale]
    );
    let timeline: Vec<_> =
        simulation.model().journal.of_kind(EventKind::Health).map(|event| &*event.text).collect();
    assert!(
        timeline.contains(&"fell off the bus") && timeline.contains(&"stopped answering"),
        "{timeline:?}"
    );
}

#[test]
fn a_gpu_that_is_stuck_from_the_start_joins_when_it_answers() {
    let mut simulation = Simulation::new(&quiet(
        "a100-nv4",
        "[[fault]]\nkind = \"stuck-calls\"\ngpus = [3]\nuntil = \"8s\"",
    ));
    assert_eq!(
        (simulation.gpu(0).frame.status, simulation.gpu(3).frame.status),
        (GpuStatus::Ok, GpuStatus::Stale)
    );
    simulation.wait(12.0);
    assert_eq!(
        (simulation.gpu(3).frame.status, simulation.gpu(3).info.model_number()),
        (GpuStatus::Ok, "A100")
    );
}

#[test]
fn the_parts_of_memory_add_up_with_our_own_apart() {
    let more = "[[job]]\nmemory = \"10GiB\"\nstays = true\n[[fault]]\nkind = \"orphan-memory\"\nmemory = \"3GiB\"";
    let mut simulation = Simulation::new(&quiet("h100-vm", more));
    simulation.try_load("gpu0:gpu0", true).unwrap();
    let account = simulation.model().account(simulation.gpu(0)).unwrap();
    assert_eq!(
        (account.processes, account.unattributed, account.own_buffers),
        (Bytes::gib(10), Bytes::gib(3), Bytes::gib(2))
    );
    assert_eq!(account.own_context, Bytes::mib(555));
    assert_eq!(account.used() + account.reserved.unwrap() + account.free, account.total);
}

#[test]
fn a_leak_is_flagged_within_thirty_seconds_and_a_levelled_pool_is_not() {
    let jobs = "[[job]]\npid = 71\ngrowth = \"50MiB/s\"\n[[job]]\npid = 72\ngrowth = \"500MiB/s\"\nmemory-cap = \"8GiB\"";
    let mut simulation = Simulation::new(&quiet("h100-vm", jobs));
    simulation.wait(29.0);
    let gpu = simulation.gpu(0);
    let outlook: Vec<_> =
        gpu.frame.listed_processes().iter().map(|process| gpu.full_in(process)).collect();
    assert_near(
        outlook[0].unwrap().as_secs_f64(),
        gpu.frame.memory.unwrap().free().in_mib() / 50.0,
        0.1,
    );
    assert_eq!(outlook[1], None);
}

#[test]
fn a_foreign_pid_gets_no_local_name_and_all_ones_is_no_size() {
    let job = "[[job]]\nmemory = \"1GiB\"";
    let contained = Simulation::new(&quiet("h100-vm", &format!("[host]\ncontainer = true\n{job}")));
    assert_eq!(contained.gpu(0).frame.listed_processes()[0].identity, None);
    let wsl = Simulation::new(&quiet("h100-vm", &format!("[host]\nwsl = true\n{job}")));
    assert_eq!(wsl.gpu(0).frame.listed_processes()[0].used, Err(Missing::Unsupported));
}

/// The circumstances in which the user asks to end process 500.
#[derive(Clone, Copy)]
struct Attempt {
    host_keys: &'static str,
    source: Source,
    read_only: bool,
    pid_is_reused: bool,
}

fn signals_sent(attempt: Attempt) -> Vec<SentSignal> {
    let Attempt { host_keys, source, read_only, pid_is_reused } = attempt;
    let sim = simulate(&quiet("h100-vm", &format!("[host]\n{host_keys}\n[[job]]\npid = 500")));
    let options = Options { read_only, ..Options::default() };
    let mut session = Session::open(
        &LocalMachine { drivers: sim.drivers(), label: source },
        &options,
        Signal::default(),
    )
    .expect("a session");
    session.next_frame();
    let mut process = session.model.gpus[0].frame.listed_processes()[0].clone();
    if let Some(identity) = process.identity.as_mut().filter(|_| pid_is_reused) {
        std::sync::Arc::make_mut(identity).start_ticks += 1;
    }
    assert_eq!(session.terminate(&process, Termination::Term).is_ok(), !sim.signals().is_empty());
    sim.signals()
}

#[test]
fn a_signal_goes_only_to_a_certain_process_on_a_live_machine() {
    let allowed =
        Attempt { host_keys: "", source: Source::Live, read_only: false, pid_is_reused: false };
    assert_eq!(signals_sent(allowed), [SentSignal { pid: 500, how: Termination::Term }]);
    assert_eq!(signals_sent(Attempt { pid_is_reused: true, ..allowed }), []);
    assert_eq!(signals_sent(Attempt { read_only: true, ..allowed }), []);
    assert_eq!(signals_sent(Attempt { source: Source::Demo, ..allowed }), []);
    assert_eq!(signals_sent(Attempt { host_keys: "container = true", ..allowed }), []);
}
