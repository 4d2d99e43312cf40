//! Waits for the command, and passes on the signals that would otherwise not reach it.

use std::process::ExitStatus;
use std::time::Duration;

use libc::{SIGCHLD, SIGCONT, SIGINT, SIGQUIT, SIGTSTP, SIGWINCH};

use super::witness::Witness;
use crate::driver::real::child::Child;
use crate::driver::real::signals::{Arrival, SignalSet, undergo};

/// The end of the command wakes the relay, so any length would do.
const LONGEST_SLEEP: Duration = Duration::from_hours(1);

pub struct Relay {
    pub child: Child,
    /// There is none if it could not be started, or has stopped answering.
    pub witness: Option<Witness>,
}

impl Relay {
    /// Waits for as long as the command takes, whatever signals come.
    pub fn wait(mut self) -> ExitStatus {
        loop {
            if let Some(status) = self.child.reap() {
                return status;
            }
            if let Some(arrival) = SignalSet::catchable().take(LONGEST_SLEEP) {
                self.pass_on(arrival);
            }
        }
    }

    fn pass_on(&mut self, arrival: Arrival) {
        if arrival.signal == SIGCHLD || arrival.sender == std::process::id() {
            return;
        }
        let has_reached_it =
            self.was_sent_to_group(arrival) && self.child.is_in_our_process_group();
        // Stopping after a quick SIGCONT would discard it, and nothing would go on again.
        if arrival.signal == SIGTSTP
            && let Some(resumption) = take_waiting(SIGCONT)
        {
            return self.pass_on(resumption);
        }
        if !has_reached_it && arrival.sender != self.child.pid() {
            self.child.signal(arrival.signal);
        }
        // The shell takes the terminal back only once its own child has stopped.
        if arrival.signal == SIGTSTP {
            undergo(SIGTSTP);
        }
    }

    fn was_sent_to_group(&mut self, arrival: Arrival) -> bool {
        if !self.witness_also_got(arrival) {
            return false;
        }
        // `timeout` signals its child and then the whole group, and means the two as one.
        if let Some(repeat) = take_waiting(arrival.signal) {
            self.witness_also_got(repeat);
        }
        true
    }

    fn witness_also_got(&mut self, arrival: Arrival) -> bool {
        if let Some(Ok(answer)) = self.witness.as_mut().map(|witness| witness.also_got(arrival)) {
            return answer;
        }
        self.witness = None;
        // Without a witness, only the signals of the terminal are known to go to the group.
        arrival.sender == 0 && [SIGINT, SIGQUIT, SIGTSTP, SIGWINCH].contains(&arrival.signal)
    }
}

fn take_waiting(signal: i32) -> Option<Arrival> {
    SignalSet::only(signal).take(Duration::ZERO)
}
