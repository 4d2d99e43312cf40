//! What takes more than one frame to see of a port: drops, a loss of speed, and rising errors.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::error_counter::ErrorCounterWatch;
use crate::sample::{Missing, PortError, PortErrorCount, PortFrame, PortSpeed, PortState, Reading};
use crate::units::{Moment, counted};

/// The longest time over which a limit on errors is stated.
const ERRORS_KEPT_FOR: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, Default)]
pub struct PortWatch {
    /// This skips the frames in which the state could not be read.
    last_state: Option<Reading<PortState>>,
    last_speed: Option<PortSpeed>,
    highest_speed: Option<PortSpeed>,
    has_been_active: bool,
    drops_seen: u64,
    errors: BTreeMap<PortError, ErrorCounterWatch>,
}

impl PortWatch {
    pub fn has_been_active(&self) -> bool {
        self.has_been_active
    }

    pub fn highest_speed(&self) -> Option<PortSpeed> {
        self.highest_speed
    }

    /// How often a frame has shown the port down after one that showed it active.
    pub fn drops_seen(&self) -> u64 {
        self.drops_seen
    }

    /// How many errors of a kind were gained from `start` on.
    pub fn errors_since(&self, kind: PortError, start: Moment) -> u64 {
        self.errors.get(&kind).map_or(0, |errors| errors.gained_since(start))
    }

    /// Returns the news, each as the rest of a sentence that begins with the port's name.
    pub(super) fn observe(&mut self, at: Moment, frame: &PortFrame) -> Vec<String> {
        let mut news = Vec::from_iter(self.observe_state(frame.state).map(String::from));
        news.extend(frame.speed.ok().and_then(|speed| self.observe_speed(speed)));
        news.extend(frame.errors.iter().filter_map(|errors| self.observe_errors(at, *errors)));
        news
    }

    fn observe_state(&mut self, state: Reading<PortState>) -> Option<&'static str> {
        if state.is_err_and(|why| why != Missing::Lost) {
            return None;
        }
        self.has_been_active |= state == Ok(PortState::Active);
        let before = self.last_state.replace(state).filter(|before| *before != state)?;
        let was_active = before == Ok(PortState::Active);
        self.drops_seen += u64::from(was_active);
        match state {
            Ok(PortState::Active) => Some("came up"),
            Ok(PortState::Down | PortState::Initializing) => was_active.then_some("went down"),
            Err(_) => Some("has gone from the machine"),
        }
    }

    fn observe_speed(&mut self, speed: PortSpeed) -> Option<String> {
        if self.highest_speed.is_none_or(|highest| speed.megabits > highest.megabits) {
            self.highest_speed = Some(speed);
        }
        let before = self.last_speed.replace(speed).filter(|before| *before != speed)?;
        Some(format!("went from {before} to {speed}"))
    }

    fn observe_errors(&mut self, at: Moment, errors: PortErrorCount) -> Option<String> {
        let watch = self
            .errors
            .entry(errors.kind)
            .or_insert_with(|| ErrorCounterWatch::remembering(ERRORS_KEPT_FOR));
        let gained = watch.observe(at, errors.count.ok()?.gained)?;
        Some(format!(
            "had {}",
            counted(usize::try_from(gained).unwrap_or(usize::MAX), errors.kind.noun())
        ))
    }
}
