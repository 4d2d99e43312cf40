//! How the overview of a recording is shown: which quantity, and how much of its time.

use std::time::Duration;

use crate::model::HistoryPeriod;
use crate::ui::view::ReplayStatus;
use crate::units::Moment;

/// Each level of zoom shows this part of what the level before it did.
const ZOOM_FACTOR: u32 = 4;
const SHORTEST_WINDOW: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, Default)]
pub struct OverviewView {
    /// While it is open, it is shown in place of the tab.
    pub is_open: bool,
    /// This counts the presses of the key that chooses what each GPU's strip shows.
    pub quantity: usize,
    /// At zero, the whole recording is shown.
    zoom: u32,
}

impl OverviewView {
    /// A negative step shows less time.
    pub fn zoom(&mut self, by: isize, replay: &ReplayStatus) {
        if by > 0 {
            self.zoom = self.zoom.saturating_sub(1);
        } else if self.length(replay) / ZOOM_FACTOR >= SHORTEST_WINDOW {
            self.zoom += 1;
        }
    }

    fn length(self, replay: &ReplayStatus) -> Duration {
        replay.end.since(replay.start) / ZOOM_FACTOR.saturating_pow(self.zoom)
    }

    /// The time on screen. It keeps `now` near its middle, but moves in steps so that the charts
    /// stand still while the recording plays.
    pub fn window(self, replay: &ReplayStatus, now: Moment) -> HistoryPeriod {
        let length = self.length(replay);
        let step = (Moment::START + length / 4).0.max(1);
        let middle = Moment(now.0 - now.0 % step);
        let start = (middle - length / 2).min(replay.end - length).max(replay.start);
        HistoryPeriod { start, end: start + length }
    }
}
