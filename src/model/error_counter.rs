//! An error counter's recent increases, and when to log them.

use std::collections::VecDeque;
use std::time::Duration;

use crate::units::Moment;

const LATELY: Duration = Duration::from_mins(1);
/// Errors that keep rising are logged this often.
const REPEAT_AFTER: Duration = Duration::from_secs(30);

/// A number of errors, and when it was read.
#[derive(Clone, Copy, Debug)]
struct ErrorsAt {
    at: Moment,
    count: u64,
}

#[derive(Clone, Debug)]
pub struct ErrorCounterWatch {
    kept_for: Duration,
    gains: VecDeque<ErrorsAt>,
    total: Option<u64>,
    total_when_logged: Option<ErrorsAt>,
}

impl Default for ErrorCounterWatch {
    fn default() -> Self {
        Self::remembering(LATELY)
    }
}

impl ErrorCounterWatch {
    pub fn remembering(kept_for: Duration) -> Self {
        Self { kept_for, gains: VecDeque::new(), total: None, total_when_logged: None }
    }

    /// Returns the number of errors to log, if it is time to.
    pub fn observe(&mut self, at: Moment, total: u64) -> Option<u64> {
        let before = self.total.replace(total).unwrap_or(total);
        while self.gains.pop_front_if(|gain| at.since(gain.at) > self.kept_for).is_some() {}
        if total <= before {
            return None;
        }
        self.gains.push_back(ErrorsAt { at, count: total - before });
        let unlogged = match self.total_when_logged {
            Some(logged) if at.since(logged.at) < REPEAT_AFTER => return None,
            Some(logged) => total.saturating_sub(logged.count),
            None => total - before,
        };
        self.total_when_logged = Some(ErrorsAt { at, count: total });
        Some(unlogged)
    }

    /// How many errors were gained in all the time that is remembered: a minute, by default.
    pub fn lately(&self) -> u64 {
        self.gained_since(Moment::START)
    }

    pub fn gained_since(&self, start: Moment) -> u64 {
        let later = self.gains.iter().rev().take_while(|gain| gain.at >= start);
        later.map(|gain| gain.count).fold(0, u64::saturating_add)
    }
}
