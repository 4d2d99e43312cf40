//! Rates that come out of the link model, against published and measured ones.

use gpulinktop::driver::Content;
use gpulinktop::driver::cuda::{Kernel, Location, Pool, Stream};
use gpulinktop::sample::{GpuId, NodeId, ProcessKind};
use gpulinktop::sim::{BuiltinMachine, builtin_machines};
use gpulinktop::units::Bytes;

use super::bare_machine::{BareMachine, LARGE, assert_near};

#[test]
fn host_links_reach_the_published_rates() {
    for (machine, inward, outward) in [
        ("hgx-h100", 55.0, 55.0),
        ("hgx-b200", 55.0, 55.0),
        ("dgx-a100", 25.5, 25.5),
        ("dgx1-v100", 12.5, 12.5),
        ("a100-nv4", 25.5, 25.5),
        ("h100-nvl", 55.0, 55.0),
        ("rtx3090-bridge", 12.7, 12.7),
        ("rtx4090-x8", 25.5, 25.5),
        ("pcie-16", 55.0, 55.0),
        ("gh200", 346.0, 294.0),
        ("h100-vm", 46.7, 52.7),
    ] {
        let bare = BareMachine::new(machine, "");
        assert_near(bare.rate(bare.inward(0, LARGE)), inward, machine);
        assert_near(bare.rate(bare.outward(0, LARGE)), outward, machine);
    }
}

#[test]
fn peer_copies_reach_the_published_rates() {
    for (machine, peer, wanted) in [
        ("hgx-h100", 7, 384.0),
        ("hgx-b200", 1, 761.0),
        ("dgx-a100", 5, 274.0),
        ("dgx1-v100", 1, 24.2),
        ("dgx1-v100", 3, 48.3),
        ("a100-nv4", 2, 274.0 / 3.0),
        ("h100-nvl", 1, 257.0),
        ("rtx3090-bridge", 1, 51.0),
        ("pcie-16", 9, 55.0),
    ] {
        let bare = BareMachine::new(machine, "");
        assert_near(bare.rate(bare.direct(0, peer, LARGE)), wanted, machine);
    }
}

#[test]
fn without_peer_access_a_copy_is_staged() {
    for (machine, wanted) in [("hgx-h100", 37.0), ("dgx-a100", 12.6)] {
        let bare = BareMachine::new(machine, "");
        assert_near(bare.rate(bare.staged(0, 1, LARGE)), wanted, machine);
        let moved = bare.simulator.payload_moved();
        assert_near(moved[0].host_out.as_f64(), (LARGE * 16).as_f64(), machine);
        assert_eq!((moved[1].host_in, moved[0].nvlink_out), (moved[0].host_out, Bytes::ZERO));
    }
    let bare = BareMachine::new("dgx1-v100", "");
    let both: f64 = bare.rates([bare.staged(0, 5, LARGE), bare.staged(5, 0, LARGE)]).iter().sum();
    assert_near(both, 12.0, "V100, both ways");
}

#[test]
fn gpus_under_one_switch_share_its_uplink() {
    let bare = BareMachine::new("pcie-16", "");
    for rate in bare.rates([0, 1, 2, 3].map(|gpu| bare.inward(gpu, LARGE))) {
        assert_near(rate, 13.4, "four under one switch");
    }
    for rate in bare.rates([0, 4, 8, 12].map(|gpu| bare.inward(gpu, LARGE))) {
        assert_near(rate, 55.0, "one under each switch");
    }
    let both: f64 = bare.rates([bare.inward(0, LARGE), bare.outward(0, LARGE)]).iter().sum();
    assert!((101.0..105.0).contains(&both), "{both}");
}

#[test]
fn a_switch_shares_a_gpus_links_and_a_mesh_does_not() {
    for (machine, each) in [("hgx-h100", 192.0), ("a100-nv4", 91.0)] {
        let bare = BareMachine::new(machine, "");
        for rate in bare.rates([bare.direct(1, 0, LARGE), bare.direct(2, 0, LARGE)]) {
            assert_near(rate, each, machine);
        }
    }
}

/// The rate from GPU 0 to `peer`, while a staged copy runs the other way too.
fn staged_duplex_rate(bare: &BareMachine, peer: u32) -> f64 {
    bare.rates([bare.staged(0, peer, LARGE), bare.staged(peer, 0, LARGE)])[0]
}

#[test]
fn staged_neighbours_are_slower_than_far_pairs() {
    let bare = BareMachine::new("rtx4090-x8", "");
    assert_near(
        staged_duplex_rate(&bare, 1) / staged_duplex_rate(&bare, 4),
        6.1 / 8.6,
        "near against far",
    );
}

#[test]
fn small_copies_pay_a_fixed_cost() {
    let bare = BareMachine::new("h100-vm", "");
    for (kib, wanted) in [(4, 1.4), (64, 14.9), (1024, 40.3), (65_536, 46.8)] {
        assert_near(bare.rate(bare.inward(0, Bytes::kib(kib))), wanted, "pinned");
    }
    for (kib, share) in [(64, 0.15), (1024, 0.73), (16_384, 0.98)] {
        let bare = BareMachine::new("rtx3090-bridge", "");
        assert_near(bare.rate(bare.direct(0, 1, Bytes::kib(kib))), 51.0 * share, "bridge");
    }
    let bare = BareMachine::new("hgx-h100", "");
    let [staged_microseconds, direct_microseconds] = [BareMachine::staged, BareMachine::direct]
        .map(|prepare| 8e-3 / bare.rate(prepare(&bare, 0, 1, Bytes(8))));
    assert!((14.0..19.0).contains(&staged_microseconds));
    assert!((2.3..3.4).contains(&direct_microseconds));
}

