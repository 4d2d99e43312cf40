//! The load worker: rates, routes, verification, budgets, peer access and stopping.

use std::time::Duration;

use gpulinktop::sample::{Basis, FailureKind, FlowState, LoadId, NodeId, Route, Verdict, Wire};
use gpulinktop::units::{Bytes, Rate};

use crate::simulation::{Simulation, assert_near, based, quiet};

const NOTHING: [String; 0] = [];

fn rate_of(simulation: &mut Simulation, spec: &str) -> f64 {
    let id = simulation.load(spec);
    let before = simulation.flows(id)[0].status.clone();
    simulation.wait(3.0);
    let after = &simulation.flows(id)[0].status;
    assert_eq!(after.verified, Some(true), "{spec}");
    let rate = Rate::of(after.moved - before.moved, after.covered.saturating_sub(before.covered))
        .expect("it ran");
    assert_eq!(simulation.leaks(), NOTHING, "{spec}");
    rate.in_gb()
}

#[test]
fn every_kind_of_copy_runs_verified_and_leaves_nothing_behind() {
    let mut simulation = Simulation::new(&based("h100-vm", ""));
    let expected = [
        ("host:0", 46.8),
        ("0:host,streams=3", 52.7),
        ("host:0,mem=pageable", 4.5),
        ("host:0,mem=registered,engine=kernel,size=10000001", 46.0),
        ("0:host,mem=write-combined", 52.7),
        ("0:host,mem=untouched", 1.0),
        ("host:host", 6.6),
        ("host:0,engine=read", 46.8),
        ("host:0,rate=5GB/s", 5.0),
        ("host:0,rate=2MB/s", 0.002),
        ("host:0,burst=10ms/140ms", 46.8 / 15.0),
    ];
    for (spec, rate) in expected {
        assert_near(rate_of(&mut simulation, spec), rate, 0.06);
    }
    for spec in [
        "host:0,mem=managed",
        "0:host,mem=managed",
        "host:0,mem=prefetch",
        "0:host,mem=prefetch,numa=0",
        "0:0",
    ] {
        assert!(rate_of(&mut simulation, spec) > 1.0, "{spec}");
    }
}

#[test]
fn a_load_lands_on_the_gpu_that_was_named_though_cuda_counts_differently() {
    let mut simulation = Simulation::new(&quiet("hgx-h100", ""));
    simulation.load("host:gpu5");
    let busy: Vec<bool> = simulation
        .model()
        .gpus
        .iter()
        .map(|gpu| gpu.traffic.host.unwrap().rx > Rate::gb(1.0))
        .collect();
    assert_eq!(busy, [false, false, false, false, false, true, false, false]);
    assert_ne!(simulation.model().frame.loads.cuda_index(simulation.gpu(5).id()), Some(5));
    assert_eq!(simulation.model().flows[0].status.node, Some(NodeId(1)));
}

fn proof_of(machine: &str, spec: &str) -> (Route, Basis, Option<Wire>) {
    let mut simulation = Simulation::new(machine);
    let id = simulation.try_load(spec, true).expect("the load starts");
    let proof = simulation.flows(id)[0].proof;
    (proof.route, proof.basis, proof.wire)
}

#[test]
fn routes_are_proved_where_counters_can_tell() {
    let hgx = quiet("hgx-h100", "");
    assert_eq!(proof_of(&hgx, "0:1"), (Route::Nvlink, Basis::Counters, Some(Wire::Nvlink)));
    assert_eq!(proof_of(&hgx, "host:1"), (Route::Pcie, Basis::Counters, Some(Wire::Pcie)));
    assert_eq!(
        proof_of(&hgx, "0:1,peer=off"),
        (Route::ViaHost, Basis::Configured, Some(Wire::Pcie))
    );
    assert_eq!(
        proof_of(&quiet("pcie-16", ""), "0:1"),
        (Route::PciePeer, Basis::Configured, Some(Wire::Pcie))
    );
    assert_eq!(
        proof_of(&quiet("gh200", ""), "host:0"),
        (Route::C2c, Basis::Counters, Some(Wire::C2c))
    );
    let unproved = (Route::Nvlink, Basis::Configured, None);
    assert_eq!(
        proof_of(&quiet("hgx-h100", "[gpu]\ngpm = false\n[nvlink]\ncounters = \"none\""), "0:1"),
        unproved
    );
    let crowded =
        "[[job]]\nstays = true\ntraffic = [{ from = \"gpu0\", to = \"gpu1\", rate = \"200GB/s\" }]";
    assert_eq!(proof_of(&quiet("hgx-h100", crowded), "0:1,rate=20GB/s"), unproved);
}

