//! Each fault changes the model in the way that its public report describes.

use gpulinktop::driver::cuda::{CopyKind, CudaError, Transfer};
use gpulinktop::driver::nvml::{Label, NvmlError, Quantity, field};
use gpulinktop::driver::{Address, Content, Termination};
use gpulinktop::sample::{BusId, GpuId, NodeId, ProcessKind};
use gpulinktop::sim::SentSignal;
use gpulinktop::units::Bytes;

use super::bare_machine::{BareMachine, LARGE, assert_near};

fn with_fault(base: &str, keys: &str) -> BareMachine {
    BareMachine::new(base, &format!("[[fault]]\n{}", keys.replace("; ", "\n")))
}

fn gb_received_in_next_second(bare: &BareMachine, gpu: usize) -> f64 {
    let before = bare.simulator.payload_moved()[gpu].host_in;
    bare.pass(1.0);
    (bare.simulator.payload_moved()[gpu].host_in - before).as_f64() / 1e9
}

#[test]
fn a_link_that_retrains_slows_a_copy_in_flight() {
    let bare =
        with_fault("hgx-h100", "kind = 'slow-link'; gpus = [2]; link = 'gen2 x16'; after = '5s'");
    let copier = bare.inward(2, LARGE);
    bare.start(&copier, 10_000);
    assert_near(gb_received_in_next_second(&bare, 2), 55.0, "before");
    bare.pass(5.0);
    assert_near(gb_received_in_next_second(&bare, 2), 6.4, "after");
    assert_eq!(bare.nvml.quantity(GpuId(2), Quantity::LinkGeneration), Ok(2));
}

#[test]
fn a_narrow_port_shows_in_sysfs_above_both_of_its_gpus() {
    let bare = BareMachine::new("narrow-port", "");
    let bus_id = BusId::parse(&bare.nvml.label(GpuId(5), Label::BusId).unwrap()).unwrap();
    let path = bare.host.read_link(&format!("/sys/bus/pci/devices/{bus_id}")).unwrap();
    let widths = path.split('/').filter_map(|device| {
        bare.host.read(&format!("/sys/bus/pci/devices/{device}/current_link_width"))
    });
    assert_eq!(widths.collect::<String>(), "4\n4\n16\n16\n");
    assert_near(bare.rate(bare.inward(5, LARGE)), 13.8, "behind it");
    assert_near(bare.rate(bare.inward(6, LARGE)), 55.0, "beside it");
}

#[test]
fn acs_halves_what_neighbours_get() {
    let bare = BareMachine::new("acs-redirect", "");
    for (peer, wanted) in [(1, 50.0), (2, 103.0)] {
        let rates = bare.rates([bare.direct(0, peer, LARGE), bare.direct(peer, 0, LARGE)]);
        assert_near(rates.iter().sum(), wanted, "both ways");
    }
}

#[test]
fn a_slow_peer_path_leaves_staging_alone() {
    let bare = with_fault("pcie-16", "kind = 'slow-peer'; rate = '2GB/s'");
    assert!(bare.rate(bare.staged(0, 4, LARGE)) > 13.0);
    assert_near(bare.rate(bare.direct(0, 4, LARGE)), 2.0, "direct");
}

/// Reads a large buffer on its own GPU.
fn is_filled_with(bare: &BareMachine, gpu: u32, buffer: Address, byte: u8) -> bool {
    let mut reader = bare.outward(gpu, LARGE);
    reader.transfer.from = buffer;
    bare.rate(reader);
    bare.host.holds(reader.transfer.to, LARGE, Content::Filled(byte)).expect("a host buffer")
}

#[test]
fn lost_data_shows_only_at_the_destination() {
    let bare = BareMachine::new("lost-data", "");
    let push = bare.direct(0, 1, LARGE);
    let Transfer { to: there, from: here, size, .. } = push.transfer;
    let read_back = bare.alloc(size);
    bare.cuda.fill(here, size, 9, push.stream).unwrap();
    bare.cuda.copy(push.transfer, push.stream).unwrap();
    let pull = Transfer { kind: CopyKind::OnDevice, to: read_back, from: there, size };
    bare.cuda.copy(pull, push.stream).unwrap();
    bare.cuda.synchronize(push.stream).unwrap();
    assert!(is_filled_with(&bare, 0, read_back, 9) && is_filled_with(&bare, 1, there, 0));
}

#[test]
fn a_hung_pair_never_finishes_while_others_do() {
    let bare = BareMachine::new("peer-hang", "");
    let ends =
        [(1, 2), (0, 3)].map(|(from, to)| bare.start(&bare.direct(from, to, Bytes(8)), 1).end);
    bare.pass(3600.0);
    assert_eq!(ends.map(|end| bare.cuda.is_complete(end)), [Ok(false), Ok(true)]);
}

#[test]
fn links_go_down_at_both_ends_and_take_their_share_of_the_rate() {
    let bare = with_fault("rtx3090-bridge", "kind = 'links-down'; gpus = [0]; links = [1]");
    let states =
        [0, 1, 2, 3].map(|link| bare.nvml.quantity(GpuId(1), Quantity::LinkIsActive(link)));
    assert_eq!(states, [1, 0, 1, 1].map(Ok));
    assert_near(bare.rate(bare.direct(1, 0, LARGE)), 38.0, "three links");
}

