//! Moving about in a stream that was recorded.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::sample::RecordingTime;
use crate::units::Moment;

/// A recording can be played from a quarter as fast as it was made, up to this many times as fast.
pub const PLAYING_SPEEDS: RangeInclusive<f64> = 0.25..=256.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Move {
    /// Plays the next frame, with the events that it revealed.
    Step,
    StepBack,
    /// Plays through this much time, leaving nothing out, and then across any gap that follows.
    Play(Duration),
    /// Plays up to this moment and no further, even if a gap follows.
    PlayTo(Moment),
    /// Plays a short way, and jumps a long one.
    Forward(Duration),
    Back(Duration),
    /// Goes to this share of the whole span, as [`Move::Forward`] or [`Move::Back`] would.
    ToShare(f64),
    /// Goes to this moment, as [`Move::Forward`] or [`Move::Back`] would.
    To(Moment),
    ToTime(RecordingTime),
    /// Stops where the next frame is the one nearest to this time.
    UpToTime(RecordingTime),
    /// Jumps. History and peaks start again about two minutes before the target.
    Jump(Moment),
    ToNextEvent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MoveOutcome {
    Arrived,
    /// It was to the next event, and found one.
    AtEvent,
    /// It was to a time before the start, which a folder may have deleted by now.
    BeforeTheStart,
    AfterTheEnd,
}

/// Where a recording stands, as of the records that have been delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Playhead {
    /// The time of the first frame.
    pub start: Moment,
    pub position: Moment,
    /// The time of the last record. A pipe's is not known until it has been read.
    pub end: Option<Moment>,
    pub can_go_back: bool,
    pub last_move: MoveOutcome,
}

impl Playhead {
    pub fn has_ended(self) -> bool {
        self.end.is_some_and(|end| self.position >= end)
    }
}

pub trait Seekable {
    /// Moves are carried out in order, and their records come through the stream.
    fn request(&self, step: Move);
    /// Whether every move has been carried out and delivered.
    fn is_settled(&self) -> bool;
    fn playhead(&self) -> Playhead;
}