#[test]
fn both_directions_are_reported_and_judged_by_themselves() {
    let mut simulation = Simulation::new(&based("hgx-h100", ""));
    let id = simulation.load("0:1,both");
    let flows: Vec<_> = simulation
        .flows(id)
        .iter()
        .map(|flow| (flow.status.label(), flow.judgement.verdict))
        .collect();
    assert_eq!(
        flows,
        [("gpu0:gpu1".into(), Some(Verdict::Normal)), ("gpu1:gpu0".into(), Some(Verdict::Normal))]
    );
}

fn losing_data_after(after: &str) -> String {
    quiet("pcie-16", &format!("[[fault]]\nkind = \"lost-data\"\nafter = \"{after}\""))
}

#[test]
fn lost_bytes_fail_the_load_even_when_they_start_later() {
    assert_eq!(
        Simulation::new(&losing_data_after("0s")).try_load("0:1", false).unwrap_err().kind,
        FailureKind::Corrupt
    );

    let mut simulation = Simulation::new(&losing_data_after("10s"));
    let id = simulation.load("0:1,rate=1GB/s");
    assert_eq!(simulation.flows(id)[0].status.verified, Some(true));
    simulation.wait(32.0);
    let flow = simulation.flows(id)[0];
    assert_eq!(
        (flow.status.verified, flow.judgement.verdict),
        (Some(false), Some(Verdict::Corrupt))
    );
    assert_eq!(simulation.leaks(), NOTHING);
}

/// Tries a load beside `job`, and checks that a context is made only if the load is accepted.
fn refusal_beside(job: &str) -> Option<FailureKind> {
    let mut simulation = Simulation::new(&quiet("h100-vm", job));
    let refusal = simulation.try_load("host:0", false).err().map(|failure| failure.kind);
    assert_eq!(simulation.sim.contexts_created(), usize::from(refusal.is_none()));
    refusal
}

#[test]
fn a_busy_gpu_is_refused_before_any_context_and_a_desktop_is_not_busy() {
    assert_eq!(refusal_beside("[[job]]\nstays = true"), Some(FailureKind::Busy));
    assert_eq!(
        refusal_beside("[[job]]\nstays = true\nlisted = false\nmemory = \"9GiB\""),
        Some(FailureKind::Busy)
    );
    assert_eq!(
        refusal_beside("[[job]]\nstays = true\nkind = \"graphics\"\nutilization = 95"),
        Some(FailureKind::Busy)
    );
    assert_eq!(
        refusal_beside(
            "[[job]]\nstays = true\nkind = \"graphics\"\nmemory = \"2GiB\"\nutilization = 8"
        ),
        None
    );

    let mut contained = Simulation::new(&quiet("h100-vm", "[host]\ncontainer = true"));
    contained.load("host:0");
    assert!(contained.try_load("0:host", false).is_ok(), "our own load does not make the GPU busy");
}

/// On an H200, a flow with several batches queued starves even one that goes the other way. The
/// simulator's copy engines are shared evenly, so this looks at the queues instead.
#[test]
fn opposite_directions_each_queue_one_batch_at_a_time() {
    fn most_batches_queued(spec: &str) -> Option<usize> {
        let mut simulation = Simulation::new(&quiet("h100-vm", ""));
        simulation.load(spec);
        let looks = (0..20).map(|_| {
            simulation.session.clock().sleep(Duration::from_millis(13));
            simulation.sim.most_pending_events()
        });
        looks.max()
    }

    assert_eq!(most_batches_queued("host:0"), Some(3));
    assert_eq!(most_batches_queued("host:0,both"), Some(1));
}