fn recoveries_on_links_6_and_7(bare: &BareMachine) -> [u64; 2] {
    [6, 7].map(|link| bare.nvml.field(GpuId(3), field::NVLINK_RECOVERIES, link).expect("a count"))
}

#[test]
fn errors_rise_on_one_link_until_a_reset() {
    let bare = with_fault(
        "hgx-h100",
        "kind = 'link-errors'; links = [7]; counter = 'recoveries'; every = '7m'; \
         [[fault]]; kind = 'counter-reset'; after = '22m'",
    );
    let before = recoveries_on_links_6_and_7(&bare);
    bare.pass(21.0 * 60.0);
    assert_eq!(recoveries_on_links_6_and_7(&bare), [before[0], before[1] + 3]);
    bare.pass(61.0);
    assert_eq!(recoveries_on_links_6_and_7(&bare), [0, 0]);
    assert_eq!(bare.nvml.field(GpuId(3), field::NVLINK_RX_KIB, 0), Ok(0));
}

#[test]
fn the_far_node_is_the_one_that_the_thread_is_bound_to() {
    let bare = BareMachine::new("far-numa", "");
    for (node, wanted) in [(1, 12.2), (0, 3.8)] {
        bare.host.bind_memory(NodeId(node), true).unwrap();
        let copier = bare.inward(5, LARGE);
        assert_eq!(bare.host.node_of(copier.transfer.from, LARGE), Some(NodeId(node)));
        assert_near(bare.rate(copier), wanted, "NUMA");
    }
}

#[test]
fn a_lost_gpu_raises_xid_79_and_the_others_go_on() {
    let (bare, lost) = (BareMachine::new("lost-gpu", ""), GpuId(6));
    assert_eq!(bare.nvml.next_xid(lost), Err(NvmlError::TIMEOUT));
    bare.pass(2.0);
    assert_eq!([(); 2].map(|()| bare.nvml.next_xid(lost)), [Ok(79), Err(NvmlError::GPU_IS_LOST)]);
    assert_eq!(bare.nvml.memory(lost), Err(NvmlError::GPU_IS_LOST));
    assert!(bare.nvml.memory(GpuId(5)).is_ok());
}

#[test]
fn stuck_calls_hold_up_only_their_gpu() {
    let bare = with_fault("h100-nvl", "kind = 'stuck-calls'; gpus = [1]; delay = '100s'");
    for (gpu, seconds) in [(0, 0), (1, 100)] {
        bare.nvml.memory(GpuId(gpu)).unwrap();
        assert_eq!(bare.clock.now().0, seconds * 1_000_000_000);
    }
}

#[test]
fn a_driver_that_cannot_start_leaves_its_evidence() {
    for (kind, code, opens) in [
        ("'no-device'", 12, Some(libc::ENOENT)),
        ("'no-library'", 12, None),
        ("'not-loaded'", 9, Some(libc::ENOENT)),
        ("'version-mismatch'; version = '590.1'", 18, None),
        ("'no-permission'", 4, Some(libc::EACCES)),
        ("'container-blocked'", 999, Some(libc::EPERM)),
    ] {
        let bare = with_fault("h100-vm", &format!("kind = {kind}"));
        assert_eq!(bare.nvml.init(), Err(NvmlError(code)), "{kind}");
        assert_eq!(
            bare.host.try_open("/dev/nvidiactl").err().and_then(|error| error.raw_os_error()),
            opens,
            "{kind}"
        );
        assert!(bare.cuda.init().is_err());
    }
    let bare = BareMachine::new("fabric-stuck", "");
    assert_eq!(
        (bare.nvml.fabric(GpuId(0)).map(|fabric| (fabric.state, fabric.status)), bare.cuda.init()),
        (Ok((2, 0)), Err(CudaError::SYSTEM_NOT_READY))
    );
}

fn used_memory(bare: &BareMachine) -> Bytes {
    Bytes(bare.nvml.memory(GpuId(0)).expect("an answer").used)
}

#[test]
fn a_leak_grows_to_its_cap_and_ends_with_its_process() {
    let bare = BareMachine::new(
        "h100-vm",
        "[[job]]\npid = 77\nmemory = '1GiB'\ngrowth = '1GiB/s'\nmemory-cap = '5GiB'",
    );
    for wanted in [3, 5, 5] {
        bare.pass(2.0);
        assert_eq!(used_memory(&bare), Bytes::gib(wanted));
    }
    assert_eq!(bare.host.read_link("/proc/77/fd/2").as_deref(), Some("/dev/nvidia0"));
    bare.host.terminate(77, Termination::Term, &|| true).unwrap();
    assert_eq!((used_memory(&bare), bare.host.read("/proc/77/stat")), (Bytes::ZERO, None));
    assert_eq!(bare.simulator.signals(), [SentSignal { pid: 77, how: Termination::Term }]);
}

#[test]
fn in_a_container_a_drivers_pid_means_another_process() {
    let bare = BareMachine::new("h100-vm", "[host]\ncontainer = true\n[[job]]\npid = 77");
    assert_eq!(bare.nvml.processes(GpuId(0), ProcessKind::Compute).unwrap()[0].pid, 77);
    assert_eq!(bare.host.read("/proc/77/cmdline").as_deref(), Some("sleep\0infinity\0"));
    assert_ne!(bare.host.read_link("/proc/self/ns/pid").unwrap(), "pid:[4026531836]");
}