#[test]
fn pageable_memory_is_slow_and_untouched_pages_are_slower() {
    let bare = BareMachine::new("h100-vm", "");
    let [mut inward, mut outward] = [bare.inward(0, LARGE), bare.outward(0, LARGE)];
    let [pages, spare] = [(); 2].map(|()| bare.host.map(LARGE).unwrap());
    (inward.transfer.from, outward.transfer.to) = (pages, pages);
    let first = bare.timed(LARGE, || bare.cuda.copy(outward.transfer, outward.stream).unwrap());
    assert_near(first, 1.0, "out into untouched pages");
    assert_near(bare.rate(outward), 7.7, "out");
    assert_near(bare.rate(inward), 4.5, "in");
    for wanted in [1.0, 6.6] {
        let rate = bare.timed(LARGE, || bare.host.copy(spare, pages, LARGE).unwrap());
        assert_near(rate, wanted, "memcpy");
    }
    bare.cuda.register(pages, LARGE).unwrap();
    assert_near(bare.rate(inward), 46.7, "registered");
}

#[test]
fn managed_memory_moves_by_fault_or_by_prefetch() {
    let bare = BareMachine::new("h100-vm", "");
    let stream = bare.local(0, LARGE).stream;
    let (managed, sum) = (bare.cuda.alloc_managed(LARGE).unwrap(), bare.alloc(Bytes(8)));
    let module = bare.cuda.load_kernels().unwrap();
    bare.host.write(managed, LARGE, Content::Pattern(1)).unwrap();
    let [first_read, second_read] = [(); 2].map(|()| {
        bare.timed(LARGE, || {
            bare.cuda
                .launch(module, Kernel::Read { sum, from: managed, size: LARGE }, stream)
                .unwrap();
            bare.cuda.synchronize(stream).unwrap();
        })
    });
    assert_near(first_read, 5.0, "by fault");
    assert!(second_read > 2000.0, "once it is there");
    assert_near(bare.timed(LARGE, || bare.host.touch(managed, LARGE).unwrap()), 5.0, "and back");
    assert_eq!(bare.host.node_of(managed, LARGE), Some(NodeId(0)));
    let prefetch = bare.timed(LARGE, || {
        bare.cuda.prefetch(managed, LARGE, Location::Device(bare.ordinal(0)), stream).unwrap();
        bare.cuda.synchronize(stream).unwrap();
    });
    assert_near(prefetch, 40.0, "by prefetch");
}

#[test]
fn a_copy_inside_the_gpu_nears_half_of_the_peak() {
    let bare = BareMachine::new("h100-vm", "[gpu]\nmodel = 'h200'");
    assert_near(bare.rate(bare.local(0, Bytes::gib(1))), 2095.0, "H200");
}

/// Allocates and frees all the sizes, and gives the microseconds for each.
fn pool_cycle(bare: &BareMachine, pool: Pool, stream: Stream, sizes: &[Bytes]) -> f64 {
    let start = bare.clock.now();
    let buffers: Vec<_> =
        sizes.iter().map(|size| bare.cuda.alloc_from_pool(pool, *size, stream)).collect();
    for buffer in buffers {
        bare.cuda.free_to_pool(buffer.expect("memory"), stream).expect("a pooled buffer");
    }
    bare.cuda.synchronize(stream).expect("a live stream");
    bare.clock.now().since(start).as_secs_f64() * 1e6 / sizes.len() as f64
}

#[test]
fn a_pool_is_fast_once_its_threshold_covers_whole_chunks() {
    let sizes = [[Bytes(6_220_800); 32], [Bytes(14_745_600); 32]].concat();
    let exact: Bytes = sizes.iter().copied().sum();
    for (keep, microseconds, holds) in [
        (Bytes::ZERO, 27.9, 0),
        (exact, 2.96, 608),
        (Bytes::mib(640), 1.67, 640),
        (Bytes(u64::MAX), 1.73, 640),
    ] {
        let bare = BareMachine::new("h100-vm", "");
        let (stream, cuda) = (bare.local(0, Bytes(8)).stream, &bare.cuda);
        let pool = cuda.create_pool(bare.ordinal(0)).unwrap();
        cuda.set_release_threshold(pool, keep).unwrap();
        pool_cycle(&bare, pool, stream, &sizes);
        assert_near(pool_cycle(&bare, pool, stream, &sizes), microseconds, "allocation and free");
        assert_eq!(cuda.pool_use(pool).unwrap().reserved, Bytes::mib(holds));
    }
}

#[test]
fn every_builtin_machine_is_described_and_runs() {
    for BuiltinMachine { name, description } in builtin_machines() {
        let bare = BareMachine::of(&format!("base = '{name}'"));
        assert!(!description.is_empty(), "{name}");
        bare.pass(30.0);
        let alive =
            bare.nvml.processes(GpuId(0), ProcessKind::Compute).is_ok_and(|all| !all.is_empty());
        assert_eq!(alive, !["fabric-stuck", "driver-mismatch"].contains(&name), "{name}");
    }
}
