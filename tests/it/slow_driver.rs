//! Drivers that are slow, that hang in one call, or that refuse for a while.

use std::time::Duration;

use gpulinktop::collect::SourceChoice;
use gpulinktop::doctor::FindingId;
use gpulinktop::sample::{GpuStatus, Missing, TrafficSource};
use gpulinktop::session::Options;
use gpulinktop::sim::Injected;

use crate::diagnosis::{alarms, fault};
use crate::simulation::{Simulation, assert_near, quiet};

const FIELD_CALL: &str = "nvmlDeviceGetFieldValues";

/// A job that sends 18 GB/s from each of eight GPUs to the next, and 5 GB/s from the host to each.
fn ring_job() -> String {
    let flows: Vec<String> = (0..8)
        .map(|gpu| {
            format!(
                "{{ from = 'gpu{gpu}', to = 'gpu{}', rate = '18GB/s' }}, \
                 {{ from = 'host', to = 'gpu{gpu}', rate = '5GB/s' }}",
                (gpu + 1) % 8
            )
        })
        .collect();
    format!("[[job]]\nmemory = '1GiB'\ntraffic = [{}]\n", flows.join(", "))
}

/// An eight-GPU machine under that job, with these keys under `[host]`.
fn busy_node(base: &str, host_keys: &str) -> String {
    quiet(base, &format!("[host]\n{host_keys}\n{}", ring_job()))
}

fn sources(simulation: &Simulation) -> Vec<Option<TrafficSource>> {
    let gpus = simulation.model().gpus.iter();
    gpus.map(|gpu| gpu.frame.host_traffic.ok().map(|traffic| traffic.source)).collect()
}

fn count_with_status(simulation: &Simulation, status: GpuStatus) -> usize {
    simulation.model().gpus.iter().filter(|gpu| gpu.frame.status == status).count()
}

#[test]
fn gpm_calls_never_overlap() {
    let mut simulation = Simulation::new(&busy_node("hgx-h100", "call-time = '100us'"));
    simulation.wait(5.0);
    assert_eq!(sources(&simulation), [Some(TrafficSource::Gpm); 8]);
    assert_eq!(simulation.sim.overlaps().gpm, 0);
}

#[test]
fn a_hung_gpm_call_is_never_joined_by_another_and_the_other_gpus_change_source() {
    for call in ["nvmlGpmSampleGet", "nvmlGpmMetricsGet"] {
        let mut simulation = Simulation::new(&busy_node("hgx-h100", ""));
        simulation.wait(1.0);
        simulation.sim.inject(call, 0, 1, Injected::Hang);
        simulation.wait(45.0);
        assert_eq!(simulation.sim.overlaps().gpm, 0, "{call}");
        assert_eq!(count_with_status(&simulation, GpuStatus::Stale), 1, "{call}");
        let on_counters = sources(&simulation)
            .into_iter()
            .filter(|source| *source == Some(TrafficSource::Counter));
        assert_eq!(on_counters.count(), 7, "{call}");
    }
}

fn at_interval(machine: &str, interval: Duration) -> Simulation {
    Simulation::with(machine, &Options { interval, eager: false, ..Options::default() })
}

fn nvlink_out(simulation: &Simulation, gpu: u32) -> Result<f64, Missing> {
    simulation.gpu(gpu).traffic.nvlink.map(|rates| rates.tx.in_gb())
}

#[test]
fn field_calls_take_turns_and_keep_the_counter_polls_on_time() {
    let mut simulation =
        Simulation::new(&busy_node("dgx-a100", "call-time = '300us'\nfield-time = '100us'"));
    simulation.wait(2.0);
    let before = simulation.gpu(3).frame.host_traffic.unwrap().counted;
    let began = simulation.gpu(3).frame.at;
    simulation.wait(10.0);
    assert_eq!(simulation.sim.overlaps().fields, 0);
    assert_eq!(sources(&simulation), [Some(TrafficSource::Counter); 8]);
    // A poll that came late would be left out, together with its time.
    let covered = simulation.gpu(3).frame.host_traffic.unwrap().counted.since(before).covered;
    assert_near(covered.as_secs_f64(), simulation.gpu(3).frame.at.since(began).as_secs_f64(), 0.01);
}

