//! One GPU's latest trace, put together from its pieces.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::bursts::Steps;
use super::link_use::{LinkUse, copy_rates};
use super::period::find_steps;
use super::point::TracePoint;
use crate::sample::{Duplex, Reading, ScopeRequest, TracePiece, TrafficSource};
use crate::units::{Bytes, Moment, Rate, narrow};

/// This is twice what the longest span holds, and so bounds only what a damaged recording can ask.
const MOST_SAMPLES: usize = 120_000;
const MOST_PIECES: usize = 4000;
const LEAST_WINDOWS_IN_A_STEP: u32 = 8;

#[derive(Clone, Debug)]
pub struct Trace {
    /// The oldest come first, and `latest` follows them.
    earlier: VecDeque<Arc<TracePiece>>,
    latest: Arc<TracePiece>,
    ceiling: Option<Rate>,
    cost: Duration,
    /// This takes milliseconds to work out, and most pieces of a replay are never looked at.
    pattern: OnceLock<Arc<TracePattern>>,
}

#[derive(Debug)]
struct TracePattern {
    points: Vec<TracePoint>,
    link_use: Option<LinkUse>,
    steps: OnceLock<Option<Steps>>,
}

impl Trace {
    pub(super) fn new(piece: Arc<TracePiece>, ceiling: Option<Rate>) -> Self {
        let (earlier, pattern) = (VecDeque::new(), OnceLock::new());
        Self { earlier, cost: piece.cost, latest: piece, ceiling, pattern }
    }

    pub(super) fn extend(&mut self, piece: Arc<TracePiece>) {
        // A last piece that only says that the trace is over comes late if the driver hung. It must
        // not push out the samples that were taken before that.
        let is_only_the_end = piece.is_last && piece.samples.is_empty();
        let end = if is_only_the_end { self.latest.at } else { piece.at };
        let oldest_kept = end - piece.span.min(ScopeRequest::LONGEST_SPAN);
        self.cost = self.cost.saturating_add(piece.cost);
        self.earlier.push_back(std::mem::replace(&mut self.latest, piece));
        let mut samples: usize = self.earlier.iter().map(|piece| piece.samples.len()).sum();
        while let Some(oldest) = self.earlier.front()
            && (oldest.at <= oldest_kept
                || samples > MOST_SAMPLES
                || self.earlier.len() > MOST_PIECES)
        {
            samples -= oldest.samples.len();
            self.earlier.pop_front();
        }
        self.pattern = OnceLock::new();
    }

    /// When the scope was turned on, which for a rolling one may be long before [`Self::start`].
    pub fn began(&self) -> Moment {
        self.latest.began
    }

    pub fn start(&self) -> Moment {
        self.earlier.front().unwrap_or(&self.latest).start()
    }

    pub fn end(&self) -> Moment {
        self.latest.at
    }

    pub fn is_finished(&self) -> bool {
        self.latest.is_last
    }

    /// Where the samples come from, or why the link cannot be read.
    pub fn source(&self) -> Reading<TrafficSource> {
        self.latest.source
    }

    /// About how much CPU time it has taken since it began.
    pub fn cost(&self) -> Duration {
        self.cost
    }

    /// The oldest come first. There is a gap wherever one does not start at the end of the last.
    pub fn points(&self) -> &[TracePoint] {
        &self.pattern().points
    }

    /// The mean length of a sample.
    pub fn resolution(&self) -> Option<Duration> {
        let time: Duration = self.points().iter().map(|point| point.time).sum();
        time.checked_div(narrow(self.points().len()))
    }

    pub fn link_use(&self) -> Option<LinkUse> {
        self.pattern().link_use
    }

    /// There are none if the traffic shows no rhythm.
    pub fn steps(&self) -> Option<Steps> {
        let steps = self.pattern().steps.get_or_init(|| find_steps(self.points()));
        steps.filter(|steps| !self.may_be_a_beat(steps.period))
    }

    /// Windows miss half of the time, so a shorter step beats against them and seems a longer one.
    fn may_be_a_beat(&self, period: Duration) -> bool {
        self.source() == Ok(TrafficSource::Window)
            && self.resolution().is_some_and(|sample| period < sample * LEAST_WINDOWS_IN_A_STEP)
    }

    fn pattern(&self) -> &TracePattern {
        self.pattern.get_or_init(|| {
            let pieces = self.earlier.iter().chain([&self.latest]);
            let mut points: Vec<TracePoint> =
                pieces.flat_map(|piece| points_of(piece, self.ceiling)).collect();
            leave_out_read_requests(&mut points);
            Arc::new(TracePattern {
                link_use: LinkUse::of_trace(&points),
                steps: OnceLock::new(),
                points,
            })
        })
    }
}

fn leave_out_read_requests(points: &mut [TracePoint]) {
    for index in 0..points.len() {
        let nearby = &points[index.saturating_sub(1)..points.len().min(index + 2)];
        let wire = points[index].wire;
        let peak = nearby.iter().fold(wire, |peak, point| peak.zip(point.wire, Rate::max));
        points[index].copies = copy_rates(wire, peak);
    }
}

/// The driver reads a counter at an unknown moment of its call, so a sample can seem to hold more
/// than the link could carry. That excess belongs to a neighbour, and is passed on to the next.
fn points_of(piece: &TracePiece, ceiling: Option<Rate>) -> impl Iterator<Item = TracePoint> {
    let mut start = piece.start();
    let mut excess = Duplex::<Bytes>::default();
    piece.samples.iter().map(move |sample| {
        let most = ceiling.map_or(Bytes(u64::MAX), |ceiling| ceiling.bytes_in(sample.time));
        let bytes = sample.bytes.zip(excess, |own, passed_on| own + passed_on);
        excess = bytes.map(|bytes| bytes - most);
        let wire = bytes.map(|bytes| Rate::of(bytes.min(most), sample.time).unwrap_or_default());
        let point = TracePoint { start, time: sample.time, wire, copies: wire };
        start = point.end();
        point
    })
}