/// The simulator's copy engines are shared evenly, so this cannot show the wait that short turns spare.
#[test]
fn flows_take_short_turns_only_while_a_competitor_starts() {
    fn event_records_in_a_second(simulation: &mut Simulation) -> u64 {
        let before = simulation.sim.calls()["cuEventRecord"];
        simulation.wait(1.0);
        simulation.sim.calls()["cuEventRecord"] - before
    }

    let mut simulation = Simulation::new(&quiet("h100-vm", ""));
    let first = simulation.load("host:0");
    simulation.wait(1.0);
    let slow_to_pin = "0:host,size=4GiB".parse().unwrap();
    let second = simulation.session.start_load(slow_to_pin, false).unwrap();
    let while_it_starts = event_records_in_a_second(&mut simulation);
    assert_eq!(simulation.flows(second)[0].status.state, FlowState::Starting);
    assert_eq!(simulation.flows(first)[0].judgement.verdict, Some(Verdict::Normal));
    simulation.wait(4.0);
    let once_it_runs = event_records_in_a_second(&mut simulation);
    assert!(while_it_starts > once_it_runs * 5, "{while_it_starts} and {once_it_runs}");
}

#[test]
fn loads_share_one_budget_and_a_refusal_gives_the_figures() {
    let mut simulation = Simulation::new(&quiet("h100-vm", ""));
    simulation.load("0:0,size=12GiB");
    let refusal = simulation.try_load("0:0,size=8GiB", false).unwrap_err().to_string();
    assert!(
        refusal.contains("needs 16 GiB on gpu0") && refusal.contains("half of its 79.2 GiB free"),
        "{refusal}"
    );

    let mut limited = Simulation::new(&quiet("h100-vm", "[host]\nmemory-limit = \"1GiB\""));
    assert!(
        limited
            .try_load("host:0,size=512MiB", false)
            .unwrap_err()
            .to_string()
            .contains("on the host")
    );

    let mut full = Simulation::new(&quiet("h100-vm", "[[job]]\nstays = true\nmemory = \"76GiB\""));
    let id = full.try_load("0:0", true).unwrap();
    assert_eq!(full.flows(id)[0].status.size, Bytes::mib(256));
    assert!(full.try_load("host:0,mem=managed,size=300MiB", true).is_err());
}

#[test]
fn what_this_machine_lacks_is_refused_by_name() {
    let mut simulation = Simulation::new(&quiet(
        "hgx-h100",
        "[host]\ncuda-order = [1, 0]\nnuma-binding = false\njit = false",
    ));
    let cases = [
        ("host:9", "there is no gpu9"),
        ("host:3", "CUDA_VISIBLE_DEVICES"),
        ("host:0,numa=7", "no NUMA node 7"),
        ("host:0,numa=1", "not allowed here"),
        ("host:0,engine=kernel", "PTX compiler"),
    ];
    for (spec, cause) in cases {
        let refusal = simulation.try_load(spec, false).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{spec}: {refusal}");
    }
    let id = simulation.load("host:all");
    assert_eq!(simulation.flows(id).len(), 2);
}

#[test]
fn peer_access_is_shared_between_loads_and_never_mixed_with_staging() {
    let mut simulation = Simulation::new(&quiet("hgx-h100", ""));
    let (first, second) = (simulation.load("0:1"), simulation.load("1:0"));
    assert!(
        simulation
            .try_load("0:1,peer=off", false)
            .unwrap_err()
            .to_string()
            .contains("direct and staged")
    );
    simulation.session.stop_load(first);
    simulation.wait(2.0);
    assert_eq!(simulation.flows(second)[0].proof.wire, Some(Wire::Nvlink));
    let staged =
        simulation.session.change_load(second, "1:0,peer=off".parse().unwrap(), false).unwrap();
    simulation.wait(2.0);
    assert_near(simulation.flows(staged)[0].rate.unwrap().in_gb(), 37.0, 0.1);
    assert_eq!(simulation.leaks(), NOTHING);
}

