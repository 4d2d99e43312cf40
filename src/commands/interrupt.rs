//! Ctrl-C and its kin, for the views that print rather than draw.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::driver::Signal;
use crate::driver::real::process::{exit_now, is_ignored};

/// How long a command has to wind up, when its output is blocked or the driver is stuck.
const GRACE: Duration = Duration::from_secs(4);

pub struct Interrupt {
    /// Raised on an interrupt. The session raises it too.
    pub signal: Signal,
    asked: Arc<AtomicBool>,
}

impl Interrupt {
    pub fn watch() -> std::io::Result<Self> {
        let interrupt = Self { signal: Signal::default(), asked: Arc::default() };
        // `nohup` ignores SIGHUP so that we go on, and a handler would undo that.
        let mut signals = Signals::new(
            [SIGINT, SIGTERM, SIGHUP]
                .into_iter()
                .filter(|signal| *signal != SIGHUP || !is_ignored(SIGHUP)),
        )?;
        let (signal, asked) = (interrupt.signal.clone(), Arc::clone(&interrupt.asked));
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            let number = signals.forever().next().unwrap_or(SIGINT);
            asked.store(true, Ordering::Relaxed);
            signal.raise();
            std::thread::sleep(GRACE);
            exit_now(128 + u8::try_from(number).unwrap_or(0));
        })?;
        Ok(interrupt)
    }

    pub fn is_asked(&self) -> bool {
        self.asked.load(Ordering::Relaxed)
    }
}
