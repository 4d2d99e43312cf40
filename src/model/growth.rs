//! Each process's memory over time, and whether it grows steadily.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::sample::GpuFrame;
use crate::units::{Bytes, Moment, Rate};

const SAMPLES: usize = 120;
const LEAST_SPACING: Duration = Duration::from_millis(900);
/// Growth is looked for in the last 20 samples, and for slower leaks in all of them.
const WINDOWS: [usize; 2] = [20, SAMPLES];
const LEAST_GROWTH: Bytes = Bytes::mib(32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub rate: Rate,
    /// How long it has been seen for.
    pub over: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct ProcessTrack {
    pub peak: Bytes,
    /// `Some` while the process grows steadily.
    pub growth: Option<Growth>,
    samples: VecDeque<(Moment, Bytes)>,
    start_ticks: Option<u64>,
}

impl ProcessTrack {
    /// Recent sizes, oldest first, about a second or one interval apart.
    pub fn sizes(&self) -> impl DoubleEndedIterator<Item = Bytes> + ExactSizeIterator {
        self.samples.iter().map(|sample| sample.1)
    }

    /// Bytes gained in a minute, negative if lost, going by up to the last minute.
    pub fn change_per_minute(&self) -> Option<f64> {
        let last = self.samples.back()?;
        let recent =
            self.samples.partition_point(|sample| last.0.since(sample.0) > Duration::from_mins(1));
        let first = self.samples.get(recent.min(self.samples.len().checked_sub(2)?))?;
        let time = Some(last.0.since(first.0)).filter(|time| *time >= Duration::from_secs(3))?;
        Some((last.1.as_f64() - first.1.as_f64()) * 60.0 / time.as_secs_f64())
    }

    fn observe(&mut self, at: Moment, used: Bytes) {
        self.peak = self.peak.max(used);
        if self.samples.back().is_some_and(|last| at.since(last.0) < LEAST_SPACING) {
            return;
        }
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back((at, used));
        let samples = self.samples.make_contiguous();
        self.growth = WINDOWS
            .iter()
            .find_map(|count| steady_growth(&samples[samples.len().checked_sub(*count)?..]));
    }
}

/// Growth is steady when the floor rises in every fifth of the window, by a like amount, and the
/// latest rise is not overdue. Floors ignore buffers that come and go.
fn steady_growth(window: &[(Moment, Bytes)]) -> Option<Growth> {
    let floor = |part: &[(Moment, Bytes)]| part.iter().map(|sample| sample.1).min();
    let floors: Vec<Bytes> = window.chunks(window.len() / 5).filter_map(floor).collect();
    let gained = *floors.last()? - *floors.first()?;
    if gained < LEAST_GROWTH || floors.windows(2).any(|pair| (pair[1] - pair[0]) * 12 < gained) {
        return None;
    }
    let rises: Vec<usize> =
        (1..window.len()).filter(|index| window[*index].1 > window[index - 1].1).collect();
    let usual_wait = rises.last()? / rises.len();
    if window.len() - 1 - rises.last()? > 2 * usual_wait + 2 {
        return None;
    }
    let (first, last) = (window.first()?, window.last()?);
    let between_floors = window[window.len() / 5 * 4].0.since(first.0);
    Some(Growth { rate: Rate::of(gained, between_floors)?, over: last.0.since(first.0) })
}

#[derive(Clone, Debug, Default)]
pub(super) struct Tracks(BTreeMap<u32, ProcessTrack>);

impl Tracks {
    pub fn get(&self, pid: u32) -> Option<&ProcessTrack> {
        self.0.get(&pid)
    }

    pub fn observe(&mut self, at: Moment, frame: &GpuFrame) {
        // A failed list says nothing about who has exited.
        let Ok(processes) = &frame.processes else { return };
        let mut before = std::mem::take(&mut self.0);
        for process in processes {
            let Ok(used) = process.used else { continue };
            let start_ticks = process.identity.as_ref().map(|identity| identity.start_ticks);
            let known =
                before.remove(&process.pid).filter(|track| track.start_ticks == start_ticks);
            let mut track =
                known.unwrap_or_else(|| ProcessTrack { start_ticks, ..ProcessTrack::default() });
            track.observe(at, used);
            self.0.insert(process.pid, track);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn growth_after(seconds: u64, mebibytes: impl Fn(u64) -> u64) -> Option<Growth> {
        let mut track = ProcessTrack::default();
        for second in 0..seconds {
            track.observe(
                Moment::START + Duration::from_secs(second),
                Bytes::mib(mebibytes(second)),
            );
        }
        track.growth
    }

    #[test]
    fn fast_and_slow_leaks_are_flagged_with_their_rate() {
        let fast = growth_after(21, |second| 1000 + 50 * second).unwrap();
        assert_eq!(fast.rate.bytes_in(Duration::from_secs(1)), Bytes::mib(50));
        assert!(growth_after(125, |second| 1000 + second / 20 * 20).is_some());
    }

    #[test]
    fn steady_levelled_stepped_and_sawtooth_use_are_not() {
        assert_eq!(growth_after(200, |_| 1000), None);
        assert_eq!(growth_after(130, |second| 50 * second.min(120)), None);
        assert_eq!(growth_after(25, |second| if second > 14 { 9000 } else { 1000 }), None);
        assert_eq!(growth_after(200, |second| 1000 + second % 7 * 300), None);
    }
}
