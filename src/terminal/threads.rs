//! Starts the terminal's threads, none of which is ever joined.

use std::io;

use super::notification::Notification;
use crate::runtime::{Bug, Mailbox};

/// The dashboard cannot go on without any one of these threads, so the event loop is told of a panic.
pub fn spawn(
    name: &str,
    notifications: &Mailbox<Notification>,
    work: impl FnOnce(&Mailbox<Notification>) + Send + 'static,
) -> io::Result<()> {
    let notifications = notifications.clone();
    let report_panics = move || {
        if let Err(bug) = Bug::catch(|| work(&notifications)) {
            notifications.send(Notification::Bug(bug));
        }
    };
    std::thread::Builder::new().name(name.to_owned()).spawn(report_panics).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::{Clock, RealClock, Signal};
    use crate::units::Moment;

    #[test]
    fn a_panic_reaches_the_event_loop() {
        let notifications = Mailbox::new(Signal::default());
        spawn("terminal-in", &notifications, |_| panic!("a trap went off")).expect("a thread");
        let clock: &dyn Clock = &RealClock::default();
        let told = clock.wait_for(notifications.signal(), Moment::NEVER, || notifications.take());
        let Some(Notification::Bug(bug)) = told else { panic!("no bug was reported") };
        assert!(bug.to_string().ends_with("`terminal-in` thread: a trap went off"), "{bug}");
    }
}
