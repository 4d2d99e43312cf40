//! What sixteen network ports add to the cost of watching, through the real host adapter.
//!
//! `cargo bench --bench ports`. The files are in a temporary directory, so the time that a card's
//! firmware takes to answer is left out. The clock is real, since waking a thread is part of the cost.

#[expect(dead_code, reason = "the tests use more of it")]
#[path = "../it/network/sysfs_tree.rs"]
mod sysfs_tree;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use gpulinktop::driver::{Drivers, real};
use gpulinktop::runtime::{RealClock, Signal};
use gpulinktop::sample::Source;
use gpulinktop::session::{Options, Session};
use gpulinktop::sim::{MachineFile, Simulator};
use gpulinktop::source::LocalMachine;
use rustix::time::{ClockId, clock_gettime};

use self::sysfs_tree::SysfsTree;

const PORTS: usize = 16;
/// This takes in four readings of the error counters.
const SECONDS: u32 = 40;

fn cpu_time() -> Result<Duration, Box<dyn Error>> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

/// The share of a core that the process takes to sample, model and judge one idle GPU and the ports.
fn share_of_a_core(ports: usize) -> Result<f64, Box<dyn Error>> {
    let mut tree = SysfsTree::new();
    for index in 0..ports {
        tree.infiniband(&format!("mlx5_{index}"));
    }
    let file = MachineFile::parse("base = 'h100-vm'\nbackground = false")?;
    let simulated = Simulator::new(&file, Arc::new(RealClock::default())).drivers();
    let drivers = Drivers { host: real::host_below(tree.root().to_owned()), ..simulated };
    let options = Options { interval: Duration::from_secs(1), eager: false, ..Options::default() };
    let origin = LocalMachine { drivers, label: Source::Demo };
    let mut session = Session::open(&origin, &options, Signal::default())?;
    session.next_frame();
    let before = cpu_time()?;
    for _ in 0..SECONDS {
        session.next_frame();
    }
    assert_eq!(session.model.ports.iter().filter(|port| port.rates.is_ok()).count(), ports);
    Ok(cpu_time()?.saturating_sub(before).as_secs_f64() / f64::from(SECONDS))
}

fn main() -> Result<(), Box<dyn Error>> {
    let (without, with) = (share_of_a_core(0)? * 100.0, share_of_a_core(PORTS)? * 100.0);
    println!("no ports {without:.3}% of a core, {PORTS} ports {with:.3}%");
    println!("they add {:.3}% (target: 0.1%)", with - without);
    Ok(())
}
