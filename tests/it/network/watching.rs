//! Watching the ports of simulated machines.

use std::time::Duration;

use gpulinktop::model::job::{Bound, LikelyCause};
use gpulinktop::sample::{Closeness, GpuId, Missing, Pairing};

use super::{port, port_names};
use crate::diagnosis::fault;
use crate::simulation::{Simulation, assert_near, quiet};

const EXCHANGE: &str = "[[job]]\nnetwork = [{ in = '20GB/s', out = '10GB/s' }]\n";

#[test]
fn each_rail_has_its_rate_and_its_nearest_gpus() {
    let mut simulation = Simulation::new(&quiet("hgx-h100", EXCHANGE));
    simulation.wait(2.0);
    for gpu in 0..8 {
        let rail = port(simulation.model(), &format!("mlx5_{gpu}"));
        assert_near(rail.rates.unwrap().rx.in_gb(), 20.0, 0.02);
        assert_near(rail.rates.unwrap().tx.in_gb(), 10.0, 0.02);
        assert_eq!(rail.info.closeness_to(GpuId(gpu)), Some(Closeness::Switch));
        assert_eq!(rail.info.closeness_to(GpuId((gpu + 4) % 8)), Some(Closeness::System));
    }
}

#[test]
fn a_virtual_machine_pairs_ports_only_by_nccls_file() {
    for (has_file, pairing, nearest) in
        [(true, Pairing::NcclFile, vec![GpuId(3)]), (false, Pairing::Unknown, Vec::new())]
    {
        let host = format!("[host]\nvirtual-machine = true\nnccl-topology = {has_file}");
        let simulation = Simulation::new(&quiet("hgx-h100", &host));
        assert_eq!(simulation.model().machine.network.as_ref().unwrap().pairing, pairing);
        assert_eq!(port(simulation.model(), "mlx5_3").info.nearest_gpus(), nearest);
    }
}

#[test]
fn the_ports_that_manage_an_nvswitch_are_never_read() {
    let ports = "[[port]]\nkind = 'infiniband'\n[[port]]\nkind = 'infiniband'\ncount = 4\n\
                 board = 'MT_0000001121'\ncounters = 'refused'";
    let mut simulation = Simulation::new(&quiet("hgx-b200", ports));
    simulation.wait(12.0);
    assert!(!port_names(simulation.model()).contains(&"mlx5_1".to_owned()));
    assert_eq!(simulation.model().machine.network.as_ref().unwrap().management_devices, 4);
    assert_eq!(simulation.sim.calls().get("refused read"), None);
}

#[test]
fn an_unknown_card_that_refuses_a_read_is_asked_only_once() {
    let ports = "[[port]]\nkind = 'infiniband'\ncounters = 'refused'";
    let mut simulation = Simulation::new(&quiet("h100-vm", ports));
    simulation.wait(45.0);
    assert_eq!(simulation.sim.calls()["refused read"], 1);
    assert_eq!(port(simulation.model(), "mlx5_0").rates, Err(Missing::Failed));
}

fn frame_times(machine: &str) -> Vec<Duration> {
    let mut simulation = Simulation::new(machine);
    let mut last = simulation.session.clock().now();
    simulation.each_frame(8.0, |simulation| {
        assert!(simulation.gpu(0).frame.memory.is_ok());
        let now = simulation.session.clock().now();
        now.since(std::mem::replace(&mut last, now))
    })
}

#[test]
fn a_slow_read_never_delays_the_gpus() {
    let usual = *frame_times(&quiet("hgx-h100", "")).iter().max().unwrap();
    for delay in ["30ms", "3s", "1h"] {
        let slow = fault("port-slow-reads", &format!("delay = '{delay}'; after = '1s'"));
        let longest = *frame_times(&quiet("hgx-h100", &slow)).iter().max().unwrap();
        assert!(longest <= usual + Duration::from_millis(10), "{delay}: {longest:?}");
    }
}

#[test]
fn a_port_whose_read_hangs_is_stale_and_the_others_go_on() {
    let hang = fault("port-slow-reads", "ports = ['mlx5_2']; delay = '1h'; after = '1s'");
    let mut simulation = Simulation::new(&quiet("hgx-h100", &format!("{EXCHANGE}{hang}")));
    simulation.wait(8.0);
    assert_eq!(port(simulation.model(), "mlx5_2").rates, Err(Missing::Stale));
    assert_near(port(simulation.model(), "mlx5_7").rates.unwrap().rx.in_gb(), 20.0, 0.02);
}

#[test]
fn a_job_that_waits_for_the_host_is_told_of_a_busy_network() {
    let step = "step = [{ time = '30ms', kernels = 'mixed' }, { time = '170ms' }]";
    for (network, is_named) in [("[{ in = '9GB/s', out = '9GB/s' }]", true), ("[]", false)] {
        let job = format!("[[job]]\nmemory = '1GiB'\nnetwork = {network}\n{step}");
        let mut simulation = Simulation::new(&quiet("hgx-h100", &job));
        simulation.wait(1.0);
        let asked = simulation.session.start_scope(vec![GpuId(0)], Duration::from_secs(2));
        simulation.session.finish_scope(asked);
        let analysis = simulation.gpu(0).job.traced().unwrap();
        assert_eq!(analysis.bound(), Bound::Host);
        assert_eq!(analysis.causes().contains(&LikelyCause::BusyNetwork), is_named);
    }
}
