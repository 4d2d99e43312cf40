//! All that a job is judged on, and the facts that follow from it directly.

use std::time::Duration;

use super::activity::Activity;
use super::link_use::{LinkUse, mean_copy_rates};
use crate::units::Rate;

/// Copies are slow below this share of what the link gives.
const SLOW_BELOW: f64 = 0.55;
/// With samples longer than this, a short and fast copy looks like a long and slow one.
const FINE_RESOLUTION: Duration = Duration::from_millis(15);
/// Kernels that use less than this share of the arithmetic units and of the VRAM's bandwidth while
/// they run are waiting. Waiting for pages gave 0.005, and reading host memory 0.03.
const STALLED_BELOW: f64 = 0.06;
/// Kernels on less than this share of the multiprocessors are too small to judge by those units.
const LEAST_RESIDENT: f64 = 0.05;
/// The smallest kernels take 2 us each and 2 KiB of commands, which makes at most this rate.
const MOST_COMMAND_TRAFFIC: Rate = Rate::gb(1.2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Evidence {
    pub activity: Activity,
    /// There is none if the link carries traffic that no trace has seen.
    pub link: Option<LinkUse>,
    /// That of the trace which `link` rests on.
    pub resolution: Option<Duration>,
    /// Large copies from pinned memory reach about this wire rate on the link as it is.
    pub attainable: Option<Rate>,
    /// The link would be this many times as fast, if it were not narrower or slower than it can be.
    pub link_shortfall: f64,
}

impl Evidence {
    /// The use of the link for copies. Traffic that launching kernels would explain is left out.
    pub fn copies(&self) -> Option<LinkUse> {
        self.link.map(|link| if self.is_only_commands(link) { LinkUse::default() } else { link })
    }

    fn is_only_commands(&self, link: LinkUse) -> bool {
        !link.is_mostly_out()
            && link.main_rate() < MOST_COMMAND_TRAFFIC
            && link.directions.rx.mean_rate() < MOST_COMMAND_TRAFFIC * self.tiny_kernel_share()
    }

    /// The share of the time in which kernels run that leave the multiprocessors nearly empty.
    pub fn tiny_kernel_share(&self) -> f64 {
        self.activity.kernels.map_or(0.0, |kernels| (kernels.running - kernels.resident).max(0.0))
    }

    /// Whether the kernels fill the GPU and yet do next to nothing, because they wait for something.
    pub fn are_kernels_stalled(&self) -> bool {
        let (Ok(kernels), Ok(vram)) = (self.activity.kernels, self.activity.vram_share) else {
            return false;
        };
        kernels.resident > kernels.running * LEAST_RESIDENT
            && kernels.calculating + vram < kernels.resident * STALLED_BELOW
    }

    /// The link is busy for at least this share of the time, whether or not a trace has seen it.
    pub fn least_link_share(&self) -> f64 {
        let mean = self.activity.host.map(|wire| mean_copy_rates(wire).larger()).ok();
        mean.zip(self.attainable).map_or(0.0, |(mean, attainable)| (mean / attainable).min(1.0))
    }

    pub fn is_link_nearly_full(&self) -> bool {
        self.least_link_share() >= SLOW_BELOW
    }

    /// The share of what the link gives that the copies reach while they run.
    pub fn copy_efficiency(&self) -> Option<f64> {
        Some(self.copies()?.main_rate() / self.attainable?)
    }

    /// There is no answer if the samples are too long to tell.
    pub fn are_copies_slow(&self) -> Option<bool> {
        let looks_slow = self.copy_efficiency()? < SLOW_BELOW;
        let is_resolved = self.resolution.is_some_and(|time| time <= FINE_RESOLUTION);
        (is_resolved || !looks_slow).then_some(looks_slow)
    }
}
