//! A whole recording at a glance, in a fixed amount of memory: its history, and its marks.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::history::{HistoryGrid, HistoryPeriod};
use crate::sample::{Digest, GpuId, Machine, Mark, MarkKind};
use crate::units::{Bytes, Moment};

/// Beyond this many, a quarter of them go: the least grave, and of exits the smallest.
const MOST_MARKS: usize = 8000;
const MOST_CLOCK_STEPS: usize = 10_000;

#[derive(Debug)]
pub struct Overview {
    pub history: HistoryGrid,
    /// How many marks had to go, to make room for graver ones.
    pub marks_left_out: usize,
    /// Everything before this moment has been taken in. It is `Moment::NEVER` once all has.
    pub complete_until: Moment,
    gpus: Vec<GpuId>,
    /// These are in order of time.
    marks: Vec<Mark>,
    /// The time of day at `Moment::START`, from each moment at which it changed.
    clock_steps: BTreeMap<Moment, Timestamp>,
}

impl Overview {
    pub fn new(gpus: Vec<GpuId>, expected: HistoryPeriod) -> Self {
        Self {
            history: HistoryGrid::new(&gpus, expected),
            marks_left_out: 0,
            complete_until: Moment::START,
            gpus,
            marks: Vec::new(),
            clock_steps: BTreeMap::new(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.complete_until == Moment::NEVER
    }

    /// Digests may come in any order.
    pub fn add(&mut self, digest: &Digest) {
        self.history.add(digest);
        if self.started_as_of(digest.start) != Some(digest.started)
            && self.clock_steps.len() < MOST_CLOCK_STEPS
        {
            self.clock_steps.insert(digest.start, digest.started);
        }
        digest.marks.iter().for_each(|mark| self.add_mark(mark));
    }

    fn add_mark(&mut self, mark: &Mark) {
        let is_shown = mark.gpus.is_empty() || mark.gpus.iter().any(|gpu| self.gpus.contains(gpu));
        // Where a stored digest meets one that was worked out later, both have that frame's marks.
        if is_shown && !self.marks_at(mark.at).contains(mark) {
            self.marks.insert(self.count_up_to(mark.at), mark.clone());
        }
        if self.marks.len() > MOST_MARKS {
            self.marks_left_out += keep_gravest(&mut self.marks, MOST_MARKS * 3 / 4);
        }
    }

    pub fn marks(&self) -> &[Mark] {
        &self.marks
    }

    /// How many marks lie at or before `moment`.
    pub fn count_up_to(&self, moment: Moment) -> usize {
        self.marks.partition_point(|mark| mark.at <= moment)
    }

    fn count_before(&self, moment: Moment) -> usize {
        self.marks.partition_point(|mark| mark.at < moment)
    }

    pub fn marks_at(&self, moment: Moment) -> &[Mark] {
        &self.marks[self.count_before(moment)..self.count_up_to(moment)]
    }

    pub fn mark_after(&self, moment: Moment) -> Option<&Mark> {
        self.marks.get(self.count_up_to(moment))
    }

    pub fn mark_before(&self, moment: Moment) -> Option<&Mark> {
        self.marks[..self.count_before(moment)].last()
    }

    fn started_as_of(&self, moment: Moment) -> Option<Timestamp> {
        self.clock_steps.range(..=moment).next_back().map(|(_, started)| *started)
    }

    /// The time of day by the clock as it was then, which `machine` may no longer know.
    pub fn time_of(&self, moment: Moment, machine: &Machine) -> Timestamp {
        let started = self.started_as_of(moment).unwrap_or(machine.started);
        started.checked_add(moment.since(Moment::START)).unwrap_or(Timestamp::MAX)
    }
}

fn gravity(mark: &Mark) -> (MarkKind, Option<Bytes>) {
    (mark.kind, mark.process.as_ref().and_then(|process| process.used.ok()))
}

/// Leaves at most `most` marks, in order of time, and returns how many went.
pub fn keep_gravest(marks: &mut Vec<Mark>, most: usize) -> usize {
    let excess = marks.len().saturating_sub(most);
    marks.sort_by_key(gravity);
    marks.drain(..excess);
    marks.sort_by_key(|mark| mark.at);
    excess
}
