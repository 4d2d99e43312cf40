//! Panics under the dashboard. The product has no way to cause one, so this test runs itself in a
//! pseudo-terminal, with a clock that panics where the dashboard starts a thread to save.

use std::sync::Arc;

use gpulinktop::dashboard::{self, Opened, Settings};
use gpulinktop::driver::real::process::exit_now;
use gpulinktop::runtime::RealClock;
use gpulinktop::runtime::{Clock, Signal};
use gpulinktop::sample::Source;
use gpulinktop::session::{Options, Session};
use gpulinktop::sim::{MachineFile, Simulator};
use gpulinktop::source::LocalMachine;
use gpulinktop::units::Moment;

use super::pty::Pty;

const WHERE: &str = "GPULINKTOP_TEST_PANIC";

struct Trapped {
    clock: RealClock,
    on_worker: bool,
}

impl Clock for Trapped {
    fn now(&self) -> Moment {
        self.clock.now()
    }

    fn started(&self) -> jiff::Timestamp {
        self.clock.started()
    }

    fn wait(&self, signal: &Signal, seen: u64, deadline: Moment) {
        self.clock.wait(signal, seen, deadline);
    }

    fn spawn(&self, name: &str, work: Box<dyn FnOnce() + Send>) -> std::io::Result<()> {
        match (name, self.on_worker) {
            ("save", true) => self.clock.spawn(name, Box::new(|| panic!("a trap went off"))),
            ("save", false) => panic!("a trap went off"),
            _ => self.clock.spawn(name, work),
        }
    }
}

fn be_the_dashboard(on_worker: bool) -> ! {
    let feed = move |signal| {
        let clock = Arc::new(Trapped { clock: RealClock::default(), on_worker });
        let simulator =
            Simulator::new(&MachineFile::load("h100-vm").expect("a built-in machine"), clock);
        let origin = LocalMachine { drivers: simulator.drivers(), label: Source::Demo };
        Ok(Opened { session: Session::open(&origin, &Options::default(), signal)?, banner: None })
    };
    exit_now(
        dashboard::run::<dashboard::Controller>(
            feed,
            Settings { mouse: true, ..Settings::default() },
        )
        .is_err()
        .into(),
    )
}

#[test]
fn a_panic_is_printed_only_once_the_terminal_is_restored() {
    if let Ok(place) = std::env::var(WHERE) {
        be_the_dashboard(place == "worker");
    }
    let (program, test) =
        (std::env::current_exe().unwrap(), std::thread::current().name().unwrap().to_owned());
    let start = |place: &str| -> Pty {
        super::start(
            "env",
            &[
                &format!("{WHERE}={place}"),
                program.to_str().unwrap(),
                "--exact",
                &test,
                "--nocapture",
            ],
        )
    };
    start("dashboard").shows("H100").keys("w").exits_with(1).is_restored().shows("panicked at");

    let mut pty = start("worker");
    pty.shows("H100").keys("w").shows("Internal error").keys("2").shows("Overview");
    pty.until("the notice to go", |pty| !pty.screen().contents().contains("panicked"));
    assert!(pty.screen().alternate_screen());
    pty.keys("q").exits_with(0).is_restored().shows("panicked at");
}