#[test]
fn field_calls_go_on_without_one_that_has_hung() {
    let mut simulation = Simulation::new(&busy_node("hgx-h100", ""));
    simulation.wait(1.0);
    simulation.sim.inject(FIELD_CALL, 0, 1, Injected::Hang);
    simulation.wait(5.0);
    assert_eq!(count_with_status(&simulation, GpuStatus::Stale), 1);
    let rates: Vec<f64> = (0..8).filter_map(|gpu| nvlink_out(&simulation, gpu).ok()).collect();
    assert_eq!(rates.len(), 7);
    for rate in rates {
        assert_near(rate, 18.0, 0.02);
    }
}

#[test]
fn ten_milliseconds_a_call_is_no_fault_and_every_gpu_keeps_its_rates() {
    for base in ["hgx-h100", "hgx-b200", "dgx-a100"] {
        let mut simulation =
            at_interval(&busy_node(base, "call-time = '10ms'"), Duration::from_secs(1));
        simulation.wait(20.0);
        simulation.each_frame(30.0, |simulation| {
            assert_eq!(count_with_status(simulation, GpuStatus::Ok), 8, "{base}");
            for gpu in 0..8 {
                assert_near(nvlink_out(simulation, gpu).unwrap(), 18.0, 0.05);
                let age = simulation.model().now().since(simulation.gpu(gpu).frame.at);
                assert!(age < Duration::from_secs(5), "{base}: gpu{gpu} was last read {age:?} ago");
            }
        });
        let report = simulation.session.findings.report(simulation.model());
        assert!(alarms(&report).is_empty(), "{report:#?}");
    }
}

#[test]
fn a_stretched_interval_is_reported_and_a_kept_one_is_not() {
    for (call_time, is_stretched) in [("10ms", true), ("100us", false)] {
        let mut simulation =
            Simulation::new(&busy_node("hgx-h100", &format!("call-time = '{call_time}'")));
        simulation.wait(if is_stretched { 25.0 } else { 4.0 });
        let findings = simulation.session.findings.report(simulation.model()).findings;
        assert_eq!(simulation.model().stretched_interval().is_some(), is_stretched);
        assert_eq!(findings.iter().any(|found| found.id == FindingId::DriverSlow), is_stretched);
    }
}

#[test]
fn a_gpu_is_stale_within_three_seconds_of_a_call_that_does_not_return() {
    let stuck = fault("stuck-calls", "gpus = [1]; after = '1900ms'");
    let mut simulation = at_interval(&quiet("h100-nvl", &stuck), Duration::from_secs(1));
    while count_with_status(&simulation, GpuStatus::Stale) == 0 {
        assert!(simulation.model().now().seconds() < 4.5, "the call began at 2 s");
        simulation.session.next_frame();
    }
    assert_eq!(simulation.gpu(0).frame.status, GpuStatus::Ok);
    assert_eq!(simulation.gpu(1).nvlinks().map(<[_]>::len), Ok(18));
    assert_eq!(nvlink_out(&simulation, 1), Err(Missing::Stale));
}

#[test]
fn counters_that_are_always_polled_too_late_give_way_to_windows() {
    let mut simulation = Simulation::new(&busy_node("dgx-a100", "call-time = '10ms'"));
    simulation.wait(30.0);
    assert_eq!(sources(&simulation), [Some(TrafficSource::Window); 8]);
    assert_near(simulation.gpu(0).traffic.host.unwrap().rx.in_gb(), 5.0 * 1.07, 0.05);
}