#[test]
fn past_eight_peers_auto_stages_and_on_explains_the_limit() {
    let mut simulation = Simulation::new(&quiet("pcie-16", ""));
    let id = simulation.load("gpu0:all");
    let staged: Vec<_> = simulation
        .flows(id)
        .into_iter()
        .filter(|flow| flow.status.route == Route::ViaHost)
        .collect();
    assert_eq!((simulation.flows(id).len(), staged.len()), (15, 7));
    assert!(staged[0].status.note.as_ref().unwrap().contains("error 711"));
    assert_eq!(simulation.leaks(), NOTHING);
    let refusal = simulation.try_load("gpu0:all,peer=on", false).unwrap_err().to_string();
    assert!(
        ["8 peer slots", "other program", "VMM"].iter().all(|part| refusal.contains(part)),
        "{refusal}"
    );
    assert_eq!(simulation.leaks(), NOTHING);
}

#[test]
fn a_stop_ends_the_copying_at_once_and_the_context_soon_after() {
    let mut simulation = Simulation::new(&quiet("h100-vm", ""));
    simulation.load("host:0");
    simulation.session.stop_all();
    simulation.session.clock().sleep(Duration::from_millis(100));
    let at_stop = simulation.sim.payload_moved();
    simulation.session.clock().sleep(Duration::from_millis(300));
    assert_eq!((simulation.sim.payload_moved(), simulation.sim.leaks()), (at_stop, Vec::new()));
}

#[test]
fn a_load_ends_by_itself_after_five_minutes() {
    let mut simulation = Simulation::new(&quiet("h100-vm", ""));
    let id = simulation.load("host:0,burst=5ms/2s");
    simulation.wait(297.0);
    assert_eq!(simulation.flows(id)[0].status.state, FlowState::Running);
    simulation.wait(3.0);
    assert_eq!(
        (simulation.flows(id)[0].status.state, simulation.sim.leaks()),
        (FlowState::Done, Vec::new())
    );
}

fn reserved_after_a_wait(simulation: &mut Simulation, id: LoadId) -> Bytes {
    simulation.wait(0.5);
    simulation.flows(id)[0].status.alloc.expect("an allocation load").pool.expect("a pool").reserved
}

#[test]
fn a_running_pool_follows_its_threshold_and_can_be_trimmed() {
    let mut simulation = Simulation::new(&quiet("h100-vm", ""));
    let id = simulation.load("alloc:0,allocator=pool");
    assert_eq!(reserved_after_a_wait(&mut simulation, id), Bytes::ZERO);
    assert_eq!(
        simulation.session.change_load(
            id,
            "alloc:0,allocator=pool,keep=all".parse().unwrap(),
            false
        ),
        Ok(id)
    );
    assert_eq!(reserved_after_a_wait(&mut simulation, id), Bytes::mib(640));
    simulation.session.trim_pool(id);
    assert_eq!(reserved_after_a_wait(&mut simulation, id), Bytes::ZERO);
    assert!(
        simulation.try_load("alloc:0,size=1GiB", false).unwrap_err().to_string().contains("budget")
    );
    assert_eq!(simulation.leaks(), NOTHING);
}

#[test]
fn a_job_counts_where_the_gpu_tells_little() {
    let job = "[[job]]\nmemory = \"10GiB\"\nstays = true\nlisted = false\nutilization = 95";
    for machine in [based("mig", job), format!("[gpu]\nmodel = \"gb10\"\n{job}")] {
        assert_eq!(
            Simulation::new(&machine).try_load("host:0", false).unwrap_err().kind,
            FailureKind::Busy,
            "{machine}"
        );
    }
}

#[test]
fn where_nothing_is_direct_auto_and_off_share_a_pair_in_either_order() {
    for specs in [["0:1,peer=off", "1:0"], ["1:0", "0:1,peer=off"]] {
        let mut simulation = Simulation::new(&quiet("rtx4090-x8", ""));
        for id in specs.map(|spec| simulation.load(spec)) {
            assert_eq!(simulation.flows(id)[0].status.route, Route::ViaHost);
        }
    }
}
