//! NVML's counters, with the units, wraps and traps of the real ones.

use gpulinktop::driver::nvml::{Label, NvmlError, Quantity, field, metric};
use gpulinktop::sample::{GpuId, ProcessKind};
use gpulinktop::units::Bytes;

use super::bare_machine::{BareMachine, LARGE, assert_within};

const FIRST: GpuId = GpuId(0);
const STEADY: &str =
    "[[job]]\ngpus = [0]\ntraffic = [{ from = 'host', to = 'gpu0', rate = '10GB/s' }]";

/// The mean of each GPM metric over the next `seconds`.
pub fn gpm(bare: &BareMachine, gpu: u32, seconds: f64, ids: &[u32]) -> Vec<f64> {
    let before = bare.nvml.gpm_sample(GpuId(gpu)).expect("GPM");
    bare.pass(seconds);
    let after = bare.nvml.gpm_sample(GpuId(gpu)).expect("GPM");
    bare.nvml.gpm_metrics(&before, &after, ids).into_iter().flatten().flatten().collect()
}

fn pcie_rx_counter(bare: &BareMachine) -> u32 {
    let count = bare.nvml.field(FIRST, field::PCIE_RX_BYTES, 0).expect("a count");
    u32::try_from(count).expect("32 bits")
}

#[test]
fn the_three_pcie_sources_see_the_wire_in_their_own_units() {
    let bare = BareMachine::new("h100-vm", STEADY);
    let rates = gpm(&bare, 0, 1.0, &[metric::PCIE_RX, metric::PCIE_TX]);
    assert_within(0.001, rates[0] * 1_048_576.0, 10.7e9, "GPM in");
    assert_within(0.001, rates[1] * 1_048_576.0, 0.6e9, "GPM's read requests");

    let asked = bare.clock.now();
    let before = pcie_rx_counter(&bare);
    let call_time = bare.clock.now().since(asked);
    assert_eq!(call_time.as_micros(), 225);
    bare.pass(1.0 - call_time.as_secs_f64());
    let counted = pcie_rx_counter(&bare).wrapping_sub(before);
    assert_within(0.001, counted.into(), 10.7e9 - 2.0 * 2_f64.powi(32), "after two wraps");

    let start = bare.clock.now();
    let window = bare.nvml.quantity(FIRST, Quantity::PcieRxWindow).unwrap();
    assert_within(0.001, window.into(), 10.7e6, "the window");
    assert_eq!(bare.clock.now().since(start).as_millis(), 21);
}

#[test]
fn gpm_gives_a_successful_zero_within_a_refresh_and_without_nvlink() {
    let bare = BareMachine::new("h100-vm", STEADY);
    bare.pass(1.01);
    assert_eq!(gpm(&bare, 0, 0.05, &[metric::PCIE_RX]), [0.0]);
    assert_eq!(gpm(&bare, 0, 1.0, &[62, 63]), [0.0, 0.0]);
    assert_eq!(bare.nvml.field(FIRST, field::NVLINK_TX_KIB, 0), Err(NvmlError::NOT_SUPPORTED));
}

#[test]
fn bursts_average_out_in_gpm() {
    let bare = BareMachine::new("h100-vm", &STEADY.replace("' }", "', burst = '10ms/90ms' }"));
    assert_within(0.001, gpm(&bare, 0, 1.0, &[metric::PCIE_RX])[0] * 1_048_576.0, 1.07e9, "mean");
}

fn link_counters(bare: &BareMachine, gpu: u32, id: u32) -> Vec<u64> {
    (0..12).map(|link| bare.nvml.field(GpuId(gpu), id, link).expect("a count")).collect()
}

#[test]
fn only_the_links_to_the_peer_count_its_bytes() {
    let bare = BareMachine::new("a100-nv4", "");
    let places = [(1, field::NVLINK_TX_KIB), (1, field::NVLINK_RX_KIB), (3, field::NVLINK_RX_KIB)];
    let before = places.map(|(gpu, id)| link_counters(&bare, gpu, id));
    bare.rate(bare.direct(1, 3, LARGE));
    for (((gpu, id), before), peer) in places.into_iter().zip(before).zip([Some(3), None, Some(1)])
    {
        let peer = peer.map(|peer| bare.nvml.label(GpuId(peer), Label::BusId).unwrap());
        for ((link, after), before) in (0..).zip(link_counters(&bare, gpu, id)).zip(before) {
            let far = bare.nvml.label(GpuId(gpu), Label::LinkRemoteBusId(link)).ok();
            let wanted = if far == peer { LARGE.0 * 16 / 4 / 1024 } else { 0 };
            assert!((after - before).abs_diff(wanted) <= 1, "GPU {gpu}, field {id}, link {link}");
        }
    }
}

