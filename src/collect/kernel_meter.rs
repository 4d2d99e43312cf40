//! The time that kernels run, from GPM.
//!
//! The driver takes 1.5 ms of CPU time to work that one metric out, which is as much as all the rest
//! of a frame. So it has samples of its own here, which can lie further apart than the frames do.

use std::time::Duration;

use super::gpm::{self, Gpm, Means};
use super::handle::GpuHandle;
use crate::driver::nvml::metric;
use crate::sample::{KernelShares, KernelTimes, Missing, Reading};

const STEADY_READING_EVERY: Duration = Duration::from_secs(10);
/// The kernels are read sooner, though not before `LEAST_SPACING`, once the share of the
/// multiprocessors that are busy has moved by this much.
const NOTABLE_CHANGE: f64 = 0.1;
const LEAST_SPACING: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelPace {
    EveryFrame,
    /// They are read seldom while the job is steady. Each reading is still a true mean.
    Sparing,
}

/// What the frames' own samples say of the time since the kernels were last read.
#[derive(Default)]
struct Unread {
    time: Duration,
    resident: Duration,
}

pub struct KernelMeter {
    gpm: Gpm,
    times: Reading<KernelTimes>,
    counted: KernelTimes,
    last_shares: Option<KernelShares>,
    unread: Unread,
}

impl KernelMeter {
    /// The frames' samples are to give this, which costs nothing and tells when the job changes.
    pub const FRAME_METRIC: u32 = metric::MULTIPROCESSORS_BUSY;

    pub fn new(gpu: GpuHandle) -> Self {
        Self {
            gpm: Gpm::new(gpu),
            times: Err(Missing::Gap),
            counted: KernelTimes::default(),
            last_shares: None,
            unread: Unread::default(),
        }
    }

    pub fn count(&mut self, frame_update: &gpm::Update, pace: KernelPace) -> Reading<KernelTimes> {
        if let Some(means) = frame_update.as_ref().map_err(|why| *why)? {
            self.unread.time += means.time;
            self.unread.resident +=
                means.time.mul_f64(means.share(Self::FRAME_METRIC).unwrap_or(1.0));
        }
        if pace == KernelPace::EveryFrame || self.is_due() {
            self.times = self.read();
        }
        self.times
    }

    fn is_due(&self) -> bool {
        let Some(last) = self.last_shares else { return true };
        let Unread { time, resident } = self.unread;
        time >= STEADY_READING_EVERY
            || (time >= LEAST_SPACING
                && (resident.div_duration_f64(time) - last.resident).abs() >= NOTABLE_CHANGE)
    }

    fn read(&mut self) -> Reading<KernelTimes> {
        // Even the smallest kernel is on some multiprocessor, so with none there is nothing to ask.
        let may_have_run = !self.unread.resident.is_zero();
        let mut metrics = [&[metric::MULTIPROCESSORS_BUSY][..], &metric::ARITHMETIC].concat();
        metrics.extend(may_have_run.then_some(metric::KERNELS_RUNNING));
        if let Some(means) = self.gpm.update(&metrics)? {
            self.unread = Unread::default();
            let shares = shares(&means, may_have_run)?;
            self.last_shares = Some(shares);
            self.counted = self.counted.plus(shares, means.time);
        }
        Ok(self.counted)
    }
}

fn shares(means: &Means, may_have_run: bool) -> Reading<KernelShares> {
    let running_metric =
        if may_have_run { metric::KERNELS_RUNNING } else { metric::MULTIPROCESSORS_BUSY };
    let running = means.share(running_metric)?.min(1.0);
    // Without the finer metrics the kernels are taken to be at work, and so are never called stalled.
    let resident = means.share(metric::MULTIPROCESSORS_BUSY).unwrap_or(running);
    let arithmetic = metric::ARITHMETIC.iter().filter_map(|unit| means.share(*unit).ok());
    Ok(KernelShares {
        running,
        resident,
        calculating: arithmetic.reduce(f64::max).unwrap_or(running),
    })
}