fn on_counters(machine: &str) -> Simulation {
    let interval = Duration::from_secs(1);
    Simulation::with(
        machine,
        &Options { interval, pcie_source: SourceChoice::Counter, ..Options::default() },
    )
}

fn field_calls_in_ten_seconds(simulation: &mut Simulation) -> u64 {
    let before = simulation.sim.calls()[FIELD_CALL];
    simulation.wait(10.0);
    simulation.sim.calls()[FIELD_CALL] - before
}

#[test]
fn the_counters_rest_while_the_gpu_is_vacant_and_wake_for_a_new_job() {
    // Its first copy starts when a real process could first have a context.
    let jobs = "[[job]]\nmemory = '1GiB'\nafter = '15s'\n\
        [[job]]\nafter = '15130ms'\nuntil = '16130ms'\n\
        traffic = [{ from = 'host', to = 'gpu0', rate = '40GB/s' }]";
    let mut simulation = on_counters(&quiet("h100-vm", jobs));
    simulation.wait(3.0);
    assert!(field_calls_in_ten_seconds(&mut simulation) < 25);
    simulation.wait(5.0);
    let counted = simulation.gpu(0).frame.host_traffic.unwrap().counted.rx;
    assert_near(counted.as_f64(), 40e9 * 1.07, 0.01);
    assert!((180..230).contains(&field_calls_in_ten_seconds(&mut simulation)));
}

#[test]
fn nvlink_counters_that_refresh_once_a_second_give_their_mean() {
    let machine = quiet(
        "a100-nv4",
        "[nvlink]\nslow-counters = true\n[[job]]\n\
        traffic = [{ from = 'gpu0', to = 'gpu1', rate = '20GB/s' }]",
    );
    for milliseconds in [100, 300, 500, 1000] {
        let mut simulation = at_interval(&machine, Duration::from_millis(milliseconds));
        simulation.wait(4.0);
        for rate in simulation.each_frame(5.0, |simulation| nvlink_out(simulation, 0)) {
            assert_near(rate.unwrap(), 20.0, 0.05);
        }
    }
}

fn fields_refused_until(end: &str) -> String {
    let refusal = fault("fields-refused", &format!("until = '{end}'"));
    let job = "[[job]]\ntraffic = [{ from = 'gpu0', to = 'gpu1', rate = '20GB/s' }]";
    quiet("rtx3090-bridge", &format!("{refusal}{job}"))
}

#[test]
fn unsupported_is_asked_again_soon_at_first_and_then_rarely() {
    let mut briefly = Simulation::new(&fields_refused_until("300ms"));
    briefly.wait(4.0);
    assert_near(nvlink_out(&briefly, 0).unwrap(), 20.0, 0.02);
    assert_eq!(sources(&briefly), [Some(TrafficSource::Counter); 2]);

    let mut for_long = at_interval(&fields_refused_until("200s"), Duration::from_secs(5));
    for_long.wait(180.0);
    assert_eq!(nvlink_out(&for_long, 0), Err(Missing::Unsupported));
    let mut answering = at_interval(&fields_refused_until("1ms"), Duration::from_secs(5));
    answering.wait(10.0);
    assert!(
        field_calls_in_ten_seconds(&mut for_long) * 2 < field_calls_in_ten_seconds(&mut answering)
    );
    for_long.wait(330.0);
    assert_near(nvlink_out(&for_long, 0).unwrap(), 20.0, 0.02);
}

#[test]
fn a_hung_read_of_procfs_holds_up_no_poller() {
    let mut simulation = Simulation::new(&busy_node("hgx-h100", ""));
    simulation.wait(1.0);
    simulation.sim.inject("read", 0, 1, Injected::Hang);
    simulation.wait(8.0);
    assert_eq!(count_with_status(&simulation, GpuStatus::Ok), 8);
    assert_eq!(simulation.model().stretched_interval(), None);
    assert_near(nvlink_out(&simulation, 7).unwrap(), 18.0, 0.02);
}