fn has_fields(bare: &BareMachine, ids: [u32; 5]) -> [bool; 5] {
    ids.map(|id| bare.nvml.field(FIRST, id, 0).is_ok())
}

#[test]
fn each_generation_has_its_own_fields() {
    let ids = [138, 202, 161, 213, 198];
    assert_eq!(
        has_fields(&BareMachine::new("hgx-h100", ""), ids),
        [true, false, true, false, true]
    );
    assert_eq!(
        has_fields(&BareMachine::new("hgx-b200", ""), ids),
        [false, true, false, true, true]
    );
    let gpm_only = BareMachine::new("hgx-b200", "[nvlink]\ncounters = 'gpm'");
    assert_eq!(has_fields(&gpm_only, ids), [false, false, false, true, true]);

    let old = BareMachine::new("dgx1-v100", "");
    assert_eq!(has_fields(&old, ids), [true, false, false, false, false]);
    assert_eq!(old.nvml.field(FIRST, field::NVLINK_COMMON_SPEED, 0), Ok(25_781));
    assert_eq!(old.nvml.memory(FIRST).unwrap().reserved, None);
    assert_eq!(
        old.nvml.quantity(FIRST, Quantity::LinkRemoteType(0)),
        Err(NvmlError::FUNCTION_NOT_FOUND)
    );
    assert!(old.nvml.link_error_counter(FIRST, 0, 0).is_ok());
}

#[test]
fn grace_moves_host_traffic_over_c2c() {
    let rates = gpm(
        &BareMachine::new("gh200", STEADY),
        0,
        1.0,
        &[metric::C2C_DATA_RX, metric::C2C_DATA_TX, metric::PCIE_RX],
    );
    assert_within(0.001, rates[0] * 1_048_576.0, 10e9, "C2C in");
    assert_eq!(rates[1..], [0.0, 0.0]);
}

fn link_and_power_state(bare: &BareMachine) -> [u32; 3] {
    [Quantity::LinkGeneration, Quantity::LinkWidth, Quantity::PerformanceState]
        .map(|which| bare.nvml.quantity(FIRST, which).expect("an answer"))
}

#[test]
fn a_geforce_link_wakes_for_a_context() {
    let bare = BareMachine::new("rtx3090-bridge", "");
    assert_eq!(link_and_power_state(&bare), [1, 8, 8]);
    bare.enter(0);
    assert_eq!(link_and_power_state(&bare), [4, 8, 2]);
}

fn held_by_processes(bare: &BareMachine) -> u64 {
    let processes = bare.nvml.processes(FIRST, ProcessKind::Compute).expect("a list");
    processes.iter().map(|process| process.used).sum()
}

#[test]
fn the_background_owns_its_memory_and_gives_way() {
    let bare = BareMachine::of("base = 'hgx-h100'");
    for _ in 0..40 {
        let before = bare.simulator.payload_moved()[0];
        bare.pass(0.5);
        let after = bare.simulator.payload_moved()[0];
        assert!(
            after.nvlink_out - before.nvlink_out > Bytes::gib(5) && after.host_in > before.host_in
        );
        assert_eq!(bare.nvml.memory(FIRST).unwrap().used, held_by_processes(&bare));
        assert!(held_by_processes(&bare) > Bytes::gib(20).0);
    }
    bare.cuda.init().unwrap();
    assert_eq!(
        (held_by_processes(&bare), bare.nvml.quantity(FIRST, Quantity::UtilizationPercent)),
        (0, Ok(0))
    );
    let moved = bare.simulator.payload_moved();
    bare.enter(0);
    bare.pass(60.0);
    assert_eq!(held_by_processes(&bare), Bytes::mib(555).0, "our own context");
    bare.cuda.release_context(bare.ordinal(0)).unwrap();
    bare.pass(2.9);
    assert_eq!((held_by_processes(&bare), bare.simulator.payload_moved()), (0, moved));
    bare.pass(0.2);
    assert!(held_by_processes(&bare) > 0);
}
