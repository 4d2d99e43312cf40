//! Decides what a job waits for, and how much faster it could run.

use super::evidence::Evidence;
use crate::sample::{Missing, keywords};

/// A job whose kernels run for this share of the time is bound by them.
const COMPUTING: f64 = 0.7;
/// The link is blamed if it is active for this share of the time that the kernels are not.
const EXPLAINS_THE_WAIT: f64 = 0.5;
/// Copies and kernels that add up to the whole time, within this much, take turns.
const TAKING_TURNS: f64 = 0.12;
/// A job that does less than this gives nothing to scale a gain from.
const LEAST_WORK: f64 = 0.01;

keywords! {
    /// What a job waits for.
    pub enum Bound {
        Compute = "compute",
        Link = "link",
        SlowCopies = "slow-copies",
        Host = "host",
        Idle = "idle",
        Unclear = "unclear",
    }
}

impl Bound {
    /// Whether the kernels stand idle for much of the time, for a reason that is known.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Link | Self::SlowCopies | Self::Host)
    }
}

/// Why the evidence does not decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The GPU gives neither the kernels' share nor its utilisation.
    NoReadings(Missing),
    NoTrace,
    CoarseTrace,
    /// Utilisation is high, but copies could account for it.
    NoKernelShare,
    /// The copies may run behind the kernels, while the job waits for the host.
    CopiesMayBeHidden,
    /// The kernels wait for something other than the link to the host.
    StalledKernels,
}

pub type Decision = Result<Bound, Doubt>;

pub fn decide(evidence: &Evidence) -> Decision {
    if !evidence.activity.has_job.map_err(Doubt::NoReadings)? {
        return Ok(Bound::Idle);
    }
    match evidence.activity.kernel_share() {
        Ok(running) if evidence.are_kernels_stalled() => decide_for_stalled(evidence, running),
        Ok(running) if running >= COMPUTING => Ok(Bound::Compute),
        Ok(running) => decide_for_waiting(evidence, running),
        Err(_) => decide_by_utilization(evidence),
    }
}

/// Utilisation counts copies too, so the kernels' share is at most that, and at least what is left
/// of it without the copies.
fn decide_by_utilization(evidence: &Evidence) -> Decision {
    let utilization = evidence.activity.utilization.map_err(Doubt::NoReadings)?;
    if utilization < COMPUTING {
        return decide_for_waiting(evidence, utilization);
    }
    let link = evidence.copies().ok_or(Doubt::NoTrace)?;
    if utilization - link.active_share >= COMPUTING {
        Ok(Bound::Compute)
    } else {
        Err(Doubt::NoKernelShare)
    }
}

/// Kernels that wait for pages or for host memory count as running, and do no work.
fn decide_for_stalled(evidence: &Evidence, running: f64) -> Decision {
    match decide_for_waiting(evidence, 0.0) {
        Ok(Bound::Host) if running >= COMPUTING => Err(Doubt::StalledKernels),
        decision => decision,
    }
}

fn decide_for_waiting(evidence: &Evidence, working: f64) -> Decision {
    let Some(link) = evidence.copies() else {
        return if evidence.is_link_nearly_full() { Ok(Bound::Link) } else { Err(Doubt::NoTrace) };
    };
    let waiting = 1.0 - working;
    if link.active_share < waiting * EXPLAINS_THE_WAIT {
        return Ok(Bound::Host);
    }
    let could_all_hide = link.active_share <= working;
    if could_all_hide && (link.active_share - waiting).abs() > TAKING_TURNS {
        return Err(Doubt::CopiesMayBeHidden);
    }
    let is_slow = evidence.are_copies_slow().ok_or(Doubt::CoarseTrace)?;
    Ok(if is_slow { Bound::SlowCopies } else { Bound::Link })
}

/// How many times as fast the job could run, with the first remedy for what it waits for.
pub fn possible_speedup(evidence: &Evidence, bound: Bound) -> Option<f64> {
    let is_stalled = evidence.are_kernels_stalled();
    let working = if is_stalled { 0.0 } else { evidence.activity.most_kernel_share().ok()? };
    let step_left = match bound {
        Bound::Compute => evidence.activity.kernel_share().ok()?,
        Bound::SlowCopies => {
            let link = evidence.copies()?;
            let saved = link.active_share - link.share_at(evidence.attainable?);
            (1.0 - saved).max(working)
        }
        Bound::Link => {
            let copying =
                evidence.copies().map_or(evidence.least_link_share(), |link| link.active_share);
            working.max(copying / evidence.link_shortfall)
        }
        Bound::Host => working + evidence.copies()?.active_share,
        Bound::Idle | Bound::Unclear => return None,
    };
    (step_left >= LEAST_WORK).then(|| 1.0 / step_left.min(1.0))
}
